import { createHash } from "node:crypto";
import {
  CreateLaunchTemplateCommand,
  type CreateLaunchTemplateRequest,
  DeleteLaunchTemplateCommand,
  type EC2Client,
  type Filter,
  type LaunchTemplate,
  type LaunchTemplateBlockDeviceMappingRequest,
  paginateDescribeLaunchTemplates,
  type RequestLaunchTemplateData,
  type Tag,
} from "@aws-sdk/client-ec2";
import type { LaunchOrder } from "../../reconcile/ports.ts";
import { allOf, unless } from "../clients.ts";
import type { Settings } from "../settings.ts";
import type { Session } from "./launch-role.ts";
import { type MachineImage, machineImageOf } from "./machine-image.ts";
import { takesPublicAddress } from "./public-address.ts";
import { clusterTags, ofCluster, TAGS, tagValue } from "./tags.ts";
import { userDataFor } from "./user-data.ts";

/** A launch in doubt may still name one of these. */
const EARLIER_KEPT = 3;
/** A launch waits meanwhile. */
const MOST_PRUNED = 2;

/** Every disk goes with its machine: nothing would ever delete one that stayed. */
function disksOf({ base, rootDevice, diskGib, keptDevices }: MachineImage) {
  const disks = new Map<unknown, LaunchTemplateBlockDeviceMappingRequest>();
  for (const DeviceName of [rootDevice, ...keptDevices]) disks.set(DeviceName, { DeviceName, Ebs: {} });
  for (const disk of base.BlockDeviceMappings ?? []) disks.set(disk.DeviceName, disk);
  // The root's snapshot is the AMI's, which need not be the template's.
  const { SnapshotId, ...root } = disks.get(rootDevice)?.Ebs ?? {};
  disks.set(rootDevice, {
    DeviceName: rootDevice,
    Ebs: { VolumeType: "gp3", ...root, VolumeSize: diskGib, Encrypted: true },
  });
  return [...disks.values()].map((disk) => ({
    ...disk,
    Ebs: disk.Ebs && { ...disk.Ebs, DeleteOnTermination: true },
  }));
}

/** The policy over its own launch template, over the deployment's defaults. A fleet can override too little. */
export async function launchDataFor(
  session: Session,
  { cluster, role, pool, shape }: LaunchOrder,
  settings: Settings,
): Promise<RequestLaunchTemplateData> {
  const image = await machineImageOf(session, cluster.policy, cluster.hardware);
  const { machine = {} } = cluster.policy;
  const { base, ami } = image;
  // The fleet chooses type and market, and security groups go on the network interface.
  const {
    InstanceType,
    InstanceRequirements,
    InstanceMarketOptions,
    SecurityGroupIds,
    SecurityGroups,
    ...kept
  } = base;
  const userData = userDataFor(cluster.policy, shape, {
    ...settings,
    region: machine.region ?? settings.region,
    bucketRegion: settings.region,
    logPrefix: `${cluster.name}/${cluster.id}`,
    role,
    gpu: cluster.hardware.ec2?.gpu,
  });
  const named = machine.instanceProfile ?? settings.instanceProfile;
  const profile = machine.instanceProfile ? undefined : base.IamInstanceProfile;
  const interfaces = base.NetworkInterfaces?.length ? base.NetworkInterfaces : [{ DeviceIndex: 0 }];
  const tagsOf = (ResourceType: "instance" | "volume") => {
    const inherited = base.TagSpecifications?.find((each) => each.ResourceType === ResourceType)?.Tags ?? [];
    const byKey = new Map(
      [...inherited, ...clusterTags(cluster, settings, pool)].map((tag): [unknown, Tag] => [tag.Key, tag]),
    );
    return { ResourceType, Tags: [...byKey.values()] };
  };
  return {
    ...kept,
    ImageId: ami,
    UserData: userData.toString("base64"),
    KeyName: machine.keyPair ?? base.KeyName,
    IamInstanceProfile: profile ?? (named.startsWith("arn:") ? { Arn: named } : { Name: named }),
    NetworkInterfaces: interfaces.map((each) => ({
      AssociatePublicIpAddress:
        interfaces.length === 1 ? takesPublicAddress(cluster.policy, settings) : undefined,
      ...each,
      SubnetId: undefined,
      Groups: machine.securityGroups ?? each.Groups ?? SecurityGroupIds ?? settings.securityGroups,
      DeleteOnTermination: true,
    })),
    BlockDeviceMappings: disksOf(image),
    // Otherwise a machine that powers itself off is only stopped, and its disk is billed on.
    InstanceInitiatedShutdownBehavior: "terminate",
    // Either protection makes EC2 refuse a termination.
    DisableApiTermination: undefined,
    DisableApiStop: undefined,
    // The second hop is for containers that are not on the host's network.
    MetadataOptions: {
      HttpPutResponseHopLimit: 2,
      ...base.MetadataOptions,
      HttpEndpoint: "enabled",
      HttpTokens: "required",
    },
    TagSpecifications: [tagsOf("instance"), tagsOf("volume")],
  };
}

export const templateRequest = (
  name: string,
  data: RequestLaunchTemplateData,
  Tags: Tag[],
): CreateLaunchTemplateRequest => ({
  LaunchTemplateName: name,
  LaunchTemplateData: data,
  TagSpecifications: [{ ResourceType: "launch-template", Tags }],
});

/** A template is named after its content and never changed, so a stored launch always means the same machines. */
export async function ensureTemplate(
  session: Session,
  order: LaunchOrder,
  settings: Settings,
): Promise<string> {
  const { cluster, pool } = order;
  const data = await launchDataFor(session, order, settings);
  const digest = createHash("sha256").update(JSON.stringify(data)).digest("hex").slice(0, 16);
  const name = `dask-autoscaler-${cluster.id}-${digest}`;
  const create = new CreateLaunchTemplateCommand(
    templateRequest(name, data, clusterTags(cluster, settings, pool)),
  );
  const created = await unless("InvalidLaunchTemplateName.AlreadyExistsException", session.ec2.send(create));
  // A failure here must not cost the launch. The next new template, or the delete, tries again.
  if (created) await pruneTemplates(session.ec2, order, name).catch(() => {});
  return name;
}

/** Each new AMI, policy or scheduler makes a template, and a region holds only so many. */
async function pruneTemplates(ec2: EC2Client, { cluster, pool = "" }: LaunchOrder, current: string) {
  const earlier = (await listTemplates(ec2, ofCluster(cluster.id)))
    .filter(
      ({ Tags, LaunchTemplateName }) => tagValue(Tags, TAGS.pool) === pool && LaunchTemplateName !== current,
    )
    .sort((a, b) => Number(b.CreateTime) - Number(a.CreateTime));
  await deleteTemplates(ec2, earlier.slice(EARLIER_KEPT, EARLIER_KEPT + MOST_PRUNED));
}

export const listTemplates = (client: EC2Client, Filters: Filter[]): Promise<LaunchTemplate[]> =>
  allOf(paginateDescribeLaunchTemplates({ client }, { Filters }), (page) => page.LaunchTemplates);

export async function removeTemplates(ec2: EC2Client, clusterId: string): Promise<void> {
  await deleteTemplates(ec2, await listTemplates(ec2, ofCluster(clusterId)));
}

async function deleteTemplates(ec2: EC2Client, templates: LaunchTemplate[]): Promise<void> {
  for (const { LaunchTemplateId } of templates) {
    const remove = new DeleteLaunchTemplateCommand({ LaunchTemplateId });
    await unless("InvalidLaunchTemplateId.NotFound", ec2.send(remove));
  }
}
