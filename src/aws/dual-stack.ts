/**
 * Where botocore 1.45's endpoints.json lists a dual-stack endpoint for EC2. It lists Secrets Manager's in all of
 * these. STS, SSM and EventBridge Scheduler have no list there, and take the partition's `SERVICE.REGION.api.aws`.
 */
const REGIONS = new Set([
  "af-south-1",
  "ap-east-1",
  "ap-northeast-1",
  "ap-northeast-2",
  "ap-south-1",
  "ap-southeast-1",
  "ap-southeast-2",
  "ca-central-1",
  "eu-central-1",
  "eu-north-1",
  "eu-south-1",
  "eu-west-1",
  "eu-west-2",
  "eu-west-3",
  "me-south-1",
  "sa-east-1",
  "us-east-1",
  "us-east-2",
  "us-west-1",
  "us-west-2",
]);

/** Whether the reconcile function can reach all that it calls in a region over IPv6, and so needs no NAT gateway. */
export const hasDualStackEndpoints = (region: string): boolean => REGIONS.has(region);
