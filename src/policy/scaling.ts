import * as z from "zod";
import { choiceField, durationField, listField, patternField, reading, sizeField } from "./fields.ts";
import { quote, ValueError } from "./problems.ts";
import { readCron, readTimeZone } from "./windows.ts";

const MOST_WINDOWS = 20;

const textReadBy = (read: (text: string) => string) => z.string().transform(reading(read));
const modeField = () => choiceField(["adaptive", "fixed", "paused"]);

const window = z
  .strictObject({
    cron: textReadBy(readCron).describe(
      "When it opens: minute, hour, day, month and weekday, such as `0 8 * * mon-fri`.",
    ),
    timeZone: textReadBy(readTimeZone)
      .optional()
      .describe("The zone that `cron` is read in, such as `Europe/Paris`. Default: `UTC`."),
    duration: durationField(1000).describe("How long it stays open, in elapsed time."),
    minimum: sizeField().optional().describe("The minimum while it is open, in adaptive mode."),
    maximum: sizeField().optional().describe("The maximum while it is open, in adaptive mode. It may be 0."),
    size: sizeField().optional().describe("A size to hold while it is open, in place of both."),
  })
  .refine(
    ({ minimum, maximum, size }) => (size === undefined) !== ((minimum ?? maximum) === undefined),
    "must give either size, or minimum, maximum or both",
  );

export function readInstant(text: string): string {
  const trimmed = text
    .trim()
    .replace(" ", "T")
    .replace(/(T\d\d:\d\d)(?=[Z+-])/, "$1:00");
  if (z.iso.datetime({ offset: true }).safeParse(trimmed).success) return new Date(trimmed).toISOString();
  throw new ValueError(`cannot read ${quote(text)}; write it with its zone, like "2027-01-31T18:00:00Z"`);
}

const temporary = z
  .strictObject({
    until: textReadBy(readInstant)
      .optional()
      .describe("When the change ends, such as `2027-01-31T18:00:00Z`."),
    for: durationField(1000)
      .optional()
      .describe("How long it lasts from now. The service stores this as `until`."),
    mode: modeField()
      .optional()
      .describe("The mode until then. Default: `fixed` with `size`, and `adaptive` without."),
    minimum: sizeField().optional().describe("The minimum until then. Default: the usual one."),
    maximum: sizeField().optional().describe("The maximum until then. Default: the usual one."),
    size: sizeField().optional().describe("The size until then."),
  })
  .refine((change) => change.until ?? change.for, 'needs an end; give for, such as "2h", or until')
  .refine(
    ({ mode, minimum, maximum, size }) => (mode ?? minimum ?? maximum ?? size) !== undefined,
    "changes nothing; give size, minimum, maximum or mode",
  )
  .refine(
    ({ mode, minimum, maximum, size }) => mode || size === undefined || (minimum ?? maximum) === undefined,
    "gives both a size and bounds; give one or the other",
  );

const custom = z.strictObject({
  name: patternField(/^[^\p{C}]{1,200}$/u, "a class's name", "policies.Mine").describe("The class's name."),
  digest: patternField(/^[0-9a-f]{8,64}$/, "a digest", "9f86d081884c7d65").describe(
    "Tells this version of it from any other on the scheduler.",
  ),
});

export const scalingSchema = z.strictObject({
  mode: modeField()
    .optional()
    .describe("`adaptive` (the default) follows the work, `fixed` holds `size`, `paused` changes nothing."),
  minimum: sizeField().optional().describe("The least size in adaptive mode, rounded up. Default: 0."),
  maximum: sizeField().optional().describe("The greatest size in adaptive mode, rounded down."),
  size: sizeField().optional().describe("The size in fixed mode, rounded up."),
  priority: choiceField(["cost", "balanced", "speed"])
    .optional()
    .describe("What adaptive mode favours. Default: `balanced`."),
  interval: durationField(1).optional().describe("The time between polls of the scheduler. Default: `1s`."),
  targetDuration: durationField(1)
    .optional()
    .describe(
      "Size the cluster to finish the ready work within this time, as Dask's `Adaptive` does. By default the autoscaler weighs time against the bill.",
    ),
  idleTimeout: durationField(0)
    .optional()
    .describe("Release a machine that has been idle this long. By default the autoscaler judges."),
  drainTimeout: durationField(0)
    .optional()
    .describe(
      "Cut short the tasks that still run this long after a drain began; Dask runs them again elsewhere. By default a drain waits for them.",
    ),
  schedule: listField(window, MOST_WINDOWS)
    .optional()
    .describe("Recurring windows with other bounds. Default: none."),
  temporary: temporary.optional().describe("A change that reverts by itself. It outranks `schedule`."),
  custom: custom
    .optional()
    .describe("The custom logic in force, as Python's `cluster.adapt(Adaptive=…)` sets it. Default: none."),
});

export type Scaling = z.output<typeof scalingSchema>;
export type Window = z.output<typeof window>;

export const startsWithDate = (text: string): boolean => /^\s*\d{4}-/.test(text);
