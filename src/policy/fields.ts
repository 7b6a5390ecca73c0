import * as z from "zod";
import { quote, ValueError } from "./problems.ts";
import { parseSize, spellSize } from "./size.ts";
import {
  parseBytes,
  parseDuration,
  type Spelling,
  spellBytes,
  spellDuration,
  splitQuantity,
} from "./units.ts";

/** Turns a reader that throws `ValueError` into a zod transform. */
export function reading<In, Out>(read: (value: In) => Out) {
  return (value: In, context: z.RefinementCtx): Out => {
    try {
      return read(value);
    } catch (error) {
      if (!(error instanceof ValueError)) throw error;
      context.addIssue({ code: "custom", message: error.message });
      return z.NEVER;
    }
  };
}

const spelling = (example: string) =>
  z.union([z.number(), z.string()], {
    error: ({ input }) => `cannot read ${quote(input)}; write it like ${example}`,
  });

function atLeast(
  least: number,
  amount: number,
  written: Spelling,
  spell: (amount: number) => string,
): string {
  if (amount < least) throw new ValueError(`${quote(written)} is too small; use ${spell(least)} or more`);
  return spell(amount);
}

export const sizeField = () =>
  spelling('24 or "2 machines"').transform(reading((value) => spellSize(parseSize(value))));

export const bytesField = (least: number) =>
  spelling('"8GiB"').transform(reading((value) => atLeast(least, parseBytes(value), value, spellBytes)));

export const durationField = (leastMs: number) =>
  spelling('"30s"').transform(
    reading((value) => atLeast(leastMs, parseDuration(value), value, spellDuration)),
  );

export const durationOrNeverField = (leastMs: number) =>
  spelling('"30m" or "never"').transform(
    reading((value) =>
      String(value).trim().toLowerCase() === "never"
        ? "never"
        : atLeast(leastMs, parseDuration(value), value, spellDuration),
    ),
  );

export const integerField = (least: number, most: number) =>
  spelling("4").transform(
    reading((value) => {
      const amount =
        typeof value === "number" || /^\s*\d+(\.0*)?\s*$/.test(value) ? Number(value) : Number.NaN;
      if (Number.isInteger(amount) && amount >= least && amount <= most) return amount;
      throw new ValueError(`${quote(value)} will not do; use a whole number from ${least} to ${most}`);
    }),
  );

export const dollarsField = (least: number) =>
  spelling("12.50").transform(
    reading((value) => {
      const text = String(value)
        .trim()
        .replace(/^\$\s*|\s*(usd|\$)$/gi, "");
      const { amount, unit } = splitQuantity(text, "12.50");
      if (unit) throw new ValueError(`${quote(value)} will not do; give US dollars, like 12.50`);
      return Number(atLeast(least, amount, value, String));
    }),
  );

const lowerCased = (value: unknown) => (typeof value === "string" ? value.trim().toLowerCase() : value);

export const choiceField = <const Choices extends readonly [string, ...string[]]>(choices: Choices) =>
  z.preprocess(
    lowerCased,
    z.enum(choices, { error: ({ input }) => `${quote(input)} is not a choice; use ${choices.join(", ")}` }),
  );

/** An identifier of a known form. `what` completes "… is not". */
export const patternField = (pattern: RegExp, what: string, example: string) =>
  z
    .string()
    .trim()
    .regex(pattern, { error: ({ input }) => `${quote(input)} is not ${what}; write it like "${example}"` });

/** Text that reaches a machine exactly as typed. YAML makes a number or a boolean of some. */
export const textField = () =>
  z
    .union([z.string(), z.number(), z.boolean()], {
      error: ({ input }) => `must be text, not ${quote(input)}`,
    })
    .transform(
      reading((value) => {
        if (!/[\0\p{Surrogate}]/u.test(String(value))) return String(value);
        throw new ValueError("holds a NUL or half a character, which no process can be given; remove it");
      }),
    );

/** An empty list is the same as none. */
export const listField = <Item extends z.ZodType>(item: Item, most: number) =>
  z
    .array(item)
    .max(most, `is too long; give ${most} at most`)
    .transform((items) => (items.length > 0 ? items : undefined));

/** A map with the user's own keys, sorted so that their order makes no other policy. */
export const mapField = <Value extends z.ZodType>(key: RegExp, cure: string, value: Value, most: number) =>
  z
    .record(z.string().regex(key), value, {
      error: ({ code }) => (code === "invalid_key" ? `will not do as a name; ${cure}` : undefined),
    })
    .refine((map) => Object.keys(map).length <= most, `is too long; give ${most} entries at most`)
    .transform((map) => Object.fromEntries(Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1))));
