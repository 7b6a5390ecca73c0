import type { Cloud, Result } from "./job.ts";
import type { SimScheduler } from "./scheduler.ts";

/** Machines of one worker each, with their boots and their bill. */
export class SimCloud {
  readonly machines = new Map<string, { launchedAt: number; joined: boolean }>();
  readonly #cloudSettings: Cloud;
  readonly #scheduler: SimScheduler;
  readonly #start: number;
  #launches = 0;
  #bill = 0;

  constructor(cloudSettings: Cloud, scheduler: SimScheduler) {
    this.#cloudSettings = cloudSettings;
    this.#scheduler = scheduler;
    this.#start = scheduler.now;
  }

  launch(count: number): string[] {
    return Array.from({ length: count }, () => {
      const id = `m${Math.round(this.#start)}x${this.#launches++}`;
      this.machines.set(id, { launchedAt: this.#scheduler.now, joined: false });
      return id;
    });
  }

  terminate(id: string): void {
    const machine = this.machines.get(id);
    if (!machine) return;
    this.#bill += Math.max(
      this.#cloudSettings.minimumBilledSeconds,
      this.#scheduler.now - machine.launchedAt,
    );
    this.machines.delete(id);
    this.#scheduler.removeWorker(id);
  }

  advanceTo(time: number): void {
    for (const [id, machine] of this.machines) {
      const joinAt = machine.launchedAt + this.#cloudSettings.bootSeconds;
      if (machine.joined || joinAt > time) continue;
      this.#scheduler.advanceTo(joinAt);
      this.#scheduler.addWorker(id, this.#cloudSettings.threads);
      machine.joined = true;
    }
    this.#scheduler.advanceTo(time);
  }

  /**
   * Calls `tick` until the job is done and only the minimum is left. It gives the seconds to its next call. Each
   * call is one step, so that a server can do other work in between.
   */
  *drive(tick: () => number, intervalSeconds: number, minimum = 0): Generator<void, Result> {
    const scheduler = this.#scheduler;
    // On average, a job is submitted half an interval before the next poll.
    for (
      let time = this.#start + intervalSeconds / 2;
      scheduler.finishedAt === undefined || this.machines.size > minimum;
    ) {
      if (time - this.#start > 1e6) throw new Error("the job never finishes, or a machine never goes");
      this.advanceTo(time);
      time += tick();
      yield;
    }
    for (const id of this.machines.keys()) this.terminate(id);
    return { seconds: scheduler.finishedAt - this.#start, bill: this.#bill, launches: this.#launches };
  }
}

export function toEnd<Value>(steps: Generator<void, Value>): Value {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}
