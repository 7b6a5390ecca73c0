import {
  DeleteParameterCommand,
  GetParameterCommand,
  PutParameterCommand,
  SSMClient,
} from "@aws-sdk/client-ssm";
import * as z from "zod";
import { timeouts, unless } from "../src/aws/clients.ts";
import { SECOND } from "../src/policy/units.ts";
import type { Target } from "./osls.ts";

const FORMAT = 1;
const savedSchema = z.object({ format: z.literal(FORMAT), settings: z.record(z.string(), z.string()) });

/** Stage parameters, by name. */
export type Settings = z.infer<typeof savedSchema>["settings"];

/** Outside `secretPrefix`, whose parameters workers may read. */
const nameFor = ({ stack }: Target) => `/dask-autoscaler-setup/${stack}`;

/** Setup's settings are an SSM parameter, which is there before any stack is, and outlives one that fails. */
export function savedSettingsOf(target: Target) {
  const client = new SSMClient({ ...timeouts(30 * SECOND), ...target.access });
  const Name = nameFor(target);
  return {
    async read(): Promise<Settings | undefined> {
      const reply = await unless("ParameterNotFound", client.send(new GetParameterCommand({ Name })));
      if (!reply) return undefined;
      try {
        return savedSchema.parse(JSON.parse(reply.Parameter?.Value ?? "")).settings;
      } catch {
        throw new Error(
          `the SSM parameter ${Name} is damaged, or from a later version; use that version, or delete it, and setup saves the settings in force anew`,
        );
      }
    },
    async write(settings: Settings): Promise<void> {
      const Value = JSON.stringify({ format: FORMAT, settings });
      await client.send(
        new PutParameterCommand({
          Name,
          Value,
          Type: "String",
          Tier: "Intelligent-Tiering",
          Overwrite: true,
        }),
      );
    },
    async delete(): Promise<void> {
      await client.send(new DeleteParameterCommand({ Name }));
    },
  };
}

/** Options for osls. The stage's own section of serverless.yml wins, which a --param would override. */
export const asParams = (settings: Settings, target: Target): string[] =>
  Object.entries({ ...settings, savedSettings: nameFor(target) })
    .filter(([name]) => !(name in target.params.own))
    .flatMap(([name, value]) => ["--param", `${name}=${value}`]);
