import { runSimulation } from "@cloud-copilot/iam-simulate";
import { ACCOUNT, valuesOf } from "./emulators.ts";

const accountOf = (arn) => arn.split(":")[4] || ACCOUNT;

/** The evaluator cannot place a parameter without an account, as the public ones are. */
const withPublicAccount = (simulation) =>
  JSON.parse(JSON.stringify(simulation).replace(/::parameter\//g, ":public:parameter/"));

/** IAM's verdict on one request, by an offline evaluator. */
export async function isAllowed(
  documents,
  principal,
  { action, resource = "*", context = {} },
  resourcePolicy,
) {
  const simulation = {
    identityPolicies: documents.map((policy, at) => ({ name: `policy-${at}`, policy })),
    serviceControlPolicies: [],
    resourceControlPolicies: [],
    resourcePolicy,
    request: {
      principal,
      action,
      resource: { resource, accountId: resource.split(":")[4] || accountOf(principal) },
      contextVariables: { "aws:PrincipalArn": principal, ...context },
    },
  };
  const verdict = await runSimulation(withPublicAccount(simulation), {});
  if (verdict.resultType === "error")
    throw new Error(`${action} on ${resource}: ${JSON.stringify(verdict.errors)}`);
  return verdict.overallResult === "Allowed";
}

export function mayRole(roles, { role, session = "function" }, request) {
  const documents = roles[role].Policies.map(({ PolicyDocument }) => PolicyDocument);
  const trust =
    request.action === "sts:AssumeRole" ? roles[request.resource]?.AssumeRolePolicyDocument : undefined;
  const context = { "aws:userid": `AROAEXAMPLE:${session}`, ...request.context };
  return isAllowed(documents, role, { ...request, context }, trust);
}

/** The tags that a query gives for one type of resource, as condition keys. */
function tagsIn(params, type, key) {
  const spec = Object.keys(params).find(
    (name) => /^TagSpecification\.\d+\.ResourceType$/.test(name) && params[name] === type,
  );
  const start = spec?.replace("ResourceType", "Tag.");
  const keys = Object.keys(params).filter((name) => start && name.startsWith(start) && name.endsWith(".Key"));
  return Object.fromEntries(
    keys.map((name) => [`${key}/${params[name]}`, params[name.replace(/Key$/, "Value")]]),
  );
}

/** What EC2 authorises for a call, after the service authorisation reference. */
function ec2Requests({ action, params, region }, account, { calls, profileRoles }) {
  const arn = (path) => `arn:aws:ec2:${region}:${account}:${path}`;
  const maker = (made, id) =>
    calls.find((call) => call.action === made && call.reply?.includes(id))?.params ?? {};
  const creating = (by, type) => {
    const context = tagsIn(params, type, "aws:RequestTag");
    return [
      { action: `ec2:${by}`, resource: arn(`${type}/*`), context },
      {
        action: "ec2:CreateTags",
        resource: arn(`${type}/*`),
        context: { ...context, "ec2:CreateAction": by },
      },
    ];
  };
  const onTemplate = (by, id) => ({
    action: `ec2:${by}`,
    resource: arn("launch-template/lt-1"),
    context: tagsIn(maker("CreateLaunchTemplate", id), "launch-template", "aws:ResourceTag"),
  });
  if (action === "CreateLaunchTemplate") return creating(action, "launch-template");
  if (action === "DeleteLaunchTemplate")
    return [onTemplate(action, params.LaunchTemplateId ?? params.LaunchTemplateName)];
  if (action === "TerminateInstances" || action === "GetConsoleOutput") {
    return valuesOf(params, /^InstanceId\b/).map((id) => ({
      action: `ec2:${action}`,
      resource: arn(`instance/${id}`),
      context: tagsIn(maker("CreateFleet", id), "instance", "aws:ResourceTag"),
    }));
  }
  if (action !== "CreateFleet" && action !== "RunInstances") return [{ action: `ec2:${action}` }];

  const [name] = valuesOf(params, /LaunchTemplateName$/);
  const machine = name ? maker("CreateLaunchTemplate", name) : params;
  const shared = [
    ...valuesOf(machine, /ImageId$/).map((id) => `arn:aws:ec2:${region}::image/${id}`),
    ...valuesOf(params, /SubnetId$/).map((id) => arn(`subnet/${id}`)),
  ];
  const attached = [
    arn("network-interface/*"),
    ...valuesOf(machine, /SecurityGroupId\./).map((id) => arn(`security-group/${id}`)),
    ...valuesOf(machine, /KeyName$/).map((key) => arn(`key-pair/${key}`)),
  ];
  return [
    ...(action === "CreateFleet" ? creating(action, "fleet") : []),
    ...[action, "RunInstances"].flatMap((by) => [
      ...creating(by, "instance"),
      ...creating(by, "volume"),
      ...(name ? [onTemplate(by, name)] : []),
      ...shared.map((resource) => ({ action: `ec2:${by}`, resource })),
    ]),
    ...attached.map((resource) => ({ action: "ec2:RunInstances", resource })),
    {
      action: "iam:PassRole",
      resource: profileRoles(account, valuesOf(machine, /IamInstanceProfile\.Name$/)[0]),
      context: { "iam:PassedToService": "ec2.amazonaws.com" },
    },
  ];
}

function schedulerRequests({ action, params }) {
  const url = new URL(action.split(" ")[1], "http://scheduler");
  const group = params.GroupName ?? url.searchParams.get("groupName");
  const resource = `arn:aws:scheduler:us-east-1:${ACCOUNT}:schedule/${group}/${url.pathname.split("/")[2]}`;
  if (url.pathname === "/schedules") return [{ action: "scheduler:ListSchedules" }];
  if (action.startsWith("GET")) return [{ action: "scheduler:GetSchedule", resource }];
  if (action.startsWith("DELETE")) return [{ action: "scheduler:DeleteSchedule", resource }];
  const context = { "iam:PassedToService": "scheduler.amazonaws.com" };
  return [
    { action: "scheduler:CreateSchedule", resource },
    { action: "iam:PassRole", resource: params.Target.RoleArn, context },
  ];
}

function requestsOf(call, account, world) {
  const { service, action, params, region } = call;
  const one = (resource, context) => [{ action: `${service}:${action}`, resource, context }];
  const here = (path) => `arn:aws:${service}:${region}:${account}:${path}`;
  const byService = {
    ec2: () => ec2Requests(call, account, world),
    scheduler: () => schedulerRequests(call),
    dynamodb() {
      const pk = (params.Key ?? params.Item)?.pk ?? params.ExpressionAttributeValues?.[":pk"];
      const table = params.TableName ?? Object.keys(params.RequestItems);
      return one(here(`table/${table}`), pk && { "dynamodb:LeadingKeys": [pk.S] });
    },
    ecr: () => one(),
    logs: () =>
      one(
        here([`log-group:${params.logGroupName}`, params.logStreamName].filter(Boolean).join(":log-stream:")),
      ),
    s3: () => [
      {
        action: action === "PUT" ? "s3:PutObject" : "s3:GetObject",
        resource: `arn:aws:s3:::${params.url.slice(1).split("?")[0]}`,
      },
    ],
    pricing: () => one(),
    freetier: () => one(),
    servicequotas: () =>
      action === "GetServiceQuota" ? one(here(`${params.ServiceCode}/${params.QuotaCode}`)) : one(),
    lambda: () =>
      action === "GetAccountSettings"
        ? one()
        : [{ action: "lambda:InvokeFunction", resource: decodeURIComponent(action.split("/")[3]) }],
    secretsmanager: () => one(here(`secret:${params.SecretId}-AbCdEf`)),
    ssm: () => one(here(`parameter${params.Name}`).replace(`${account}:parameter/aws/`, ":parameter/aws/")),
    sts: () =>
      one(params.RoleArn, {
        "sts:RoleSessionName": params.RoleSessionName,
        ...(params.ExternalId && { "sts:ExternalId": params.ExternalId }),
      }),
  };
  return byService[service]();
}

/** Judges every recorded call under the role that signed it. `keyRoles` gives the role of each function's key. */
export async function audit(world) {
  const { calls, roles, keyRoles } = world;
  const callerOf = ({ accessKeyId }) => {
    if (keyRoles[accessKeyId]) return { role: keyRoles[accessKeyId] };
    const { params } = calls.find(({ service, reply }) => service === "sts" && reply?.includes(accessKeyId));
    return { role: params.RoleArn, session: params.RoleSessionName };
  };
  const asked = new Set(
    calls.flatMap((call) => {
      const caller = callerOf(call);
      return requestsOf(call, accountOf(caller.role), world).map((request) =>
        JSON.stringify([caller, request]),
      );
    }),
  );
  const denied = [];
  for (const text of asked) if (!(await mayRole(roles, ...JSON.parse(text)))) denied.push(text);
  return { judged: asked.size, denied };
}
