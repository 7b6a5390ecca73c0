import { setTimeout } from "node:timers/promises";
import { CloudFormationClient, DescribeStackResourcesCommand } from "@aws-sdk/client-cloudformation";
import {
  DeleteNetworkInterfaceCommand,
  EC2Client,
  paginateDescribeNetworkInterfaces,
} from "@aws-sdk/client-ec2";
import { LambdaClient, paginateListFunctions } from "@aws-sdk/client-lambda";
import { allOf, timeouts, unless } from "../src/aws/clients.ts";
import { among } from "../src/aws/ec2/describe.ts";
import { messageOf } from "../src/policy/problems.ts";
import { MINUTE, SECOND } from "../src/policy/units.ts";
import type { Target } from "./osls.ts";
import { unlessRefusal } from "./stacks.ts";

export interface Removal extends Pick<Target, "stack" | "reconcileFunction" | "access"> {
  /** Runs osls, and throws if that fails. */
  osls(...args: string[]): void;
  tell(line: string): void;
}

const CALL_MS = 30 * SECOND;
/** Lambda can take 40 minutes to release an interface. */
const WAIT = { everyMs: 20 * SECOND, mostMs: 45 * MINUTE };

/** The stack's resources that are in place, as AWS's ids by the template's. Gives nothing where there is no stack. */
async function resourcesOf({ stack: StackName, access }: Removal) {
  const client = new CloudFormationClient({ ...timeouts(CALL_MS), ...access });
  const reply = await client
    .send(new DescribeStackResourcesCommand({ StackName }))
    .catch(unlessRefusal(/does not exist/));
  const inPlace = reply?.StackResources?.filter(
    ({ ResourceStatus = "" }) => !/^(CREATE_(FAILED|IN_PROGRESS)|DELETE_COMPLETE)$/.test(ResourceStatus),
  );
  return inPlace && new Map(inPlace.map((each) => [each.LogicalResourceId, each.PhysicalResourceId]));
}

/** Lambda names an interface after the function that it was made for. A UUID may follow. */
async function interfacesOf(client: EC2Client, name: string) {
  const start = `AWS Lambda VPC ENI-${name}`;
  const Filters = among("description", [start, `${start}-????????-????-????-????-????????????`]);
  return allOf(paginateDescribeNetworkInterfaces({ client }, { Filters }), (page) => page.NetworkInterfaces);
}

/** The region's functions, but for the one that is being removed. */
export async function otherFunctions({
  access,
  reconcileFunction,
}: Pick<Target, "access" | "reconcileFunction">) {
  const client = new LambdaClient({ ...timeouts(CALL_MS), ...access });
  const all = await allOf(paginateListFunctions({ client }, {}), (page) => page.Functions);
  return all.filter(({ FunctionName }) => FunctionName !== reconcileFunction);
}

/** Functions with the same subnet and security groups share an interface, which then rightly stays. */
async function networksInUse(removal: Removal): Promise<string[]> {
  return (await otherFunctions(removal)).flatMap(
    ({ VpcConfig: { SubnetIds = [], SecurityGroupIds = [] } = {} }) =>
      SubnetIds.map((subnet) => networkKey(subnet, SecurityGroupIds)),
  );
}

const networkKey = (subnet: unknown, groups: unknown[]) => [subnet, ...groups.toSorted()].join();

async function clearInterfaces(removal: Removal, ec2: EC2Client, wait: typeof WAIT): Promise<void> {
  for (let waitedMs = 0; ; waitedMs += wait.everyMs) {
    const found = await interfacesOf(ec2, removal.reconcileFunction);
    const shared = found.length > 0 ? await networksInUse(removal) : [];
    const attached: unknown[] = [];
    for (const { NetworkInterfaceId, Status, SubnetId, Groups = [] } of found) {
      if (
        shared.includes(
          networkKey(
            SubnetId,
            Groups.map(({ GroupId }) => GroupId),
          ),
        )
      )
        continue;
      // Lambda deletes an interface with the function's role, so one that it releases after that is ours to delete.
      if (Status !== "available") attached.push(NetworkInterfaceId);
      else
        await unless(
          "InvalidNetworkInterfaceID.NotFound",
          ec2.send(new DeleteNetworkInterfaceCommand({ NetworkInterfaceId })),
        );
    }
    if (attached.length === 0) return;
    if (waitedMs >= wait.mostMs)
      throw new Error(
        `Lambda still holds ${attached.join(", ")}, so their subnets and security groups cannot be deleted; run this again later, or ask AWS Support`,
      );
    if (waitedMs === 0) removal.tell(`Waiting for Lambda to release ${attached.join(", ")}.`);
    await setTimeout(wait.everyMs);
  }
}

/** Removes a deployment, however far its deploy or an earlier removal got. */
export async function removeDeployment(removal: Removal, wait = WAIT): Promise<void> {
  const { osls, tell } = removal;
  const ec2 = new EC2Client({ ...timeouts(CALL_MS), ...removal.access });
  // CloudFormation keeps the function's role until its interfaces are gone, but only if its caller may list them.
  await interfacesOf(ec2, removal.reconcileFunction).catch((error) => {
    throw new Error(
      `removal needs ec2:DescribeNetworkInterfaces, and nothing was removed: ${messageOf(error)}`,
    );
  });
  const resources = await resourcesOf(removal);
  // The stack would refuse too, but one whose deletion has failed can no longer be updated.
  if (resources?.has("Guard")) osls("invoke", "--function", "guard", "--data", "{}");
  if (resources) {
    tell("Removing the stack. Lambda's network interfaces can make this take 40 minutes.");
    osls("remove");
  } else
    tell(
      `There is no stack ${removal.stack} in ${removal.access.region}. For another, give --stage or --region.`,
    );
  const region = `--region ${removal.access.region}`;
  const table = resources?.get("Table");
  if (table)
    tell(
      `The table ${table} is kept. Give it as keptTable, or run: aws dynamodb delete-table ${region} --table-name ${table}`,
    );
  const bucket = resources?.get("EnvironmentBucket");
  if (bucket)
    tell(
      `The bucket ${bucket} is kept, and empties itself in 31 days. To delete it: aws s3 rb ${region} --force s3://${bucket}`,
    );
  await clearInterfaces(removal, ec2, wait);
}
