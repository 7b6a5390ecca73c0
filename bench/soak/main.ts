import { randomInt } from "node:crypto";
import { existsSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { unlessGone } from "../../src/client/errors.ts";
import { Host } from "../../src/local/machines/host.ts";
import { startDynalite } from "../../src/local/table.ts";
import { messageOf } from "../../src/policy/problems.ts";
import { MINUTE, SECOND } from "../../src/policy/units.ts";
import { hostProcesses } from "../../src/shared/processes.ts";
import { systemClock } from "../../src/shared/system.ts";
import { enterEnvironment } from "../real/environment.ts";
import { positive } from "../real/flags.ts";
import {
  changePolicies,
  fixed,
  killServers,
  NAME,
  type Soak,
  setPolicy,
  statusOf,
  until,
  work,
} from "./actors.ts";
import { Census } from "./census.ts";
import { competingServers, SERVERS } from "./servers.ts";

const COUNT_EVERY_MS = 200;
const MOST_FAILURES_TOLD = 20;

function whole(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number.");
}

const { minutes, seed = randomInt(1_000_000) } = new Command("npm run bench:soak --")
  .description(
    "Runs real Dask work under changing policies, while two competing local modes are killed at random.",
  )
  .option("--minutes <number>", "how long work, changes and kills go on", positive, 15)
  .option("--seed <number>", "repeats a soak's choices, though not its timing (default: random)", whole)
  .parse()
  .opts<{ minutes: number; seed?: number }>();

const { python, platform } = await enterEnvironment(true);
const dataDir = realpathSync(mkdtempSync(join(tmpdir(), "dask-autoscaler-soak-")));
const table = await startDynalite();
const failures: string[] = [];
const servers = competingServers(dataDir, table.endpoint, python, failures);
const census = new Census(dataDir);
const [timeUp, abandon] = [new AbortController(), new AbortController()];
// Machines outlive this process unless it stops them.
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"])
  process.on(name, () => abandon.abort(new Error("interrupted")));
const soak: Soak = {
  ...{ seed, dataDir, python, servers, census, failures },
  closing: AbortSignal.any([timeUp.signal, abandon.signal]),
  abandoned: abandon.signal,
  tell: (message) => console.error(`${new Date().toTimeString().slice(0, 8)}  ${message}`),
};

const count = async () => census.count(await hostProcesses(), Date.now());

async function keepCounting(): Promise<void> {
  for (; !abandon.signal.aborted; await systemClock.sleep(COUNT_EVERY_MS)) await count();
}

/** The processes still serve here, so it is the delete that has to leave nothing, not their stopping. */
async function deleteCluster(): Promise<void> {
  await servers.api.delete(NAME);
  await until(soak, "the delete", 3 * MINUTE, async () => !(await servers.api.get(NAME).catch(unlessGone)));
  await count();
  for (const group of census.groups) failures.push(`process group ${group} is left after the delete`);
  const host = new Host(dataDir);
  for (const { id } of await host.list())
    if (existsSync(host.scratchOf(id))) failures.push(`the scratch folder of ${id} is left after the delete`);
}

async function play(): Promise<string[]> {
  SERVERS.forEach(servers.start);
  await setPolicy(soak, fixed(1));
  const address = await until(
    soak,
    "a scheduler",
    3 * MINUTE,
    async () => (await statusOf(soak)).scheduler.address,
  );
  setTimeout(() => timeUp.abort(), minutes * MINUTE).unref();
  const [{ rounds, tasks }, changes, resumptionsMs] = await Promise.all([
    work(soak, address),
    changePolicies(soak),
    killServers(soak),
  ]);
  // A delete takes the machines' logs with it.
  if (failures.length + census.breaches.length === 0) await deleteCluster();
  if (resumptionsMs.length === 0) failures.push("no process was killed; give more --minutes");
  return [
    `${rounds} rounds of work, ${tasks} tasks, ${changes} changes of policy`,
    `${census.launched} machines launched, ${census.most} at most at once`,
    `${resumptionsMs.length} kills; scaling resumed within ${(Math.max(0, ...resumptionsMs) / SECOND).toFixed(1)} s at worst`,
  ];
}

soak.tell(`seed ${seed}, in ${dataDir}`);
const counting = keepCounting();
const figures = await play().catch((error) => void failures.push(messageOf(abandon.signal.reason ?? error)));
abandon.abort();
await counting;
await Promise.all(SERVERS.map((nth) => servers.end(nth, "SIGKILL")));
const host = new Host(dataDir);
await host.stop(await host.list());
await table.stop();

failures.push(...census.breaches);
console.log([`Seed ${seed}, ${minutes} minutes, ${platform}`, ...(figures ?? [])].join("\n"));
if (failures.length === 0) {
  console.log("PASSED: right results, no task ran twice, no machine over the maximum, and none left");
  rmSync(dataDir, { recursive: true });
} else {
  for (const failure of failures.slice(0, MOST_FAILURES_TOLD)) console.log(`FAILED: ${failure}`);
  console.log(`${failures.length} in all. The logs are in ${dataDir}`);
}
// Actors that were abandoned may still be waiting for the API.
process.exit(failures.length === 0 ? 0 : 1);
