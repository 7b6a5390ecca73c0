import type { Command } from "commander";
import { Api } from "../client/api.ts";
import { discover, hasRunLocalMode } from "../client/discovery.ts";
import { type Endpoint, endpointFrom } from "../client/endpoint.ts";
import { transportTo } from "../client/transport.ts";
import { jsonText, type Line, styled, writeLines } from "./terminal.ts";

/** What every command has: the service, and the two forms of output. */
export class Context {
  readonly #program: Command;
  #api?: Api;
  #missed?: string;
  /** A deployment was found in place of a local mode that has stopped. */
  mayMeanLocalMode = false;

  constructor(program: Command) {
    this.#program = program;
  }

  get json(): boolean {
    return this.#program.opts().json === true;
  }

  get endpoint(): Endpoint {
    return { ...endpointFrom(this.#program.opts().url), missed: this.#missed };
  }

  /** Where no URL was given, looks for a deployment, whose URL then stands for `--url`. */
  async findService(): Promise<void> {
    if (this.#program.opts().url !== undefined || process.env.DASK_AUTOSCALER_URL?.trim()) return;
    const { found, missed } = await discover();
    this.#missed = missed;
    if (!found) return;
    this.mayMeanLocalMode = !process.env.DASK_AUTOSCALER_STAGE?.trim() && hasRunLocalMode();
    this.#program.setOptionValue("url", found.url);
    this.note(`Using ${found.stack} in ${found.region}.`);
  }

  /** Only local mode takes a token. */
  get isLocal(): boolean {
    return this.endpoint.auth === "token";
  }

  get api(): Api {
    this.#api ??= new Api(transportTo(this.endpoint, "dask-autoscaler-cli"));
    return this.#api;
  }

  /** A command's one result. */
  result(value: unknown, lines: Line[] = []): void {
    if (this.json) process.stdout.write(`${jsonText(value, 2)}\n`);
    else writeLines(process.stdout, lines);
  }

  /** One of many results. As JSON, it takes one line. */
  item(value: unknown, lines: Line[]): void {
    if (this.json) process.stdout.write(`${jsonText(value)}\n`);
    else writeLines(process.stdout, lines);
  }

  /** Part of the result for people, which the JSON gives at the end. */
  say(...lines: Line[]): void {
    if (!this.json) writeLines(process.stdout, lines);
  }

  /** Progress and hints, which are no part of the result. */
  note(...lines: Line[]): void {
    if (!this.json) writeLines(process.stderr, lines);
  }

  warn(warnings: string[]): void {
    this.note(...warnings.map((warning) => [styled("busy", "warning: "), warning]));
  }
}
