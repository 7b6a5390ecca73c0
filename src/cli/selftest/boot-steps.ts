import type { LogLineView } from "../../api/logs.ts";
import { SECOND } from "../../policy/units.ts";
import type { BootStep } from "../../scaling/causes.ts";
import { messagesIn } from "./job.ts";

const ON_EC2 = {
  system: "the launch and the system",
  docker: "Docker's install",
  image: "the image's pull",
  dask: "Dask's start",
};
const LOCALLY = { ...ON_EC2, image: "the launch" };

export const secondsIn = (ms: number): number => Math.max(0, Math.round(ms / 100) / 10);

/** Where the time of one machine's boot went, from its own lines. */
export function bootStepsIn(lines: LogLineView[], launchedAt: string, isLocal: boolean): BootStep[] {
  const ends = messagesIn(lines, "boot").map(({ step, at }) => ({ step, at: at * SECOND }));
  return ends.map(({ step, at }, index) => ({
    name: (isLocal ? LOCALLY : ON_EC2)[step],
    seconds: secondsIn(at - (ends[index - 1]?.at ?? Date.parse(launchedAt))),
  }));
}
