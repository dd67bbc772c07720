export type BlobContent = AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>;

/** Cuts content into parts of one size. The last part is shorter, and may be empty. */
export async function* partsOf(content: BlobContent, partBytes: number): AsyncGenerator<Buffer> {
  let gathered: Uint8Array[] = [];
  let size = 0;
  for await (const piece of content) {
    let rest = typeof piece === "string" ? Buffer.from(piece) : piece;
    while (size + rest.length >= partBytes) {
      const taken = partBytes - size;
      yield Buffer.concat([...gathered, rest.subarray(0, taken)]);
      [gathered, size, rest] = [[], 0, rest.subarray(taken)];
    }
    gathered.push(rest);
    size += rest.length;
  }
  yield Buffer.concat(gathered);
}
