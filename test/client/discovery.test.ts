import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { Api, take } from "../../src/client/api.ts";
import { discover } from "../../src/client/discovery.ts";
import { transportTo } from "../../src/client/transport.ts";
import { fakeServer } from "../support/aws/gateway.ts";
import { tempFolder } from "../support/basics.ts";
import { commandLine } from "../support/command.ts";
import { localMode } from "../support/local-mode.ts";

const CLOSED_PORT = 2;
const URL_OF_PROD = "https://prod.invalid";

afterEach(() => vi.unstubAllEnvs());

/** CloudFormation, with a stack for each of these stages. Gives the requests that it has had. */
async function deployed(urls) {
  const { url, requests } = await fakeServer(({ body }) => {
    const stack = new URLSearchParams(body).get("StackName");
    const found = urls[stack.replace("dask-autoscaler-", "")];
    if (found === undefined) {
      const error = `<Code>ValidationError</Code><Message>Stack with id ${stack} does not exist</Message>`;
      return new Response(`<ErrorResponse><Error>${error}</Error></ErrorResponse>`, { status: 400 });
    }
    const output =
      found && `<member><OutputKey>DaskAutoscalerUrl</OutputKey><OutputValue>${found}</OutputValue></member>`;
    return new Response(
      `<R><DescribeStacksResult><Stacks><member><Outputs>${output}</Outputs></member></Stacks></DescribeStacksResult></R>`,
    );
  });
  vi.stubEnv("AWS_ENDPOINT_URL", url);
  return requests;
}

test("a local service is found first, unless a stage is named", async () => {
  const requests = await deployed({ prod: URL_OF_PROD, test: "https://test.invalid" });
  const port = Number(new URL((await fakeServer(() => new Response())).url).port);
  expect(await discover(port)).toEqual({});
  expect(requests).toEqual([]);
  expect(await discover(CLOSED_PORT)).toEqual({
    found: { url: URL_OF_PROD, stack: "dask-autoscaler-prod", region: "us-east-1" },
  });
  vi.stubEnv("DASK_AUTOSCALER_STAGE", "test");
  expect((await discover(port)).found.url).toBe("https://test.invalid");
  vi.stubEnv("DASK_AUTOSCALER_STAGE", "tset");
  await expect(discover(port)).rejects.toThrow(/^DASK_AUTOSCALER_STAGE: .*dask-autoscaler-tset/);
});

test.each(["TOKEN", "AUTH", "DATA_DIR"])(
  "with DASK_AUTOSCALER_%s, a stopped local mode is still meant",
  async (name) => {
    await deployed({ prod: URL_OF_PROD });
    const folder = tempFolder();
    writeFileSync(join(folder, "token"), "secret");
    vi.stubEnv(`DASK_AUTOSCALER_${name}`, name === "DATA_DIR" ? folder : "token");
    expect(await discover(CLOSED_PORT)).toEqual({});
  },
);

test("with no region nothing is asked, and the error names both ways", async () => {
  const requests = await deployed({ prod: URL_OF_PROD });
  vi.stubEnv("AWS_REGION", undefined);
  const { missed } = await discover(CLOSED_PORT);
  expect(requests).toEqual([]);
  const api = new Api(transportTo({ url: `http://127.0.0.1:${CLOSED_PORT}`, auth: "token", missed }, "test"));
  await expect(take(api.clusters())).rejects.toThrow(/dask-autoscaler local.*AWS_REGION and AWS credentials/);
});

test("a profile's region is used", async () => {
  await deployed({ prod: URL_OF_PROD });
  const config = join(tempFolder(), "config");
  writeFileSync(config, "[default]\nregion = eu-west-3\n");
  vi.stubEnv("AWS_REGION", undefined);
  vi.stubEnv("AWS_CONFIG_FILE", config);
  expect((await discover(CLOSED_PORT)).found.region).toBe("eu-west-3");
});

test.each([
  [{}, /not found in us-east-1 \(Stack .* does not exist\).*npm run setup/],
  [{ prod: "" }, /first deploy has not finished/],
])("a deployment that is not there is explained: %j", async (urls, why) => {
  await deployed(urls);
  expect((await discover(CLOSED_PORT)).missed).toMatch(why);
});

test("the command uses the deployment that it finds and says so, but a URL wins", {
  tags: "long",
}, async () => {
  const service = await localMode();
  const requests = await deployed({ prod: service.url });
  const cli = commandLine(service, { env: { DASK_AUTOSCALER_URL: "", DASK_AUTOSCALER_STAGE: "prod" } });
  const [found, named, offline] = await Promise.all([
    cli.run("list"),
    cli.run(`list --url ${service.url}`),
    cli.run("schema"),
  ]);
  expect([found.code, named.code, offline.code]).toEqual([0, 0, 0]);
  expect(found.stderr).toContain("Using dask-autoscaler-prod in us-east-1.");
  expect(requests).toHaveLength(1);
});
