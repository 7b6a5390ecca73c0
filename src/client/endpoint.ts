import { quote } from "../policy/problems.ts";
import { isLoopback } from "../shared/loopback.ts";

export const DEFAULT_PORT = 8790;

export interface Endpoint {
  /** Without a closing slash or `/v1`. */
  url: string;
  auth: "token" | "iam";
  /** Why no deployment was found, where this is local mode for want of one. */
  missed?: string;
}

/** Where the service is, and how to prove who is calling. */
export function endpointFrom(given: string | undefined, env: NodeJS.ProcessEnv = process.env): Endpoint {
  const text = (given ?? env.DASK_AUTOSCALER_URL)?.trim();
  // An empty --url is a script's unset variable, and must not quietly mean local mode.
  const url =
    text || given !== undefined
      ? parseUrl(text ?? "", given === undefined ? "DASK_AUTOSCALER_URL" : "--url")
      : new URL(`http://127.0.0.1:${DEFAULT_PORT}`);
  const auth = env.DASK_AUTOSCALER_AUTH?.trim().toLowerCase() || (isLoopback(url.hostname) ? "token" : "iam");
  if (auth !== "token" && auth !== "iam") {
    throw new Error(`DASK_AUTOSCALER_AUTH: ${quote(auth)} is not a choice; use iam or token, or unset it`);
  }
  return { url: url.origin + url.pathname.replace(/(\/v1(\/clusters)?)?\/*$/, ""), auth };
}

function parseUrl(text: string, source: string): URL {
  const scheme = isLoopback(text.replace(/(:\d+)?(\/.*)?$/, "")) ? "http" : "https";
  const whole = text.includes("://") ? text : `${scheme}://${text}`;
  const url = URL.canParse(whole) ? new URL(whole) : undefined;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  const hint = /^(tcp|tls):/i.test(text) ? " It is the autoscaler's URL, not the Dask scheduler's." : "";
  throw new Error(
    `${source}: cannot read ${quote(text)}; write it like https://abc123.execute-api.eu-west-1.amazonaws.com or http://127.0.0.1:${DEFAULT_PORT}.${hint}`,
  );
}
