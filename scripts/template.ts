import { readFileSync } from "node:fs";
import { parse, type Tags } from "yaml";
import { isObject } from "../src/policy/merge-patch.ts";

export interface Resource {
  Type: string;
  Condition?: string;
  Properties?: Record<string, unknown>;
}

export interface Template {
  Parameters: Record<string, { Default?: unknown }>;
  Conditions?: Record<string, unknown>;
  Resources: Record<string, Resource>;
}

const FUNCTIONS = "And Base64 Cidr Equals GetAtt GetAZs If ImportValue Join Not Or Select Split Sub".split(
  " ",
);

/** CloudFormation's `!Name`, read as the JSON that it stands for. */
const shortForms: Tags = ["Ref", "Condition", ...FUNCTIONS].flatMap((name): Tags => {
  const [tag, key] = [`!${name}`, FUNCTIONS.includes(name) ? `Fn::${name}` : name];
  return [
    { tag, resolve: (text: string) => ({ [key]: name === "GetAtt" ? text.split(".") : text }) },
    { tag, collection: "seq", resolve: (list) => ({ [key]: list.toJSON() }) },
  ];
});

export const templateText = (name: string): string =>
  readFileSync(new URL(`../infra/${name}`, import.meta.url), "utf8");

export const parseTemplate = (text: string): Template => parse(text, { customTags: shortForms });

/** The resources whose conditions hold, by their ids. */
export function resourcesOf(
  template: Template,
  parameters: Record<string, string> = {},
): [string, Resource][] {
  const list = (items: unknown) => [items].flat().map(evaluate);
  const functions: Record<string, (argument: unknown) => unknown> = {
    Ref: (name) => parameters[String(name)] ?? template.Parameters[String(name)]?.Default,
    Condition: (name) => evaluate(template.Conditions?.[String(name)]),
    "Fn::And": (items) => list(items).every(Boolean),
    "Fn::Or": (items) => list(items).some(Boolean),
    "Fn::Not": (items) => !list(items)[0],
    "Fn::Equals": (items) => new Set(list(items).map(String)).size === 1,
  };
  function evaluate(value: unknown): unknown {
    if (!isObject(value)) return value;
    const [name = ""] = Object.keys(value);
    const apply = functions[name];
    if (!apply) throw new Error(`a resource's condition uses ${name}, which setup cannot evaluate`);
    return apply(value[name]);
  }
  return Object.entries(template.Resources).filter(
    ([, { Condition }]) => !Condition || evaluate({ Condition }),
  );
}
