import { expect, test } from "vitest";
import { FUNCTION_ROUTE } from "../../../src/api/checks.ts";
import { SECOND } from "../../../src/policy/units.ts";
import { rehearsal } from "../rehearsal.ts";

const API_TIMEOUT_MS = 28 * SECOND;

test("the function reaches AWS over IPv6, and the deployment's checks tell in time when it cannot", async () => {
  const { api, reached, cutFunctionRoute } = await rehearsal();
  async function checkRoute() {
    const startedAt = Date.now();
    const { checks } = (await api.call("POST", "/v1/deployment/checks")).body;
    const check = checks.find(({ id }) => id === FUNCTION_ROUTE);
    const tookMs = Date.now() - startedAt;
    console.log(`${tookMs} ms: ${check.detail}`);
    expect(tookMs).toBeLessThan(API_TIMEOUT_MS);
    return check;
  }
  const lost = (services: string) => ({
    result: "failed",
    detail: expect.stringContaining(`cannot reach ${services}:`),
    cure: expect.stringContaining("npm run setup -- --network nat"),
  });

  let mend = cutFunctionRoute();
  expect(await checkRoute()).toMatchObject(lost("EventBridge Scheduler, STS"));
  mend();
  expect(await checkRoute()).toMatchObject({ result: "ok" });
  expect(Object.fromEntries(reached)).toEqual({
    "dynamodb.us-east-1.amazonaws.com": "IPv4",
    "ec2.us-east-1.api.aws": "IPv6",
    "scheduler.us-east-1.api.aws": "IPv6",
    "ssm.us-east-1.api.aws": "IPv6",
    "sts.us-east-1.api.aws": "IPv6",
  });

  // Now it has open connections to lose.
  mend = cutFunctionRoute();
  const mendDynamoDb = cutFunctionRoute("dynamodb");
  expect(await checkRoute()).toMatchObject(lost("DynamoDB, EventBridge Scheduler, STS"));
  mend();
  mendDynamoDb();
});
