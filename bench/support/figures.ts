// Takes samples, and prints them against their targets.

export type Samples<Name extends string> = Record<Name, number[]>;

/** `HOLDFAST_BENCH_ROUNDS` overrides every benchmark's own number. */
export const roundsOr = (usual: number): number => Number(process.env.HOLDFAST_BENCH_ROUNDS || usual);

export async function timed(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** One sample of each in every round. The order rotates, so that a drifting machine favours none. */
export async function interleave<Subject, Name extends string>(
  rounds: number,
  subjects: Record<Name, Subject>,
  sample: (subject: Subject, name: Name) => Promise<number>,
): Promise<Samples<Name>> {
  const names = Object.keys(subjects) as Name[];
  const samples = Object.fromEntries(names.map((name) => [name, []])) as Samples<Name>;
  for (let round = 0; round < rounds; round++) {
    for (const index of names.keys()) {
      const name = names[(round + index) % names.length];
      samples[name].push(await sample(subjects[name], name));
    }
  }
  return samples;
}

/** Interpolates between ranks. */
export function quantile(samples: number[], share: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const rank = (sorted.length - 1) * share;
  return sorted[Math.floor(rank)] + (rank % 1) * (sorted[Math.ceil(rank)] - sorted[Math.floor(rank)]);
}

export const median = (samples: number[]): number => quantile(samples, 0.5);

const shown = (value: number): string => value.toLocaleString("en", { maximumSignificantDigits: 3 });

export function printSamples(title: string, unit: string, samples: Samples<string>): void {
  console.log(`\n${title}`);
  for (const [name, values] of Object.entries(samples)) {
    const spread = values.length > 1 && `${shown(Math.min(...values))} to ${shown(Math.max(...values))}`;
    console.log(`  ${name}: ${shown(median(values))} ${unit}${spread ? ` (${spread}, n = ${values.length})` : ""}`);
  }
}

/** A miss is printed, not thrown: a figure depends on the machine, and the others should still be taken. */
export function printTarget(what: string, value: number, target: { atMost: number } | { atLeast: number }): void {
  const isMet = "atMost" in target ? value <= target.atMost : value >= target.atLeast;
  const bound = "atMost" in target ? `at most ${target.atMost}` : `at least ${target.atLeast}`;
  console.log(`  ${isMet ? "met   " : "MISSED"} ${what}: ${shown(value)} (${bound})`);
}
