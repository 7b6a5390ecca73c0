import { randomUUID } from "node:crypto";
import { CreateBucketCommand, GetObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { parseTemplate, resourcesOf } from "../../../scripts/template.ts";

const STACK = "AWS::CloudFormation::Stack";

function xml(value) {
  if (Array.isArray(value)) return value.map((item) => `<member>${xml(item)}</member>`).join("");
  if (typeof value !== "object") return String(value).replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`);
  const given = Object.entries(value).filter(([, child]) => child !== undefined);
  return given.map(([name, child]) => `<${name}>${xml(child)}</${name}>`).join("");
}

class Refusal extends Error {}
function refuse(message) {
  throw new Refusal(message);
}

/** A query's `Name.member.N.Field` entries, as a list of objects. */
function listIn(params, name) {
  const items = [];
  for (const [key, value] of Object.entries(params)) {
    const [, at, field] = new RegExp(`^${name}\\.member\\.(\\d+)\\.(\\w+)$`).exec(key) ?? [];
    if (at) items[at - 1] = { ...items[at - 1], [field]: value };
  }
  return items;
}

const importsOf = (body) => [...body.matchAll(/"Fn::ImportValue":\s*"(.+?)"/g)].map(([, name]) => name);

/**
 * CloudFormation's states, change sets, parameters, exports and refusals, for `emulators.intercept`. moto's cannot
 * read these templates. Of the resources, only buckets are made. A change moves on by one state at each look.
 */
export function cloudFormationStandIn(motoEndpoint) {
  const s3 = new S3Client({ endpoint: motoEndpoint });
  const stacks = [];
  const live = () => stacks.filter(({ status }) => status !== "DELETE_COMPLETE");
  const find = (name) => stacks.find(({ id }) => id === name) ?? live().find((stack) => stack.name === name);
  const get = (name) => find(name) ?? refuse(`Stack with id ${name} does not exist`);
  const physicalId = (stack, id) => `${stack.name}-${id}`.toLowerCase();
  const importersOf = (name) => live().filter(({ body }) => importsOf(body).includes(name));

  const resourcesIn = ({ body, parameters }) => (body ? resourcesOf(parseTemplate(body), parameters) : []);
  function outputsOf(stack) {
    if (!stack.body) return [];
    const template = parseTemplate(stack.body);
    return resourcesOf({ ...template, Resources: template.Outputs }, stack.parameters).map(
      ([key, output]) => ({
        OutputKey: key,
        OutputValue:
          key === "DaskAutoscalerUrl"
            ? self.url
            : (stack.parameters[output.Value.Ref] ?? physicalId(stack, key)),
        ExportName: output.Export && `${stack.name}-${key}`,
      }),
    );
  }

  function note(stack, status, id = stack.name, type = STACK, reason = undefined) {
    if (type === STACK) stack.status = status;
    stack.events.unshift({
      EventId: randomUUID(),
      StackName: stack.name,
      LogicalResourceId: id,
      ResourceType: type,
      ResourceStatus: status,
      ResourceStatusReason: reason,
      ClientRequestToken: stack.token,
    });
  }

  function add(params) {
    if (find(params.StackName)) refuse(`Stack [${params.StackName}] already exists`);
    const id = `arn:aws:cloudformation:us-east-1:123456789012:stack/${params.StackName}/${randomUUID()}`;
    const tags = listIn(params, "Tags");
    stacks.push({ id, name: params.StackName, tags, body: "", parameters: {}, events: [], steps: [] });
    note(stacks.at(-1), "REVIEW_IN_PROGRESS");
    return stacks.at(-1);
  }

  async function wantedBy(params, stack) {
    if (stack && !/^(CREATE|UPDATE|UPDATE_ROLLBACK)_COMPLETE$/.test(stack.status))
      refuse(`Stack:${stack.id} is in ${stack.status} state and can not be updated.`);
    const [, Bucket, Key] = /^https:\/\/[^/]+\/([^/]+)\/(.*)$/.exec(params.TemplateURL) ?? [];
    const body =
      params.TemplateBody ??
      (await (await s3.send(new GetObjectCommand({ Bucket, Key }))).Body.transformToString());
    const declared = Object.entries(parseTemplate(body).Parameters ?? {});
    const parameters = Object.fromEntries(declared.map(([name, { Default = "" }]) => [name, Default]));
    for (const { ParameterKey: name, ParameterValue, UsePreviousValue } of listIn(params, "Parameters")) {
      const value = UsePreviousValue ? stack?.parameters[name] : ParameterValue;
      if (value === undefined || !(name in parameters)) refuse(`Invalid input for parameter key ${name}`);
      parameters[name] = value;
    }
    return { body, parameters };
  }

  const isSame = (stack, { body, parameters }) =>
    stack.body === body && JSON.stringify(stack.parameters) === JSON.stringify(parameters);

  async function change(stack, verb, wanted, token = undefined) {
    stack.token = token;
    note(stack, `${verb}_IN_PROGRESS`);
    const resources = resourcesIn(wanted);
    const exported = live()
      .flatMap(outputsOf)
      .map(({ ExportName }) => ExportName);
    const missing = importsOf(wanted.body).find((name) => !exported.includes(name));
    const [id, { Type = "" } = {}] = resources.find(([each]) => missing || each === self.failing) ?? [];
    self.history.push(`${verb} ${stack.name}${id ? " fails" : ""}`);
    if (id) {
      const back = verb === "CREATE" ? "ROLLBACK" : "UPDATE_ROLLBACK";
      note(
        stack,
        `${verb}_FAILED`,
        id,
        Type,
        missing ? `No export named ${missing} found` : "The limit has been reached",
      );
      stack.steps = [`${back}_IN_PROGRESS`, `${back}_COMPLETE`];
      return { StackId: stack.id };
    }
    for (const [id, { Type }] of resources) {
      if (Type === "AWS::S3::Bucket")
        await s3.send(new CreateBucketCommand({ Bucket: physicalId(stack, id) }));
      note(stack, `${verb}_COMPLETE`, id, Type);
    }
    Object.assign(stack, wanted);
    stack.steps = [...(verb === "UPDATE" ? ["UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"] : []), `${verb}_COMPLETE`];
    return { StackId: stack.id };
  }

  function look(name) {
    const stack = get(name);
    if (stack.steps.length > 0) note(stack, stack.steps.shift());
    return stack;
  }

  const listed = (stack) =>
    resourcesIn(stack).map(([id, { Type }]) => ({
      LogicalResourceId: id,
      PhysicalResourceId: physicalId(stack, id),
      ResourceType: Type,
      ResourceStatus: "CREATE_COMPLETE",
    }));

  const actions = {
    async CreateStack(params) {
      const wanted = await wantedBy(params);
      return change(add(params), "CREATE", wanted, params.ClientRequestToken);
    },
    async UpdateStack(params) {
      const stack = get(params.StackName);
      const wanted = await wantedBy(params, stack);
      if (isSame(stack, wanted)) refuse("No updates are to be performed.");
      return change(stack, "UPDATE", wanted, params.ClientRequestToken);
    },
    DeleteStack({ StackName, ClientRequestToken }) {
      const stack = get(StackName);
      const before = stack.status;
      const isImported = outputsOf(stack).some(({ ExportName }) => importersOf(ExportName).length > 0);
      self.history.push(`DELETE ${stack.name}${isImported ? " fails" : ""}`);
      Object.assign(stack, { token: ClientRequestToken, steps: [isImported ? before : "DELETE_COMPLETE"] });
      note(stack, "DELETE_IN_PROGRESS");
      return {};
    },
    async CreateChangeSet(params) {
      const existing = params.ChangeSetType === "UPDATE" ? get(params.StackName) : undefined;
      const wanted = await wantedBy(params, existing);
      const stack = existing ?? add(params);
      stack.changeSet = { verb: params.ChangeSetType, wanted };
      return { StackId: stack.id };
    },
    DescribeChangeSet({ StackName }) {
      const stack = get(StackName);
      if (!isSame(stack, stack.changeSet.wanted)) return { StackId: stack.id, Status: "CREATE_COMPLETE" };
      return { Status: "FAILED", StatusReason: "The submitted information didn't contain changes." };
    },
    ExecuteChangeSet({ StackName }) {
      const stack = get(StackName);
      return change(stack, stack.changeSet.verb, stack.changeSet.wanted);
    },
    DeleteChangeSet: () => ({}),
    ValidateTemplate: () => ({}),
    DescribeStacks({ StackName }) {
      const stack = look(StackName);
      const Parameters = Object.entries(stack.parameters).map(([ParameterKey, ParameterValue]) => ({
        ParameterKey,
        ParameterValue,
      }));
      const { id: StackId, name, status: StackStatus, tags: Tags } = stack;
      return {
        Stacks: [{ StackId, StackName: name, StackStatus, Tags, Parameters, Outputs: outputsOf(stack) }],
      };
    },
    DescribeStackEvents: ({ StackName }) => ({ StackEvents: get(StackName).events }),
    DescribeStackResource: ({ StackName, LogicalResourceId: id }) => ({
      StackResourceDetail:
        listed(get(StackName)).find(({ LogicalResourceId }) => LogicalResourceId === id) ??
        refuse(`Resource ${id} does not exist for stack ${StackName}`),
    }),
    DescribeStackResources: ({ StackName }) => ({ StackResources: listed(get(StackName)) }),
    ListStackResources: ({ StackName }) => ({ StackResourceSummaries: listed(get(StackName)) }),
    GetTemplate: ({ StackName }) => ({ TemplateBody: get(StackName).body }),
    ListImports({ ExportName }) {
      const Imports = importersOf(ExportName).map(({ name }) => name);
      return Imports.length > 0
        ? { Imports }
        : refuse(`Export '${ExportName}' is not imported by any stack.`);
    },
  };

  const self = {
    /** The DaskAutoscalerUrl output. Nothing listens at this one. */
    url: "http://127.0.0.1:2",
    /** The id of a resource that cannot be made. */
    failing: undefined,
    /** Each change so far, such as "CREATE dask-autoscaler-network". */
    history: [],
    stack: find,
    async answer({ service, action, params }) {
      if (service !== "cloudformation") return undefined;
      try {
        const result = await actions[action](params);
        // osls follows a change by its events alone.
        if (action === "DescribeStackEvents" && !get(params.StackName).token) look(params.StackName);
        return { status: 200, body: xml({ [`${action}Response`]: { [`${action}Result`]: result } }) };
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        return {
          status: 400,
          body: xml({ ErrorResponse: { Error: { Code: "ValidationError", Message: error.message } } }),
        };
      }
    },
  };
  return self;
}
