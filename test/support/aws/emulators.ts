import { createServer, request as forward } from "node:http";
import { buffer } from "node:stream/consumers";
import { emulatorClient, ensureTable, startDynalite } from "../../../src/local/table.ts";
import { closeServer, listenOnLoopback } from "../../../src/shared/loopback.ts";
import { borrowMoto } from "./moto.ts";

export const ACCOUNT = "123456789012";
export const BUCKET = "environments";
export const TABLE = "clusters";

function describeCall({ headers, method, url }, body) {
  const [, accessKeyId, region, service] = /Credential=([^/]+)\/\d+\/([^/]+)\/([^/]+)\//.exec(
    headers.authorization ?? decodeURIComponent(url),
  );
  if (service === "s3") return { service, region, action: method, accessKeyId, params: { url, headers } };
  const isForm = headers["content-type"]?.includes("x-www-form-urlencoded");
  const params = isForm
    ? Object.fromEntries(new URLSearchParams(String(body)))
    : JSON.parse(String(body) || "{}");
  const route = url.includes("/account-settings") ? "GetAccountSettings" : `${method} ${url}`;
  const action = params.Action ?? headers["x-amz-target"]?.split(".").at(-1) ?? route;
  return { service, region, action, accessKeyId, params };
}

export const valuesOf = (params, pattern) =>
  Object.keys(params).flatMap((name) => (pattern.test(name) ? [params[name]] : []));

export const ec2Error = (code, message, status = 400) => ({
  status,
  body: `<Response><Errors><Error><Code>${code}</Code><Message>${message}</Message></Error></Errors></Response>`,
});

/** What moto lacks: it would launch a dry run's fleet, and knows no account's plan or Lambda quota. */
function standIn({ service, action, params }) {
  if (action === "CreateFleet" && params.DryRun) return ec2Error("DryRunOperation", "It would succeed.", 412);
  if (service === "freetier") return { status: 200, body: '{"accountPlanType":"PAID"}' };
  if (action === "GetAccountSettings")
    return { status: 200, body: '{"AccountLimit":{"ConcurrentExecutions":1000}}' };
}

// A search of instance types keeps moto busy for a second, and a retry must not start another.
globalThis.typeSearches ??= new Map();

function searchOnce({ action, params, region }, send) {
  if (action !== "DescribeInstanceTypes" || !params["Filter.1.Name"]) return undefined;
  const key = JSON.stringify([region, params]);
  const reply = async (response) => ({ status: response.status, body: await response.text() });
  if (!typeSearches.has(key)) typeSearches.set(key, send().then(reply));
  return typeSearches.get(key);
}

/**
 * One loopback endpoint for all of AWS: dynalite for the table and moto for the rest. It records every call.
 * A test may set `intercept(call)` to give a reply of its own, as `{ status, body }`, or to hang up, as `{ lost }`.
 */
export async function startEmulators() {
  const [moto, dynamo] = await Promise.all([borrowMoto(), startDynalite()]);
  await ensureTable(emulatorClient(dynamo.endpoint), TABLE);
  const forwarded = [];
  let stopped = false;
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    const call = describeCall(request, body);
    emulators.calls.push(call);
    const { method, headers } = request;
    const own =
      (await emulators.intercept?.(call)) ||
      standIn(call) ||
      (await searchOnce(call, () => fetch(moto.endpoint, { method, headers, body })));
    if (own) {
      call.reply = own.body;
      return void (own.lost ? response.destroy() : response.writeHead(own.status).end(own.body));
    }
    if (stopped) return;
    const target = call.service === "dynamodb" ? dynamo.endpoint : moto.endpoint;
    const onward = forward(target + request.url, { method, headers }, async (reply) => {
      const answer = await buffer(reply).catch(() => Buffer.alloc(0));
      if (call.service !== "dynamodb") call.reply = String(answer);
      response.writeHead(reply.statusCode, reply.headers).end(answer);
    })
      .on("error", () => response.destroy())
      .end(body);
    forwarded.push(new Promise((resolve) => onward.on("close", resolve)));
  });
  const emulators = {
    endpoint: await listenOnLoopback(server, 0),
    /** For a test's own calls, which are neither recorded nor intercepted. */
    direct: { moto: moto.endpoint, dynamo: dynamo.endpoint },
    calls: [],
    intercept: undefined,
    async stop() {
      if (stopped) return;
      stopped = true;
      // A late call must not reach moto's next borrower.
      await Promise.all([closeServer(server), ...forwarded]);
      await Promise.all([moto.giveBack(), dynamo.stop()]);
    },
  };
  return emulators;
}
