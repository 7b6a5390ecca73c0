import { type Command, InvalidArgumentError, Option } from "commander";
import { DEFAULT_PORT } from "../client/endpoint.ts";
import { messageOf } from "../policy/problems.ts";
import { readInstant, startsWithDate } from "../policy/scaling.ts";
import { parseClusterName } from "../policy/schema.ts";
import { MINUTE, parseDuration, spellDuration } from "../policy/units.ts";

/** Turns a reader's complaint into a usage error. */
export const reader =
  <Value>(read: (text: string) => Value) =>
  (text: string): Value => {
    try {
      return read(text);
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error));
    }
  };

export const wholeNumber = (least: number, most: number) =>
  reader((text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new Error(`Use a whole number from ${least} to ${most}.`);
  });

export const clusterName = reader(parseClusterName);

/** A subcommand whose first argument is a cluster's name. */
export const clusterCommand = (program: Command, name: string): Command =>
  program.command(name).argument("<name>", "the cluster", clusterName);

/** The same, for one that also answers for a cluster that has ended. */
export const historyCommand = (program: Command, name: string): Command =>
  clusterCommand(program, name).option("--id <id>", 'an earlier cluster of that name, from "list --all"');

/** A time without a zone is this host's, as are the times that the command prints. */
const sinceTime = reader((text) => {
  try {
    if (!startsWithDate(text)) return spellDuration(parseDuration(text));
    const time = text
      .trim()
      .replace(/^[\d-]+$/, "$&T00:00")
      .replace(" ", "T");
    if (/(Z|[+-]\d\d:\d\d)$/.test(time)) return readInstant(time);
    return new Date(readInstant(`${time}Z`).slice(0, -1)).toISOString();
  } catch {
    throw new Error(
      'Give a duration such as 10m, or a time such as "2027-01-31 18:00" or 2027-01-31T18:00Z.',
    );
  }
});

export const sinceOption = (note = ""): Option =>
  new Option(
    "--since <time>",
    `start this long ago, such as 10m, or at a time, such as "2027-01-31 18:00" ${note}`.trim(),
  ).argParser(sinceTime);

export const portOption = (port = DEFAULT_PORT): Option =>
  new Option("--port <port>", "the port on loopback; 0 takes any free one")
    .argParser(wholeNumber(0, 65535))
    .default(port);

export interface WaitOptions {
  wait?: boolean;
  /** In milliseconds. */
  timeout: number;
}

export const timeoutOption = (description: string): Option =>
  new Option("--timeout <duration>", description)
    .argParser(reader(parseDuration))
    .default(15 * MINUTE, "15m");

export const withWaiting = (command: Command, until: string): Command =>
  command
    .option("--wait", `show progress until ${until}`)
    .addOption(timeoutOption("give up waiting after this long; implies --wait").implies({ wait: true }));

export interface ChangeOptions extends WaitOptions {
  dryRun?: boolean;
}

export const withChangeOptions = (command: Command): Command =>
  withWaiting(
    command.addOption(
      new Option("--dry-run", "show the change and its rounding, but make none").conflicts(["wait"]),
    ),
    "the cluster has reached its target",
  );
