import * as z from "zod";
import { bytesField, choiceField, listField, mapField, patternField, textField } from "./fields.ts";
import { quote } from "./problems.ts";

const MOST_INSTANCE_TYPES = 20;
/** EC2 takes 50, and some are ours. */
const MOST_TAGS = 40;

export const instanceTypeField = () =>
  z
    .string()
    .trim()
    .toLowerCase()
    .regex(/^[a-z][a-z0-9-]{0,30}\.[a-z0-9-]{1,30}$/, {
      error: ({ input }) => `${quote(input)} is not an instance type; write it like "m7i.4xlarge"`,
    });

export const idField = (prefix: string, what: string) =>
  patternField(new RegExp(`^${prefix}-[0-9a-f]{8,17}$`), what, `${prefix}-0123456789abcdef0`);

export const imageIdField = () => idField("ami", "an AMI's id");

export const roleField = () =>
  patternField(
    /^arn:aws[a-z-]*:iam::\d{12}:role\/[\w+=,.@/-]{1,512}$/,
    "a role's ARN",
    "arn:aws:iam::123456789012:role/launch",
  );

export const regionField = () => patternField(/^[a-z]{2,4}(-[a-z]{1,20}){1,2}-\d$/, "a region", "eu-west-1");

const tagValue = textField().refine((text) => text.length <= 256, "is too long; use 256 characters at most");

export const machineSchema = z.strictObject({
  instanceTypes: z
    .array(instanceTypeField())
    .min(1, "is empty; name an instance type, or leave the field out")
    .max(MOST_INSTANCE_TYPES, `is too long; name ${MOST_INSTANCE_TYPES} instance types at most`)
    .transform((types) => [...new Set(types)])
    .optional()
    .describe(
      "EC2 instance types to choose from. The smallest sets the default worker shape. Default: the operator's if the workers fit them, and else the cheapest that they fit.",
    ),
  market: choiceField(["on-demand", "spot", "spot-with-fallback"])
    .optional()
    .describe("How machines are bought. Default: `on-demand`."),
  ami: imageIdField()
    .optional()
    .describe("The AMI's id. Default: the current Amazon Linux 2023 for the instance types' architecture."),
  subnets: listField(idField("subnet", "a subnet's id"), 15)
    .optional()
    .describe("Ids of the subnets to launch in, one for each zone. Default: the operator's."),
  securityGroups: listField(idField("sg", "a security group's id"), 16)
    .optional()
    .describe("Ids of the machines' security groups. Default: the operator's."),
  instanceProfile: patternField(
    /^(arn:aws[a-z-]*:iam::\d{12}:instance-profile\/([!-~]{1,510}\/)?)?[\w+=,.@-]{1,128}$/,
    "an instance profile's name or ARN",
    "dask-workers",
  )
    .optional()
    .describe(
      "The name or ARN of an instance profile that the operator allows. Default: the deployment's own.",
    ),
  diskSize: bytesField(2 ** 30)
    .optional()
    .describe("The encrypted root disk, rounded up to whole GiB. Default: `50GiB`, or the AMI's if larger."),
  keyPair: patternField(/^[ -~]{1,255}$/, "a key pair's name", "my-key")
    .optional()
    .describe("The name of an EC2 key pair, for SSH. Default: none."),
  bootstrap: z
    .preprocess((lines) => (typeof lines === "string" ? [lines] : lines), listField(textField(), 500))
    .optional()
    .describe(
      "Lines of Bash, run as root before the workers start. A failure ends the machine. Default: none.",
    ),
  tags: mapField(
    /^(?![aA][wW][sS]:|dask-autoscaler:)[\p{L}\p{N} _.:/=+@-]{1,128}$/u,
    "use up to 128 letters, digits, spaces and _.:/=+@-, not starting with aws: or dask-autoscaler:",
    tagValue,
    MOST_TAGS,
  )
    .optional()
    .describe("More tags for instances and volumes. Default: none."),
  launchTemplate: patternField(/^[\w()./-]{3,128}(:[1-9]\d{0,9})?$/, "a launch template", "my-template:3")
    .optional()
    .describe(
      "A launch template that the operator allows, as `NAME` or `NAME:VERSION`, for all that the policy leaves out. Default: none.",
    ),
  role: roleField()
    .optional()
    .describe(
      "The ARN of a launch role that the operator allows. Machines run in its account. Default: the deployment's own.",
    ),
  externalId: patternField(/^[\w+=,.@:/-]{2,1224}$/, "an external id", "team-7f3a")
    .optional()
    .describe("The external id that `role` asks for. Default: none."),
  region: regionField()
    .optional()
    .describe("A region that the operator allows. Default: the deployment's own."),
});
