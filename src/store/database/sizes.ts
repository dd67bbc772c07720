// For loading rows by their size rather than their number.
import { sql } from "kysely";

/** Selects the size of these columns as `bytes`. Neither database reads a value to say how long it is. */
export function storedBytes(columns: readonly string[]) {
  const lengths = columns.map((column) => sql`coalesce(octet_length(${sql.ref(column)}), 0)`);
  return sql<number>`${sql.join(lengths, sql` + `)}`.as("bytes");
}

/** How many of the first rows fit, and their size. The very first always does. */
export function countThatFit(sizes: readonly { bytes: number }[], maxBytes: number) {
  let [count, bytes] = [0, 0];
  for (const size of sizes) {
    if (count > 0 && bytes + size.bytes > maxBytes) break;
    count++;
    bytes += size.bytes;
  }
  return { count, bytes };
}
