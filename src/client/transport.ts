import { setTimeout } from "node:timers/promises";
import { messageOf } from "../policy/problems.ts";
import { SECOND } from "../policy/units.ts";
import { once } from "../shared/once.ts";
import { hasCode } from "../shared/system.ts";
import { type Call, isProblem, type Send } from "./api.ts";
import { type Authorizer, bearerToken } from "./authorizer.ts";
import type { Endpoint } from "./endpoint.ts";
import { UnavailableError } from "./errors.ts";
import { userAgent } from "./identity.ts";

/** A little over API Gateway's own limit. */
const CALL_TIMEOUT_MS = 35 * SECOND;
/** Every call of the API is safe to repeat: a size is a level, never a step. */
const RETRY_WAITS_MS = [200, 600, 1800];
const TRANSIENT_STATUSES = [429, 500, 502, 503, 504];

async function authorizerFor({ url, auth }: Endpoint): Promise<Authorizer> {
  if (auth === "token") return bearerToken();
  // Loaded here, so that a command against local mode does not pay for the SDK's start-up.
  return (await import("./signing.ts")).iamSignature(url);
}

/** Sends calls from Node: authorized, and repeated after a transient fault. */
export function transportTo(endpoint: Endpoint, program: string): Send {
  let loadAuthorizer = once(() => authorizerFor(endpoint));
  const agent = userAgent(program);

  async function attempt(call: Call): Promise<Response | Error> {
    const url = endpoint.url + call.path;
    const authorizer = await loadAuthorizer();
    const headers = { ...(await authorizer.headersFor(url, call)), "user-agent": agent };
    const signal = AbortSignal.timeout(CALL_TIMEOUT_MS);
    try {
      // A redirect is not followed, so the credentials go to no other host.
      const reply = await fetch(url, { ...call, headers, signal, redirect: "manual" });
      return new Response(reply.body && (await reply.arrayBuffer()), reply);
    } catch (error) {
      return ((error as Error).cause ?? error) as Error;
    }
  }

  async function withRetries(call: Call): Promise<Response> {
    let reply = await attempt(call);
    for (const waitMs of RETRY_WAITS_MS) {
      if (!isTransient(reply)) break;
      await setTimeout(waitMs * (0.5 + Math.random()));
      reply = await attempt(call);
    }
    if (reply instanceof Response) return reply;
    throw unreachable(endpoint, reply);
  }

  return async (call) => {
    let response = await withRetries(call);
    if (!refusesCaller(response)) return response;
    // The credentials may have been replaced since they were read.
    loadAuthorizer = once(() => authorizerFor(endpoint));
    response = await withRetries(call);
    if (!refusesCaller(response)) return response;
    const told = endpoint.auth === "iam" ? ` ${(await response.text()).slice(0, 300)}` : "";
    const { cure } = await loadAuthorizer();
    throw new Error(`${endpoint.url} refused the call (HTTP ${response.status}${told}): ${cure()}`);
  };
}

const isTransient = (reply: Response | Error): boolean =>
  reply instanceof Response
    ? TRANSIENT_STATUSES.includes(reply.status)
    : ["ECONNRESET", "EPIPE", "EAI_AGAIN", "UND_ERR_SOCKET"].some((code) => hasCode(reply, code));

/** A 403 with a problem document is the API's own, and explains itself. */
const refusesCaller = (response: Response): boolean =>
  response.status === 401 || (response.status === 403 && !isProblem(response));

function unreachable({ url, auth, missed }: Endpoint, cause: Error): UnavailableError {
  const cure =
    auth === "token"
      ? 'start local mode with "dask-autoscaler local", or set DASK_AUTOSCALER_URL to your deployment'
      : "check DASK_AUTOSCALER_URL and your network";
  const why = messageOf(cause) || (cause as NodeJS.ErrnoException).code;
  return new UnavailableError(`no answer from ${url} (${why}); ${cure}${missed ? `; ${missed}` : ""}`);
}
