import { Command, InvalidArgumentError, Option } from "commander";
import { NETWORKS, type Network } from "./network-stack.ts";

export interface Options {
  plan?: boolean;
  json?: boolean;
  yes?: boolean;
  region?: string;
  stage?: string;
  /** `false` takes the bucket away. */
  bucket?: string | false;
  network?: Network;
}

const matching = (pattern: RegExp, cure: string) => (text: string) => {
  if (!pattern.test(text)) throw new InvalidArgumentError(cure);
  return text;
};

export function parseOptions(args: string[]): Options {
  const command = new Command("npm run setup --")
    .description("Checks an AWS account, deploys or upgrades dask-autoscaler in it, and tests the result")
    .option("--plan", "show what would be made and its idle cost, and stop")
    .option("--json", "with --plan: print a new deployment's plan as JSON, and call nothing")
    .option("--yes", "do not ask")
    .option(
      "--region <region>",
      "default: AWS_REGION, else the profile's, else us-east-1",
      matching(/^[a-z]{2,4}(-[a-z]+)+-\d+$/, "Write it like eu-west-1."),
    )
    .option(
      "--stage <stage>",
      "a name for one of several deployments (default: prod)",
      matching(
        /^(?!network$)[A-Za-z0-9][A-Za-z0-9-]*$/,
        'Use letters, digits and hyphens, and not "network".',
      ),
    )
    .option(
      "--bucket <name>",
      "an S3 bucket that workers may read and write",
      matching(/^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$/, "Give the bucket's name alone, with no s3:// or path."),
    )
    .option("--no-bucket", "take that bucket away again")
    .addOption(
      new Option(
        "--network <network>",
        "default: the one in use, else dual-stack where the region allows",
      ).choices(NETWORKS),
    )
    .parse(args, { from: "user" });
  const options = command.opts<Options>();
  if (options.json && !options.plan) command.error("error: --json prints the plan; add --plan");
  return options;
}
