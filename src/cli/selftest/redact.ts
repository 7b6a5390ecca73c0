import { homedir } from "node:os";
import { withoutKeys } from "../../shared/console-tail.ts";

const SECRET_VARIABLES = ["DASK_AUTOSCALER_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/** What names an account or opens it, beyond the keys that `withoutKeys` knows. */
const RULES: [RegExp, string][] = [
  // A signed link's query.
  [/(\bhttps?:\/\/[^\s?"']+)\?[^\s"']+/g, "$1?[hidden]"],
  // A resource's name can hold a person's, a bucket's or the account's.
  [/\b(arn:aws[\w-]*:[\w-]+:[\w-]*):[^\s"',;)]*/g, "$1:[hidden]"],
  [/\bs3:\/\/[\w.-]+/g, "s3://[bucket]"],
  [/(?<![\w.-])[\w.-]+(?=\.s3[.-][\w.-]*amazonaws\.com)/g, "[bucket]"],
  [/(\/\/s3[.-][\w.-]*amazonaws\.com(?:\.cn)?\/)[\w.-]+/g, "$1[bucket]"],
  [/(\bbucket(?:name)?["']?(?:[=:] ?["']?| ["']?(?=[\w.]+-)))[\w.-]+/gi, "$1[bucket]"],
  [/\b\w+(?=\.execute-api\.)/g, "[api]"],
  [/(Encoded authorization failure message: )\S+/g, "$1[hidden]"],
];

/** The id of a machine or of another EC2 resource may happen to hold twelve digits. */
const ID_OR_ACCOUNT =
  /(\b(?:(?:i|ami|subnet|sg|vpc)-[0-9a-f]{17}|m[0-9a-f]{12})\b)|(?<!\d)(?:\d{12}|\d{4}-\d{4}-\d{4})(?!\d)/g;

export function redactText(text: string, env = process.env): string {
  const secrets = SECRET_VARIABLES.flatMap((name) => env[name]?.trim() || []);
  const known = secrets.reduce((rest, secret) => rest.replaceAll(secret, "[hidden]"), text);
  const ruled = RULES.reduce((rest, [pattern, blank]) => rest.replace(pattern, blank), known);
  const plain = withoutKeys(ruled).replace(ID_OR_ACCOUNT, (_, id) => id ?? "[account]");
  return homedir().length > 1 ? plain.replaceAll(`${homedir()}/`, "~/") : plain;
}

/** A copy with every text made fit for a public bug report. */
export const redact = <Value>(value: Value): Value =>
  JSON.parse(JSON.stringify(value), (_, each) => (typeof each === "string" ? redactText(each) : each));
