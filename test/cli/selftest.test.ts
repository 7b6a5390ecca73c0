import { homedir } from "node:os";
import { describe, expect, test } from "vitest";
import { redactText } from "../../src/cli/selftest/redact.ts";
import { eventually } from "../support/basics.ts";
import { commandLine } from "../support/command.ts";
import { localMode } from "../support/local-mode.ts";

const NAME = /selftest-[0-9a-f]{6}/;
const codesIn = ({ findings }) => findings.map(({ code }) => code);

async function expectNothingLeft({ api, liveMachines }) {
  expect((await api.call("GET", "/v1/clusters")).body.clusters).toEqual([]);
  expect(await liveMachines()).toEqual([]);
}

const testClusterOf = ({ api }) =>
  eventually(async () => {
    const { clusters } = (await api.call("GET", "/v1/clusters")).body;
    expect(clusters).toHaveLength(1);
    return clusters[0];
  });

describe("in local mode", { tags: "long" }, () => {
  test("it passes, with each step's seconds, the boots' steps and the cents, and leaves nothing", async () => {
    const service = await localMode({ limits: { prices: { local: 3.6 } } });
    const running = commandLine(service).start(["selftest", "--json"]);
    const { id } = await testClusterOf(service);
    const resources = async () =>
      (await service.api.call("GET", `/v1/deployment/resources?clusterId=${id}`)).body;
    await eventually(async () =>
      expect(await resources()).toEqual({
        machines: [expect.any(String), expect.any(String)],
        launchData: false,
        state: true,
      }),
    );

    const { code, stdout } = await running.ended;
    const result = JSON.parse(stdout);
    expect({ code, findings: result.findings }, result.report).toEqual({ code: 0, findings: [] });
    const steps = Object.fromEntries(result.steps.map((step) => [step.name, step]));
    expect(Object.keys(steps)).toEqual([
      ...["checks", "create", "scheduler", "first result", "scale up"],
      ...["transfer", "drain", "logs", "delete", "nothing left"],
    ]);
    for (const { boot } of [steps.scheduler, steps["scale up"]]) {
      expect(boot.map(({ name }) => name)).toEqual(["the launch", "Dask's start"]);
      expect(boot[1].seconds).toBeGreaterThan(0);
    }
    // The busy task runs for this long after the cordon.
    expect(steps.drain.seconds).toBeGreaterThan(8);
    // A machine costs 0.1 cents a second, and there are one or two.
    expect(result.cents).toBeGreaterThan(0.1 * 2 * 8);
    expect(result.cents).toBeLessThan(0.1 * 2 * result.seconds);
    expect(result.proved).toEqual(["scaling from zero by demand"]);
    await expectNothingLeft(service);
  });

  test("a drain that cuts a task short fails it, here with autoscaling turned off", async () => {
    const service = await localMode({ limits: { autoscaling: false } });
    const running = commandLine(service).start(["selftest"]);
    await service.api.patch((await testClusterOf(service)).name, { scaling: { drainTimeout: "0s" } });

    const { code, stdout } = await running.ended;
    expect(code).toBe(1);
    expect(stdout).toMatch(/^failed +drain .* ran-twice\nok +clean up/m);
    expect(stdout).toMatch(/^problem: .* ran twice: .*busy-\d/m);
    expect(stdout).toMatch(/^Events:\n[\s\S]* drain-timed-out /m);
    expect(stdout).not.toContain(service.token);
    await expectNothingLeft(service);
  });

  test.each([
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ])("after %s, even twice, it deletes its cluster", async (signal, code) => {
    const service = await localMode();
    const running = commandLine(service).start(["selftest"]);
    await running.printed(NAME);
    await eventually(async () => expect(await service.liveMachines()).not.toEqual([]));
    running.stop(signal);
    await eventually(() => expect(running.output.stderr).toContain("Deleting"));
    expect(await running.stop(signal)).toMatchObject({ code, stdout: expect.stringMatching(/ok +clean up/) });
    await expectNothingLeft(service);
  });
});

test("limits that allow no second machine fail it in the service's own words, and nothing is created", async () => {
  const service = await localMode({ limits: { maxMachines: 1 } });
  const { code, stdout } = await commandLine(service).run("selftest --json");
  const result = JSON.parse(stdout);
  expect([code, codesIn(result), result.cents]).toEqual([1, ["refused"], 0]);
  expect(result.findings[0].summary).toContain("maxMachines");
  await expectNothingLeft(service);
});

test.each([
  ["arn:aws:sts::123456789012:assumed-role/Admin/ada@example.com is not", "arn:aws:sts::[hidden] is not"],
  ["on arn:aws:s3:::acme-data/key", "on arn:aws:s3::[hidden]"],
  ["123456789012.dkr.ecr.us-east-1.amazonaws.com/dask:1", "[account].dkr.ecr.us-east-1.amazonaws.com/dask:1"],
  ["account 1234-5678-9012, team_123456789012_x", "account [account], team_[account]_x"],
  ["cp s3://acme-data/x", "cp s3://[bucket]/x"],
  [
    "GET https://acme.data.s3.eu-west-1.amazonaws.com/k?X-Amz-Credential=a%2Fb&X-Amz-Signature=0f failed",
    "GET https://[bucket].s3.eu-west-1.amazonaws.com/k?[hidden] failed",
  ],
  ["https://s3.amazonaws.com/acme-data/k", "https://s3.amazonaws.com/[bucket]/k"],
  ["BUCKET='acme' in the bucket acme-data", "BUCKET='[bucket]' in the bucket [bucket]"],
  ["https://a1b2c3.execute-api.eu-west-1.amazonaws.com", "https://[api].execute-api.eu-west-1.amazonaws.com"],
  ["Encoded authorization failure message: a-b_c", "Encoded authorization failure message: [hidden]"],
  ["key AKIAIOSFODNN7EXAMPLE, password=hunter2", "key [hidden], password=[hidden]"],
  ["it said own-token-value", "it said [hidden]"],
  [`${homedir()}/.dask-autoscaler`, "~/.dask-autoscaler"],
])("a report hides what is private in %s", (text, redacted) => {
  expect(redactText(text, { DASK_AUTOSCALER_TOKEN: "own-token-value" })).toBe(redacted);
});

test("a report keeps ids, times and images", () => {
  const text =
    "i-0123456789012abcd m123456789012 at 1767225600.123 on ghcr.io/dask/dask:latest, the bucket is full";
  expect(redactText(text, {})).toBe(text);
});
