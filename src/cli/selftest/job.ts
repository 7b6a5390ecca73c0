import { readFileSync } from "node:fs";
import * as z from "zod";
import type { LogLineView } from "../../api/logs.ts";
import type { Policy } from "../../policy/schema.ts";
import { shippedFile } from "../../shared/system.ts";

const PREFIX = "dask-autoscaler: selftest: ";

/** What the job, and the bootstrap lines below, print. */
const messageSchema = z.discriminatedUnion("kind", [
  /** The end of a step of the boot, in epoch seconds. */
  z.object({ kind: z.literal("boot"), step: z.enum(["system", "docker", "image", "dask"]), at: z.number() }),
  z.object({ kind: z.literal("first-result") }),
  z.object({ kind: z.literal("transferred"), bytes: z.number(), intact: z.boolean() }),
  z.object({ kind: z.literal("busy") }),
  z.object({ kind: z.literal("printed") }),
  z.object({
    kind: z.literal("drained"),
    tasks: z.number(),
    moved: z.number(),
    repeated: z.array(z.string()),
  }),
  z.object({ kind: z.literal("failed"), error: z.string() }),
]);
type Message = z.infer<typeof messageSchema>;
export type MessageKind = Message["kind"];
export type MessageOf<Kind> = Extract<Message, { kind: Kind }>;

function parseMessage({ text }: LogLineView): Message | undefined {
  try {
    return text.includes(PREFIX) ? messageSchema.parse(JSON.parse(text.split(PREFIX)[1] ?? "")) : undefined;
  } catch {
    // A traceback can quote the prefix.
    return undefined;
  }
}

export const messagesIn = <Kind extends MessageKind>(lines: LogLineView[], kind: Kind): MessageOf<Kind>[] =>
  lines.map(parseMessage).filter((message): message is MessageOf<Kind> => message?.kind === kind);

const BOOTSTRAP = [
  `report() { printf '${PREFIX}{"kind": "boot", "step": "%s", "at": %s}\\n' "$1" "$(date +%s.%N)"; }`,
  "report system",
  "{ until [ -e /run/docker.pid ]; do sleep 0.5; done; report docker; } &",
];

/** The fields that make a cluster run the job. */
export const jobFields = (): Pick<Policy, "worker" | "machine"> => ({
  worker: {
    // The scheduler's own worker has none, which is how the job tells the two apart.
    resources: { selftest: 1 },
    env: {
      SELFTEST_JOB: readFileSync(shippedFile("infra/machine/selftest.py"), "utf8"),
      // Dask logs a preload's whole text, so this one is short.
      DASK_DISTRIBUTED__SCHEDULER__PRELOAD: 'import os; exec(os.environ["SELFTEST_JOB"])',
    },
  },
  machine: { bootstrap: BOOTSTRAP },
});
