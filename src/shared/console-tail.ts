import { stripVTControlCharacters } from "node:util";
import type { ConsoleTail } from "../reconcile/ports.ts";

const LONGEST_OUTPUT = 8000;
const LONGEST_CAUSE = 300;
const BLANK = "[hidden]";

/** Our scripts print no key, but users' commands and packages may. The first group of each is kept. A short token is a word of a text. */
const KEYS = [
  /()-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|$)/g,
  /()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/g,
  /(:\/\/)[^\s/@]{1,500}(?=@)/g,
  /(\b(?:Bearer|Basic) )[\w+/=.~-]{16,}/g,
  /((?:password|passwd|secret|token(?=["']?(?:=|: ?)["']?[^\s"']{12})|signature|(?:api|access|secret|private)[_-]?key)["']?(?:=|["']: ?|: (?=\S{16})))(?:"[^"\n]*"|'[^'\n]*'|[^\s&]+)/gi,
];

/** Only what is surely a key, since source code is full of words such as "token=". */
export const holdsKey = (text: string): boolean =>
  /PRIVATE KEY-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}|\bA[KS]IA(?![A-Z0-9]{9}EXAMPLE)[A-Z2-7]{16}\b/.test(text);

/** Paths and digests are as long as keys, but do not mix both cases and digits in one unbroken run. */
const looksRandom = (word: string) =>
  !word.startsWith("/") && [/[a-z]/, /[A-Z]/, /\d/].every((kind) => kind.test(word));

/** Blanks out whatever looks like a key or a password. */
export const withoutKeys = (text: string): string =>
  KEYS.reduce((rest, key) => rest.replace(key, `$1${BLANK}`), text).replace(
    /[A-Za-z0-9+/]{40,}={0,2}/g,
    (word) => (looksRandom(word) ? BLANK : word),
  );

/** After the boot script's last line, the system's shutdown fills a screen or two. */
const SHUTDOWN = /(dask-autoscaler: i-\w+ ended with status .*)[\s\S]*/;
const CLOUD_INIT_PREFIX = /^\[ *[\d.]+\] cloud-init\[\d+\]: /gm;

/** Reads a machine's console output or log, where its supervisor has a line for each death that it knows of. */
export function readConsoleTail(text: string): ConsoleTail {
  const plain = withoutKeys(stripVTControlCharacters(text).replace(/\r+\n?/g, "\n")).trim();
  // After a failed install, the supervisor knows only that its command exited.
  const cause =
    /dask-autoscaler: (install failed: .+)/.exec(plain) ??
    [...plain.matchAll(/dask-autoscaler: cause: (.+)/g)].at(-1);
  return {
    cause: cause && { kind: "diagnostics", text: (cause[1] ?? "").trim().slice(0, LONGEST_CAUSE) },
    ...(cause && plain.includes("Registered to:", cause.index) && { wasSurvived: true }),
    output: plain.replace(SHUTDOWN, "$1").replace(CLOUD_INIT_PREFIX, "").slice(-LONGEST_OUTPUT) || undefined,
  };
}
