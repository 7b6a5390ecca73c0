import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { Sha256 } from "@smithy/core/checksum";
import { loadConfig, NODE_REGION_CONFIG_FILE_OPTIONS, NODE_REGION_CONFIG_OPTIONS } from "@smithy/core/config";
import { SignatureV4 } from "@smithy/signature-v4";
import { messageOf } from "../policy/problems.ts";
import type { Authorizer } from "./authorizer.ts";

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

const API_GATEWAY_HOST = /\.execute-api\.([a-z0-9-]+)\.(vpce\.)?(amazonaws\.com(\.cn)?|api\.aws)$/;
const SIGNING = { service: "execute-api", sha256: Sha256, applyChecksum: false };

/** The region of the variables or the profile. The SDK would go on to ask EC2's metadata service, which is slow elsewhere. */
export async function configuredRegion(profile?: string): Promise<string | undefined> {
  const region = process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION;
  const selectors = { ...NODE_REGION_CONFIG_OPTIONS, default: "" };
  return (
    region || (await loadConfig(selectors, { ...NODE_REGION_CONFIG_FILE_OPTIONS, profile })()) || undefined
  );
}

/** The deployment's region. */
export async function regionOf(url: string): Promise<string> {
  const named = API_GATEWAY_HOST.exec(new URL(url).hostname)?.[1];
  const region = named || process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION;
  if (region) return region;
  return loadConfig(NODE_REGION_CONFIG_OPTIONS, NODE_REGION_CONFIG_FILE_OPTIONS)().catch(() => {
    throw new Error(`AWS_REGION: is not set, and ${url} names no region; set it to the deployment's`);
  });
}

/** SigV4 for API Gateway. The SDK's credential chain renews credentials before they expire. */
export async function iamSignature(serviceUrl: string): Promise<Authorizer> {
  const region = await regionOf(serviceUrl);
  const credentials = defaultProvider({ ignoreCache: true, parentClientConfig: { region } });
  return {
    async headersFor(url, { method, headers, body }) {
      const keys = await credentials().catch((error) => {
        throw new Error(
          `there are no AWS credentials to sign with (${messageOf(error)}); set AWS_PROFILE, or run "aws sso login" or "aws configure"`,
        );
      });
      const { protocol, host, hostname, pathname: path, searchParams } = new URL(url);
      const query = Object.fromEntries(
        [...searchParams.keys()].map((key) => [key, searchParams.getAll(key)]),
      );
      const signer = new SignatureV4({ ...SIGNING, region, credentials: keys });
      const request = { method, protocol, hostname, path, query, headers: { ...headers, host }, body };
      return (await signer.sign(request)).headers;
    },
    cure: () =>
      `check that your AWS credentials are current, and that they allow execute-api:Invoke on this API in ${region}`,
  };
}
