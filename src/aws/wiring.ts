import { Logger } from "@aws-lambda-powertools/logger";
import { Metrics, MetricUnit } from "@aws-lambda-powertools/metrics";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { SchedulerClient } from "@aws-sdk/client-scheduler";
import { STSClient } from "@aws-sdk/client-sts";
import type { Services } from "../reconcile/services.ts";
import { randomId, systemClock } from "../shared/system.ts";
import { overIpv6, timeouts } from "./clients.ts";
import { launchRoleSession, type SessionUser } from "./ec2/launch-role.ts";
import { eventBridgeSchedules } from "./schedules.ts";
import { readSettings } from "./settings.ts";
import { deploymentNotes } from "./store/notes.ts";
import { dynamoStore } from "./store/store.ts";

/** What every function uses, under its own role. */
export function wire(serviceName: string) {
  const settings = readSettings();
  // The other functions are outside the VPC, where Lambda has no IPv6.
  const ipv6 = serviceName === "reconcile" && Boolean(settings.dualStack) && !settings.hasCustomEndpoint;
  const connection = ipv6 ? overIpv6 : timeouts;
  // A gateway endpoint leads to it, over IPv4.
  const dynamo = new DynamoDBClient(timeouts());
  const scheduler = new SchedulerClient(connection());
  const logger = new Logger({ serviceName });
  // No dimension for the cluster: each would be billed as a metric of its own.
  const metrics = new Metrics({
    namespace: "DaskAutoscaler",
    serviceName,
    defaultDimensions: { deployment: settings.deployment },
  });
  const measure = (figures: Record<string, number>) => {
    for (const [name, amount] of Object.entries(figures)) metrics.addMetric(name, MetricUnit.Count, amount);
    metrics.publishStoredMetrics();
  };
  const services: Services = {
    store: dynamoStore(dynamo, settings.table),
    schedules: eventBridgeSchedules(scheduler, settings),
    clock: systemClock,
    log: {
      info: (message, details = {}) => logger.info(message, details),
      warn: (message, details = {}) => logger.warn(message, details),
    },
    limits: settings,
    newId: randomId,
    count: (metric) => measure({ [metric]: 1 }),
  };
  const sts = new STSClient(connection());
  const sessionsOf = (user: SessionUser) => launchRoleSession(sts, settings.launchRoleArn, user, ipv6);
  const notes = deploymentNotes(dynamo, settings.table);
  return { settings, services, notes, measure, scheduler, sessionsOf };
}
