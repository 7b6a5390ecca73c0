import { defineConfig } from "vitest/config";
import { TESTS } from "./scripts/environments.ts";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    tags: [{ name: "long", description: "Takes over about 20 s, or repeats a test on the oldest Dask." }],
    ...{ quick: { tagsFilter: ["!long"] }, long: { tagsFilter: ["long"] }, full: {} }[TESTS],
    globalSetup: "test/support/global-setup.ts",
    setupFiles: "test/support/fresh-file.ts",
    isolate: false,
    // The simulations make much short-lived garbage.
    execArgv: ["--max-semi-space-size=64"],
    // Tests wait for conditions, never for a set time, so these only bound a failure.
    testTimeout: 240_000,
    hookTimeout: 120_000,
    // Most of the time goes to waiting on real processes.
    maxWorkers: 3,
    env: {
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_ACCESS_KEY_ID: "testing",
      AWS_SECRET_ACCESS_KEY: "testing",
      AWS_REGION: "us-east-1",
      AWS_ENDPOINT_URL: "http://127.0.0.1:9",
      DASK_AUTOSCALER__IMAGE_REGISTRY: "http://127.0.0.1:9",
      AWS_CONFIG_FILE: "/dev/null",
      AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
      AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
    },
  },
});
