/** Splits an amount into shares that differ by at most one cent. */
export function split(totalCents, people) {
  if (!Number.isInteger(people) || people < 1) throw new RangeError("A bill needs at least one person.");
  const share = Math.floor(totalCents / people);
  return Array.from({ length: people }, () => share);
}
