import type { APIGatewayProxyEventV2WithIAMAuthorizer as GatewayEvent } from "aws-lambda";
import { Hono } from "hono";
import { handle } from "hono/aws-lambda";
import { createApi } from "../src/api/app.ts";
import { HttpError, problemResponse } from "../src/api/problem.ts";
import { admit } from "../src/aws/admission.ts";
import { machinesIn } from "../src/aws/ec2/deployment-machines.ts";
import { readCloudWatchLogs, rememberLogs } from "../src/aws/logs/cloudwatch.ts";
import { bucketObjects } from "../src/aws/objects.ts";
import { checkDeployment } from "../src/aws/preflight/checks.ts";
import { priceRefresher, typePricer } from "../src/aws/pricing/refresh.ts";
import { reconcileInvoker } from "../src/aws/runs.ts";
import { wire } from "../src/aws/wiring.ts";
import { messageOf } from "../src/policy/problems.ts";
import { SECOND } from "../src/policy/units.ts";
import { accountRegionOf } from "../src/reconcile/account-regions.ts";

/** The sweep fetches what takes longer. */
const PRICES_WITHIN_MS = 4 * SECOND;

const { settings, services, notes, sessionsOf } = wire("policy");
const wired = { ...services, notes, settings };
const newSessions = () => sessionsOf({ helper: "policy" });
const refreshPrices = priceRefresher(wired);
const pricerOf = typePricer(wired, PRICES_WITHIN_MS);
const { startRun } = reconcileInvoker(settings, services.log);

const api = createApi({
  ...services,
  actorOf: ({ env }) => (env.event as GatewayEvent).requestContext.authorizer.iam.userArn,
  hardwareFor(policy, context) {
    const sessions = newSessions();
    return admit(policy, sessions, notes, settings, context, pricerOf(sessions, accountRegionOf(policy)));
  },
  objects: bucketObjects(settings.bucket, services.clock),
  defaultImage: settings.image,
  refreshPrices: (cluster) => refreshPrices([cluster], newSessions(), PRICES_WITHIN_MS),
  // Every change starts a run, and so does the repeat of one that failed half-way.
  async startRun(cluster) {
    const remembering = rememberLogs(wired, cluster).catch((error) =>
      services.log.warn(`where its logs are could not be noted: ${messageOf(error)}`, {
        cluster: cluster.name,
      }),
    );
    await Promise.all([startRun(cluster), remembering]);
  },
  readLogs: (query) => readCloudWatchLogs(wired, newSessions(), query),
  surveyMachines: () => machinesIn({}, true, newSessions(), settings).survey(),
  checkDeployment: (cluster) => checkDeployment(wired, newSessions(), cluster),
});

const front = new Hono<{ Bindings: { event: GatewayEvent } }>().all("*", ({ req, env }) => {
  // IAM judged the path as it was sent. Resolving a ".." would lead out of a caller's name prefix.
  if (new URL(req.url).pathname === env.event.rawPath) return api.fetch(req.raw, env);
  return problemResponse(new HttpError(400, "the path is not in its plain form; leave out dots and escapes"));
});

export const handler = handle(front);
