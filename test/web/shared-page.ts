import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { httpClient } from "../support/api-client.ts";
import { eventually, pythons } from "../support/basics.ts";
import { launchChromium } from "../support/chromium.ts";
import { NO_SCHEDULER } from "../support/command.ts";

const BUILT = join(import.meta.dirname, "../../dist/cli/main.js");
const TOKEN = "0123456789abcdef".repeat(2);

/** Local mode in a process of its own, so that a test can freeze it. */
async function startService(folder, port = "0") {
  const limits = join(folder, "limits.json");
  writeFileSync(limits, JSON.stringify({ prices: { local: 0.4 } }));
  const flags = ["--port", port, "--data-dir", join(folder, "data"), "--limits", limits];
  const child = spawn(process.execPath, [BUILT, "local", ...flags], {
    env: { ...process.env, DASK_AUTOSCALER_TOKEN: TOKEN, DASK_AUTOSCALER_PYTHON: pythons.newest },
  });
  const exited = once(child, "exit");
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  await eventually(() => expect(output).toMatch(/#token=\w+\s/));
  const [link, url] = /(http\S+)\/#token=\w+/.exec(output);
  return {
    link,
    url,
    api: httpClient({ url, token: TOKEN }),
    signal: (name) => child.kill(name),
    stop() {
      child.kill("SIGCONT");
      child.kill();
      return exited;
    },
  };
}

/** One service and one browser for a file's tests. Each test gets a new cluster `a` and a tab on it. */
export function sharedPage() {
  const service = {};
  let browser: Browser;
  let folder: string;
  // Long enough to install Chromium.
  beforeAll(async () => {
    browser = await launchChromium();
    folder = mkdtempSync(join(tmpdir(), "dask-autoscaler-test-"));
    Object.assign(service, await startService(folder));
  }, 600_000);
  afterAll(async () => {
    await Promise.all([browser?.close(), service.stop?.()]);
    if (folder) rmSync(folder, { recursive: true, force: true });
  });

  const startAgain = async () =>
    Object.assign(service, await startService(folder, new URL(service.url).port));
  async function create(policy) {
    const whole = { scheduler: { address: NO_SCHEDULER }, scaling: { maximum: 8 }, ...policy };
    expect(await service.api.put("a", whole)).toMatchObject({ status: 201 });
  }
  async function remove() {
    await service.api.delete("a", "?force=true");
    await eventually(async () => expect((await service.api.get("a")).status).toBe(404));
  }

  /** A script error or a foreign request fails the test. */
  return async function open(policy = {}, { onList = false, ...options } = {}) {
    await create(policy);
    const context = await browser.newContext({ timezoneId: "Asia/Tokyo", ...options });
    const page = await context.newPage();
    page.setDefaultTimeout(120_000);
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => /Content.Security.Policy/.test(line.text()) && faults.push(line.text()));
    page.on("request", (request) => request.url().startsWith(service.url) || faults.push(request.url()));
    onTestFinished(async () => {
      service.signal("SIGCONT");
      await page.unrouteAll({ behavior: "ignoreErrors" });
      await context.close();
      await remove();
      expect(faults).toEqual([]);
    });
    await page.goto(service.link);
    const enter = () =>
      page.getByRole("link", { name: "a", exact: true }).and(page.locator("[href^='#/clusters']")).click();
    if (!onList) await enter();

    const shows = (locator, pattern) =>
      eventually(async () => expect(await locator.allInnerTexts().then(String)).toMatch(pattern));
    const card = (name) => page.getByRole("region", { name, exact: true });
    const field = (name) => page.getByRole("textbox", { name });
    const press = (name) => page.getByRole("button", { name, exact: true }).click();
    const storedPolicy = async () => (await service.api.get("a")).body.policy;
    return {
      service,
      startAgain,
      create,
      remove,
      page,
      enter,
      shows,
      card,
      field,
      press,
      form: card("Scaling"),
      choose: (name) => page.getByRole("radio", { name }).check(),
      choosePool: (name) => page.getByRole("combobox", { name: "Pool" }).selectOption(name),
      async fill(values) {
        for (const [name, value] of Object.entries(values)) await field(name).fill(value);
      },
      async saveAs(version, button = "Save") {
        await press(button);
        await shows(page.getByRole("status"), new RegExp(`^Saved as version ${version}$`));
      },
      policy: storedPolicy,
      scaling: async () => (await storedPolicy()).scaling,
      /** As when the user turns to another tab, or back. */
      setHidden: (value) =>
        page.evaluate((value) => {
          Object.defineProperty(document, "hidden", { value, configurable: true });
          document.dispatchEvent(new Event("visibilitychange"));
        }, value),
    };
  };
}
