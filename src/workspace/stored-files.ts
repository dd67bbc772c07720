// Reads files back out of snapshots.
import { snapshotsGone } from "./changes.js";
import { type IgnoreRules, ignoreRulesOf, isIgnored } from "./ignore-rules.js";
import type { ObjectStore } from "./object-store.js";
import { parentsOf, type RawPath, splitRecords } from "./raw-path.js";
import { ignoresDirectory, outerRulesOf, repositoryAround } from "./repositories.js";

const MAX_BATCH_BYTES = 64 * 1024 * 1024;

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

export async function filesIn(
  store: ObjectStore,
  snapshot: string,
): Promise<{ path: RawPath; mode: string; oid: string }[]> {
  const listing = await store.git(["ls-tree", "-r", "-z", snapshot]).catch(snapshotsGone(store));
  return splitRecords(listing).map((record) => {
    const tab = record.indexOf("\t");
    const [mode = "", , oid = ""] = record.slice(0, tab).split(" ");
    return { path: record.slice(tab + 1), mode, oid };
  });
}

/** Tells which paths the rules of that time kept out of a snapshot, whether or not a file was there. */
export async function ignoredAt(
  store: ObjectStore,
  root: string,
  snapshot: string,
): Promise<(path: RawPath) => boolean> {
  const outer = await repositoryAround(root);
  const outerRules = outer && !(await ignoresDirectory(outer, root)) ? await outerRulesOf(outer, root) : [];
  const ruleFiles = (await filesIn(store, snapshot)).filter(
    ({ path, mode }) => /(^|\/)\.gitignore$/.test(path) && mode.startsWith("100"),
  );
  const rulesByDir = new Map<RawPath, IgnoreRules>();
  const oids = ruleFiles.map(({ oid }) => oid);
  for await (const content of readBlobs(store, oids)) {
    const dir = parentsOf(ruleFiles[rulesByDir.size]?.path ?? "").at(-1) ?? "";
    rulesByDir.set(dir, ignoreRulesOf(dir, content.toString("latin1").replace(/^\xef\xbb\xbf/, "")));
  }
  const outermost = ignoreRulesOf("", outerRules.join("\n"));
  const ignores = (path: RawPath, suffix: string): boolean =>
    isIgnored([outermost, ...["", ...parentsOf(path)].flatMap((dir) => rulesByDir.get(dir) ?? [])], path + suffix);
  return (path) => parentsOf(path).some((dir) => ignores(dir, "/")) || ignores(path, "");
}
