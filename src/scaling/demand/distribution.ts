/** What a duration or a count may be. */
export interface Distribution {
  /** The chance of a value above `least`. */
  chanceAbove(least: number): number;
  /** The value that this share of the values above `least` stay under. */
  quantile(share: number, least?: number): number;
}

/** A log-logistic curve with about this deviation of the logarithm. It is like a log-normal one, but has a closed form. */
export class Around implements Distribution {
  readonly #median: number;
  readonly #scale: number;

  constructor(median: number, deviation: number) {
    this.#median = median;
    this.#scale = deviation / 1.7;
  }

  chanceAbove(least: number): number {
    return least <= 0 ? 1 : 1 / (1 + (least / this.#median) ** (1 / this.#scale));
  }

  quantile(share: number, least = 0): number {
    return this.#median * (1 / (this.chanceAbove(least) * (1 - share)) - 1) ** this.#scale;
  }
}

/** Each order of magnitude is equally likely. A value near the upper end moves that to `reach` times itself. */
export class Between implements Distribution {
  readonly #from: number;
  readonly #to: number;
  readonly #reach: number;

  constructor(from: number, to: number, reach: number) {
    this.#from = from;
    this.#to = to;
    this.#reach = reach;
  }

  chanceAbove(least: number): number {
    const [from, to] = [Math.max(this.#from, least), Math.max(this.#to, this.#reach * least)];
    return Math.log(to / from) / Math.log(to / this.#from);
  }

  quantile(share: number, least = 0): number {
    const [from, to] = [Math.max(this.#from, least), Math.max(this.#to, this.#reach * least)];
    return from * (to / from) ** share;
  }
}
