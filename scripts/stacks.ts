import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import {
  CloudFormationClient,
  CreateStackCommand,
  type CreateStackInput,
  DeleteStackCommand,
  DescribeStackEventsCommand,
  DescribeStacksCommand,
  GetTemplateCommand,
  paginateListImports,
  type Stack,
  UpdateStackCommand,
  type UpdateStackInput,
} from "@aws-sdk/client-cloudformation";
import { allOf, errorName, timeouts } from "../src/aws/clients.ts";
import { SECOND } from "../src/policy/units.ts";
import type { Access } from "./osls.ts";
import { parseTemplate, type Template } from "./template.ts";

/** osls reads the same variable. */
const POLL_MS = Number(process.env.SLS_AWS_MONITORING_FREQUENCY) || 3 * SECOND;

/** For `catch`. CloudFormation has one code for many refusals, and tells them apart only in words. */
export const unlessRefusal =
  (words: RegExp) =>
  (error: Error): undefined => {
    if (errorName(error) !== "ValidationError" || !words.test(error.message)) throw error;
  };

export const outputOf = (stack: Stack | undefined, key: string): string | undefined =>
  stack?.Outputs?.find(({ OutputKey }) => OutputKey === key)?.OutputValue;

/** Its creation failed or never began, so it holds nothing, and can only be deleted. */
export const neverWorked = ({ StackStatus }: Stack): boolean =>
  /^(CREATE_FAILED|ROLLBACK_(COMPLETE|FAILED)|REVIEW_IN_PROGRESS)$/.test(StackStatus ?? "");

const isBusy = (stack?: Stack) => /(?<!REVIEW)_IN_PROGRESS$/.test(stack?.StackStatus ?? "");

/** CloudFormation's stacks in one region. A change prints its progress, and throws unless it succeeds. */
export class Stacks {
  readonly #client: CloudFormationClient;

  constructor(access: Access) {
    this.#client = new CloudFormationClient({ ...timeouts(30 * SECOND, 8), ...access });
  }

  /** The stack once no change of it is under way, or nothing where there is none. */
  async settled(name: string): Promise<Stack | undefined> {
    let stack = await this.describe(name);
    if (isBusy(stack)) console.log(`Waiting for ${name}, which is ${stack?.StackStatus}.`);
    for (; isBusy(stack); stack = await this.describe(name)) await setTimeout(POLL_MS);
    return stack;
  }

  async describe(StackName: string | undefined): Promise<Stack | undefined> {
    const request = this.#client.send(new DescribeStacksCommand({ StackName }));
    return (await request.catch(unlessRefusal(/does not exist/)))?.Stacks?.[0];
  }

  async template(StackName: string): Promise<Template> {
    const { TemplateBody = "" } = await this.#client.send(new GetTemplateCommand({ StackName }));
    return parseTemplate(TemplateBody);
  }

  /** The names of the stacks that import any of this one's exports. */
  async importersOf({ Outputs = [] }: Stack): Promise<string[]> {
    const importers: string[] = [];
    for (const ExportName of Outputs.flatMap((output) => output.ExportName ?? [])) {
      const pages = paginateListImports({ client: this.#client }, { ExportName });
      importers.push(
        ...((await allOf(pages, (page) => page.Imports).catch(unlessRefusal(/not imported/))) ?? []),
      );
    }
    return [...new Set(importers)];
  }

  async create(input: CreateStackInput): Promise<void> {
    const ClientRequestToken = randomUUID();
    const { StackId } = await this.#client.send(new CreateStackCommand({ ...input, ClientRequestToken }));
    await this.#follow(StackId, ClientRequestToken, /^CREATE_COMPLETE$/);
  }

  /** Returns once the new resources are in place. Those that they replace may take minutes more to go. */
  async update(input: UpdateStackInput): Promise<void> {
    const ClientRequestToken = randomUUID();
    const request = this.#client.send(new UpdateStackCommand({ ...input, ClientRequestToken }));
    const reply = await request.catch(unlessRefusal(/No updates are to be performed/));
    if (reply) await this.#follow(reply.StackId, ClientRequestToken, /^UPDATE_COMPLETE/);
  }

  async delete({ StackId }: Stack): Promise<void> {
    const ClientRequestToken = randomUUID();
    await this.#client.send(new DeleteStackCommand({ StackName: StackId, ClientRequestToken }));
    await this.#follow(StackId, ClientRequestToken, /^DELETE_COMPLETE$/);
  }

  async #follow(id: string | undefined, token: string, success: RegExp): Promise<void> {
    const told = new Set<unknown>();
    let failure: string | undefined;
    for (;;) {
      await setTimeout(POLL_MS);
      const stack = await this.describe(id);
      const { StackEvents = [] } = await this.#client.send(new DescribeStackEventsCommand({ StackName: id }));
      for (const event of StackEvents.toReversed()) {
        const { EventId, ResourceStatus = "", LogicalResourceId, ResourceStatusReason } = event;
        if (event.ClientRequestToken !== token || told.has(EventId)) continue;
        told.add(EventId);
        if (!ResourceStatus.endsWith("IN_PROGRESS")) console.log(`  ${ResourceStatus} ${LogicalResourceId}`);
        if (ResourceStatus.endsWith("FAILED")) failure ??= `${LogicalResourceId}: ${ResourceStatusReason}`;
      }
      if (success.test(stack?.StackStatus ?? "")) return;
      if (!isBusy(stack))
        throw new Error(
          `${stack?.StackName} is ${stack?.StackStatus} (${failure ?? stack?.StackStatusReason})`,
        );
    }
  }
}
