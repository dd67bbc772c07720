import { digestOf } from "../../domain/ids.js";

interface Random {
  /** From `least` up to and including `most`. */
  between(least: number, most: number): number;
  pick<Choice>(choices: readonly [Choice, ...Choice[]]): Choice;
}

/** A stream of its own for each name, so that what one part draws does not depend on the timing of another. */
export function randomOf(seed: number, name: string): Random {
  let draws = 0;
  const between = (least: number, most: number): number =>
    least + (Number.parseInt(digestOf([seed, name, draws++]).slice(0, 8), 16) % (most - least + 1));
  return { between, pick: (choices) => choices[between(0, choices.length - 1)] ?? choices[0] };
}
