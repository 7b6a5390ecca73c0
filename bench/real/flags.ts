import { InvalidArgumentError } from "commander";

export function positive(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Give a number above 0.");
}

/** For an option that takes several numbers. */
export const positives = (text: string, earlier: number[] = []): number[] => [...earlier, positive(text)];
