import { type Limits, parseLimits } from "../../policy/limits.ts";
import { checkDepth, isObject } from "../../policy/merge-patch.ts";
import { refuseOtherFormats } from "../../policy/parse-input.ts";
import { InvalidInputError, quote } from "../../policy/problems.ts";
import { type Policy, parseClusterName, parsePolicy } from "../../policy/schema.ts";
import { readDocuments, type Source } from "./documents.ts";
import { fileError, mapOrCollect } from "./errors.ts";

export interface NamedPolicy {
  name: string;
  policy: Policy;
  locate: Source["locate"];
}

/** Every policy in the files. One file may hold several, between `---` lines. */
export async function readPolicies(paths: string[], defaultName?: string): Promise<NamedPolicy[]> {
  const policies = (await mapOrCollect(paths, (path) => policiesIn(path, defaultName))).flat();
  for (const entry of policies) {
    const first = policies.find(({ name }) => name === entry.name);
    if (!first || first === entry) continue;
    const { file, line } = first.locate({ field: "name", message: "" });
    const message = `${quote(entry.name)} is also at ${file}:${line}; a cluster has one policy, so rename or remove one`;
    throw new InvalidInputError([entry.locate({ field: "name", message })]);
  }
  return policies;
}

async function policiesIn(path: string, defaultName?: string): Promise<NamedPolicy[]> {
  const sources = await readDocuments(path);
  if (sources.length === 0) throw fileError(path, 'holds no policy; "dask-autoscaler init" writes one');
  return mapOrCollect(sources, (source) => parseSource(source, () => parseNamed(source, defaultName)));
}

/** Runs a parser on a document, and adds the file and line to its complaints. */
async function parseSource<T>(source: Source, parse: (source: Source) => T | Promise<T>): Promise<T> {
  try {
    checkDepth(source.value);
    return await parse(source);
  } catch (error) {
    if (!(error instanceof InvalidInputError)) throw error;
    throw new InvalidInputError(error.problems.map(source.locate));
  }
}

async function parseNamed({ value, locate }: Source, defaultName?: string): Promise<NamedPolicy> {
  if (!isObject(value)) {
    const message = `must be a map with name and scaling, not ${quote(value)}; put a space after each colon, and "---" between policies`;
    throw new InvalidInputError([{ field: "", message }]);
  }
  refuseOtherFormats(value);
  // `$schema` is how a JSON file tells an editor its schema.
  const { name = defaultName, $schema, ...fields } = value;
  // Both are tried first, so that a bad name hides no other fault.
  await mapOrCollect([() => parseName(name), () => parsePolicy(fields)], (parse) => parse());
  return { name: parseName(name), policy: parsePolicy(fields), locate };
}

function parseName(name: unknown): string {
  if (typeof name === "string" || typeof name === "number") return parseClusterName(String(name).trim());
  const message = `${name == null ? "is required" : "must be text"}; write a line such as "name: research"`;
  throw new InvalidInputError([{ field: "name", message }]);
}

export async function readLimits(path: string): Promise<Limits> {
  const [source, second] = await readDocuments(path);
  const message = 'starts a second document; remove the "---" above it';
  if (second) throw new InvalidInputError([second.locate({ field: "", message })]);
  return source ? parseSource(source, ({ value }) => parseLimits(value)) : parseLimits({});
}
