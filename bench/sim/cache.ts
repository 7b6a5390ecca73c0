import { createHash } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createOnce, readIfPresent } from "../../src/shared/files.ts";

const hashOf = (value: unknown) => createHash("sha1").update(JSON.stringify(value)).digest("hex");

/** Keeps a pure function's results in the folder, for as long as the files of its code stay the same. */
export function cached<Input extends unknown[], Output>(
  folder: string,
  sources: string[],
  compute: (...input: Input) => Output,
): (...input: Input) => Output {
  const own = join(folder, hashOf(sources.map((path) => readFileSync(path, "utf8"))));
  mkdirSync(own, { recursive: true });
  return (...input) => {
    const path = join(own, hashOf(input));
    const kept = readIfPresent(path);
    if (kept) return JSON.parse(kept);
    const output = compute(...input);
    createOnce(path, JSON.stringify(output));
    return output;
  };
}
