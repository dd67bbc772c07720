// Reads files back out of snapshots.
import { snapshotsGone } from "./changes.js";
import { ignoreCheck } from "./ignore-rules.js";
import type { ObjectStore } from "./object-store.js";
import { type RawPath, splitRecords } from "./raw-path.js";
import { ANNEX, fromTreePath, type TreeFile } from "./trees.js";

const MAX_BATCH_BYTES = 64 * 1024 * 1024;
/** Past this, listing the whole tree is safer than a long command line. */
const MAX_ARGUMENT_CHARS = 50_000;

/** The content of each blob, in order, with a bounded amount in memory at once. */
export async function* readBlobs(store: ObjectStore, oids: readonly string[]): AsyncGenerator<Buffer> {
  if (oids.length === 0) return;
  const catFile = (option: string, some: readonly string[]) =>
    store.git(["cat-file", option], { input: [Buffer.from(`${some.join("\n")}\n`)] }).catch(snapshotsGone(store));
  const sizes = (await catFile("--batch-check=%(objectsize)", oids)).toString().trimEnd().split("\n").map(Number);
  if (sizes.some(Number.isNaN)) snapshotsGone(store)(Object.assign(new Error("Missing blob"), { code: "ENOENT" }));
  for (let start = 0, end = 0; start < oids.length; start = end) {
    for (let bytes = 0; end < oids.length && bytes < MAX_BATCH_BYTES; end++) bytes += sizes[end] ?? 0;
    // Each blob comes as a header line, its bytes and a line feed.
    const output = await catFile("--batch", oids.slice(start, end));
    let position = 0;
    for (const size of sizes.slice(start, end)) {
      position = output.indexOf("\n", position) + 1;
      yield output.subarray(position, position + size);
      position += size + 1;
    }
  }
}

/** The files of a tree. With `paths`, which must be UTF-8, it lists those at or below them, and may list more. */
export async function filesIn(store: ObjectStore, tree: string, paths?: readonly string[]): Promise<TreeFile[]> {
  const isShort = paths && paths.join().length < MAX_ARGUMENT_CHARS;
  const args = ["--literal-pathspecs", "ls-tree", "-r", "-z", tree, "--", ...(isShort ? [ANNEX, ...paths] : [])];
  return splitRecords(await store.git(args).catch(snapshotsGone(store))).map((record) => {
    const tab = record.indexOf("\t");
    const [mode = "", , oid = ""] = record.slice(0, tab).split(" ");
    return { ...fromTreePath(record.slice(tab + 1)), entry: { mode, oid } };
  });
}

/** Tells which paths the rules of that time kept out of a snapshot, whether or not a file was there. */
export async function ignoredAt(
  store: ObjectStore,
  root: string,
  snapshot: string,
): Promise<(path: RawPath) => boolean> {
  const ruleFiles = (await filesIn(store, snapshot)).filter(
    ({ path, entry }) => /(^|\/)\.gitignore$/.test(path) && entry.mode.startsWith("100"),
  );
  const texts = new Map<RawPath, Buffer>();
  const oids = ruleFiles.map(({ entry }) => entry.oid);
  for await (const content of readBlobs(store, oids)) texts.set(ruleFiles[texts.size]?.path ?? "", content);
  return ignoreCheck(root, (path) => texts.get(path));
}
