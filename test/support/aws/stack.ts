import { parseTemplate, templateText } from "../../../scripts/template.ts";
import { ACCOUNT, BUCKET, TABLE } from "./emulators.ts";

export const API_ID = "a1b2c3";

export const readTemplate = (name) => parseTemplate(templateText(name));

/** Plays CloudFormation's part in filling in a template, and gives each resource's properties by its id. */
export function resolveStack(template, { account = ACCOUNT, parameters = {}, imports = {} } = {}) {
  const propertiesOf = (id) => resolve(template.Resources[id].Properties);
  const named = {
    "AWS::AccountId": account,
    "AWS::Region": "us-east-1",
    "AWS::Partition": "aws",
    "AWS::StackId": `arn:aws:cloudformation:us-east-1:${account}:stack/dask-autoscaler-prod/1`,
    "AWS::NoValue": undefined,
    Table: TABLE,
    EnvironmentBucket: BUCKET,
    HttpApi: API_ID,
  };
  function ref(name) {
    if (name in named) return named[name];
    const parameter = template.Parameters[name];
    if (!parameter) {
      const { Name, InstanceProfileName, LogGroupName } = propertiesOf(name);
      return Name ?? InstanceProfileName ?? LogGroupName;
    }
    const value = parameters[name] ?? parameter.Default;
    return parameter.Type === "CommaDelimitedList" ? value.split(",") : value;
  }
  function arnOf(id) {
    const { Type, Properties } = template.Resources[id];
    if (Type === "AWS::IAM::Role")
      return `arn:aws:iam::${account}:role/${resolve(Properties.RoleName) ?? id}`;
    if (Type === "AWS::Logs::LogGroup")
      return `arn:aws:logs:us-east-1:${account}:log-group:${Properties.LogGroupName}:*`;
    throw new Error(`no ARN is known for ${id}`);
  }
  const functions = {
    Ref: ref,
    "Fn::GetAtt": ([id]) => arnOf(id),
    "Fn::ImportValue": (name) => imports[name],
    "Fn::If": ([condition, yes, no]) => resolve(resolve(template.Conditions[condition]) ? yes : no),
    "Fn::Not": ([condition]) => !resolve(condition),
    "Fn::Equals": ([a, b]) => resolve(a) === resolve(b),
    "Fn::Join": ([glue, list]) => resolve(list).join(glue),
    "Fn::Split": ([glue, text]) => resolve(text).split(glue),
    "Fn::Sub"(argument) {
      const [text, own = {}] = [argument].flat();
      return text.replace(/\$\{(.+?)\}/g, (_, name) => (name in own ? resolve(own[name]) : ref(name)));
    },
  };
  function resolve(value) {
    if (Array.isArray(value)) return value.map(resolve).filter((item) => item !== undefined);
    if (typeof value !== "object" || value === null) return value;
    const [first] = Object.keys(value);
    if (Object.hasOwn(functions, first)) return functions[first](value[first]);
    const entries = Object.entries(value).map(([key, child]) => [key, resolve(child)]);
    return Object.fromEntries(entries.filter(([, child]) => child !== undefined));
  }
  const roleIds = Object.keys(template.Resources).filter(
    (id) => template.Resources[id].Type === "AWS::IAM::Role",
  );
  return {
    propertiesOf,
    arnOf,
    roles: Object.fromEntries(roleIds.map((id) => [arnOf(id), propertiesOf(id)])),
  };
}
