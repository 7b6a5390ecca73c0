import { defineConfig } from "vitest/config";
import tests from "../../vitest.config.ts";

/** A benchmark, which is here because the emulated deployment needs the test runner. */
export default defineConfig({
  test: { ...tests.test, include: ["test/first-result/main.ts"], disableConsoleIntercept: true },
});
