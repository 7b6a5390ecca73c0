import { EC2Client } from "@aws-sdk/client-ec2";
import { AssumeRoleCommand, type STSClient } from "@aws-sdk/client-sts";
import { SECOND } from "../../policy/units.ts";
import { accountRegionKey } from "../../reconcile/account-regions.ts";
import type { AccountRegion } from "../../reconcile/records.ts";
import { once } from "../../shared/once.ts";
import { overIpv6, timeouts } from "../clients.ts";
import type { Settings } from "../settings.ts";

/** The shortest that STS gives, and longer than any run. */
const SESSION_SECONDS = 900;
/** An instant fleet answers only once it has launched. */
const EC2_TIMEOUT_MS = 15 * SECOND;

export interface Session {
  ec2: EC2Client;
  /** For a client of another service. It comes last in the client's options. */
  access: Partial<ReturnType<typeof overIpv6>> & {
    region: string;
    credentials: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
  };
}

/** The cluster of a run, or another function: the role tells them apart, and gives each its own rights. */
export type SessionUser = string | { helper: "policy" | "sweep" | "guard" | "interruption" };

export type Sessions = (accountRegion: AccountRegion) => Promise<Session>;

export const accountOf = (arn: string): string | undefined => arn.split(":")[4];

export const resolveAccountRegion = (accountRegion: AccountRegion, settings: Settings) => ({
  role: accountRegion.role ?? settings.launchRoleArn,
  region: accountRegion.region ?? settings.region,
});

export function describeAccountRegion(accountRegion: AccountRegion, settings: Settings): string {
  const { role, region } = resolveAccountRegion(accountRegion, settings);
  return `${region} under ${role}`;
}

/** One invocation's new session in each account and region. The keys live in this closure and nowhere else. */
export function launchRoleSession(
  sts: STSClient,
  ownRole: string,
  user: SessionUser,
  ipv6 = false,
): Sessions {
  const isRun = typeof user === "string";
  const RoleSessionName = isRun ? `dask-autoscaler-${user}` : `dask-autoscaler.${user.helper}`;
  async function assume(accountRegion: AccountRegion): Promise<Session> {
    const {
      role: RoleArn = ownRole,
      externalId: ExternalId,
      region = await sts.config.region(),
    } = accountRegion;
    const { Credentials } = await sts.send(
      new AssumeRoleCommand({ RoleArn, RoleSessionName, ExternalId, DurationSeconds: SESSION_SECONDS }),
    );
    const { AccessKeyId: accessKeyId, SecretAccessKey: secretAccessKey, SessionToken } = Credentials ?? {};
    if (!accessKeyId || !secretAccessKey) throw new Error(`STS gave no credentials for ${RoleArn}`);
    const credentials = { accessKeyId, secretAccessKey, sessionToken: SessionToken };
    const access = { region, credentials, ...(ipv6 && overIpv6()) };
    const connection = ipv6 ? overIpv6 : timeouts;
    // A run makes one attempt: the next tick is the retry, and only then does a refusal prove that nothing was launched.
    const limits = isRun ? connection(EC2_TIMEOUT_MS, 1) : connection();
    return { access, ec2: new EC2Client({ ...access, ...limits }) };
  }
  const opened = new Map<string, () => Promise<Session>>();
  return (accountRegion) => {
    const key = `${accountRegionKey(accountRegion)} ${accountRegion.externalId}`;
    const session = opened.get(key) ?? once(() => assume(accountRegion));
    opened.set(key, session);
    return session();
  };
}
