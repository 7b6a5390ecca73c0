import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, openSync, readdirSync, rmSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { environment, trimProcesses } from "../../scripts/environments.ts";
import { readIfPresent } from "../../src/shared/files.ts";
import { packaged, ROOT } from "../support/aws/package.ts";
import { type Boot, STEPS } from "./guest.ts";
import { guestImage, UNSHARE } from "./image.ts";
import { servePackageHosts } from "./package-hosts.ts";

const RESULTS = join(ROOT, "dist/rehearsal");
/** Each program, and Debian's package of it. */
const NEEDS = {
  "qemu-system-x86_64": "qemu-system-x86",
  debootstrap: "debootstrap",
  mke2fs: "e2fsprogs",
  ip: "iproute2",
  unshare: "util-linux",
  openssl: "openssl",
};

function refuse(message: string): never {
  console.error(`rehearse: ${message}`);
  process.exit(2);
}

function checkHost(): void {
  if (process.platform !== "linux" || process.arch !== "x64") refuse("it needs Linux on x86-64");
  if (process.getuid?.() !== 0) refuse("it needs root, for its namespaces and debootstrap; run it with sudo");
  const missing = Object.entries(NEEDS).filter(
    ([name]) => spawnSync("sh", ["-c", `command -v ${name}`]).status,
  );
  if (missing.length > 0)
    refuse(`programs are missing; run: apt-get install ${missing.map(([, from]) => from).join(" ")}`);
}

/** The longest first, so that no core is idle at the end. The others take long, and run when named. */
const ORDER = ["1", "5", "2", "4", "3", "0"];

/** The showings that the arguments name by number, or else those. */
function chosenShowings(): string[] {
  const all = readdirSync(join(import.meta.dirname, "showings")).map((file) => file.replace(/\.ts$/, ""));
  const numbers = process.argv.length > 2 ? new Set(process.argv.slice(2)) : ORDER;
  return [...numbers].map((number) => {
    const name = all.find((each) => each.startsWith(`${number}-`));
    return name ?? refuse(`there is no showing ${number}; give the numbers of any of ${all.join(", ")}`);
  });
}

/** Runs one showing in namespaces of its own, which hold its network and end its guests. */
async function show(name: string, env: NodeJS.ProcessEnv) {
  const folder = join(RESULTS, name);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const output = openSync(join(folder, "showing.log"), "w");
  const vitest = [
    "node_modules/vitest/vitest.mjs",
    "run",
    "--config",
    "test/rehearsal/vitest.config.ts",
    name,
  ];
  const startedAt = Date.now();
  console.log(`${name} has started.`);
  const child = spawn("unshare", ["--net", ...UNSHARE, process.execPath, ...vitest], {
    cwd: ROOT,
    env: { ...env, REHEARSAL_FOLDER: folder, NO_COLOR: "1" },
    stdio: ["ignore", output, output],
  });
  process.on("exit", () => child.kill("SIGKILL"));
  const [code] = await once(child, "close");
  console.log(code === 0 ? `${name} has passed.` : `${name} has failed; see ${folder}.`);
  const boots: Boot[] = JSON.parse(readIfPresent(join(folder, "boots.json")) ?? "[]");
  return { name, passed: code === 0, seconds: Math.round((Date.now() - startedAt) / 1000), boots };
}

checkHost();
const waiting = chosenShowings();
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));
const tools = await environment("tools");
const image = guestImage(tools);
// No showing may pick up the real AWS settings of whoever runs it.
for (const name of Object.keys(process.env))
  if (/^(AWS|DASK_AUTOSCALER)_/.test(name)) delete process.env[name];
trimProcesses();
const startedAt = Date.now();
await packaged();

const env = {
  ...process.env,
  REHEARSAL_IMAGE: image,
  REHEARSAL_TOOLS: tools,
  REHEARSAL_PYTHON: await environment("newest"),
  REHEARSAL_PROXY: await servePackageHosts(),
};
const results: Awaited<ReturnType<typeof show>>[] = [];
// A showing keeps about one core busy, except while it waits for a time limit.
const lanes = Array.from({ length: availableParallelism() + 1 }, async () => {
  for (let name = waiting.shift(); name; name = waiting.shift()) results.push(await show(name, env));
});
await Promise.all(lanes);

results.sort((a, b) => a.name.localeCompare(b.name));
console.log("\nSeconds for each step of each guest's boot:");
console.table(
  results.flatMap(({ name, boots }) =>
    boots.map(({ id, seconds, poweredOff }) => ({ showing: name, guest: id, ...seconds, poweredOff })),
  ),
  ["showing", "guest", ...Object.keys(STEPS), "poweredOff"],
);
console.table(Object.fromEntries(results.map(({ name, passed, seconds }) => [name, { passed, seconds }])));
console.log(`It took ${((Date.now() - startedAt) / 60_000).toFixed(1)} minutes. The logs are in ${RESULTS}.`);
process.exitCode = results.every(({ passed }) => passed) ? 0 : 1;
