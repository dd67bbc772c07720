// A large file that changes a little at each step, as a log or a database does, must not cost its size each time.
// Its first version is a loose object. Later ones join it in a pack of that path's own, as deltas.
import { createHash, randomUUID } from "node:crypto";
import { mkdir, open, readFile, rename, rm, stat, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { deflate } from "node:zlib";
import { listDirectory, pathExists } from "../os/file-tree.js";
import { createFileSynced, ignoreMissing, syncDirectory } from "../os/files.js";
import { unlessGitFails } from "./git.js";
import type { ObjectStore } from "./object-store.js";
import type { RawPath } from "./raw-path.js";

export const LARGE_FILE_BYTES = 1024 * 1024;

/** Each version rewrites the pack. One that is this many times the file gains nothing from deltas, and is left alone. */
const MAX_PACK_RATIO = 2;
/** Reading the oldest version applies this many deltas. Past it, a version is stored whole. */
const MAX_DELTA_DEPTH = 250;

interface LargeFile {
  path: RawPath;
  oid: string;
  content: Buffer;
}

interface EarlierVersions {
  oids: string[];
  /** What holds them now. */
  files: string[];
}

const loosePath = (objectsDir: string, oid: string): string => join(objectsDir, oid.slice(0, 2), oid.slice(2));

/** A digest, so that no name outlives its session here. */
const pathDigest = (path: RawPath): string => createHash("sha1").update(path, "latin1").digest("hex");

/** Names the loose object that is the path's first version. Losing it costs one more copy. */
const firstVersionPath = ({ dir }: ObjectStore, path: RawPath): string => join(dir, "first-versions", pathDigest(path));

const encodeLoose = (content: Buffer, level: number): Promise<Buffer> =>
  promisify(deflate)(Buffer.concat([Buffer.from(`blob ${content.length}\0`), content]), { level, chunkSize: 1 << 20 });

/** Stores the content durably, unless the store has it. */
export function storeLargeFile(store: ObjectStore, file: LargeFile): Promise<void> {
  const isStored = () => store.git(["cat-file", "-e", file.oid]).catch(unlessGitFails);
  return store.withScratch(async (scratchDir) => {
    if (await isStored()) return;
    const isPacked = await addToPack(store, file, scratchDir).catch(unlessGitFails);
    // Git fails where another process replaces the same pack meanwhile, most often to add this very version.
    if (isPacked ?? (await isStored())) return;
    await writeFirstVersion(store, file, scratchDir);
  });
}

async function writeFirstVersion(store: ObjectStore, { path, oid, content }: LargeFile, scratchDir: string) {
  const [draft, target] = [join(scratchDir, "object"), loosePath(join(store.dir, "objects"), oid)];
  await createFileSynced(draft, await encodeLoose(content, 1), { mode: 0o444 });
  for (const file of [target, firstVersionPath(store, path)]) await mkdir(dirname(file), { recursive: true });
  await rename(draft, target);
  await writeFile(firstVersionPath(store, path), oid);
}

/** False if there is no earlier version. The old files go last, so a crash leaves a copy too many, never too few. */
async function addToPack(store: ObjectStore, file: LargeFile, scratchDir: string): Promise<boolean> {
  const earlier = await findEarlierVersions(store, file);
  if (earlier.oids.length === 0) return false;

  // Git makes deltas only of objects, so it gets the content as one. A file without a name is gone with any crash.
  const incoming = await open(join(scratchDir, "incoming"), "wx+", 0o600);
  try {
    await rm(join(scratchDir, "incoming"));
    await incoming.writeFile(await encodeLoose(file.content, 0));
    for (const dir of ["pack", file.oid.slice(0, 2)]) await mkdir(join(scratchDir, dir));
    await symlink("/dev/fd/3", loosePath(scratchDir, file.oid));
    // No name is used twice, so no process can remove a pack that another has just written.
    const stem = join(store.dir, "objects", "pack", `${pathDigest(file.path)}-${randomUUID()}`);
    await mkdir(dirname(stem), { recursive: true });
    const args = ["-c", "core.fsync=all", "pack-objects", "--quiet", "--threads=1", "--delta-base-offset"];
    await store.git([...args, `--depth=${MAX_DELTA_DEPTH}`, stem], {
      // Of equal sizes git keeps the first whole, and each delta is then one step's change.
      input: [Buffer.from(`${[file.oid, ...earlier.oids].join("\n")}\n`)],
      descriptor: incoming.fd,
      objectsDir: scratchDir,
    });
    await syncDirectory(dirname(stem));
  } finally {
    await incoming.close();
  }
  for (const path of earlier.files) await rm(path, { force: true });
  return true;
}

async function findEarlierVersions(store: ObjectStore, { path, content }: LargeFile): Promise<EarlierVersions> {
  const objectsDir = join(store.dir, "objects");
  const earlier: EarlierVersions = { oids: [], files: [] };
  const first = (await readFile(firstVersionPath(store, path), "latin1").catch(ignoreMissing)) ?? "";
  if (/^[0-9a-f]{40}$/.test(first) && (await pathExists(loosePath(objectsDir, first)))) {
    earlier.oids.push(first);
    earlier.files.push(loosePath(objectsDir, first));
  }
  const prefix = pathDigest(path);
  for (const name of await listDirectory(join(objectsDir, "pack"))) {
    if (!name.startsWith(prefix) || !name.endsWith(".idx")) continue;
    const stem = join(objectsDir, "pack", name.slice(0, -".idx".length));
    const pack = await stat(`${stem}.pack`).catch(ignoreMissing);
    const isWorthIt = pack && pack.size <= MAX_PACK_RATIO * content.length;
    const index = isWorthIt && (await readFile(`${stem}.idx`).catch(ignoreMissing));
    if (!index) continue;
    const listing = await store.git(["show-index"], { input: [index] });
    earlier.oids.push(...(listing.toString().match(/\b[0-9a-f]{40}\b/g) ?? []));
    earlier.files.push(...["pack", "idx", "rev"].map((ending) => `${stem}.${ending}`));
  }
  return earlier;
}
