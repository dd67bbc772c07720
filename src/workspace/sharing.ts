// Carries a session between hosts through blob storage: its snapshots, its git history and its own files.
import { createHash, randomUUID } from "node:crypto";
import { mkdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { json } from "node:stream/consumers";
import { z } from "zod";
import { sessionDirectory } from "../config/home.js";
import type { SavedState } from "../domain/fleet.js";
import { computeDigest } from "../domain/ids.js";
import { LIMITS } from "../domain/limits.js";
import { listDirectory } from "../os/file-tree.js";
import { ignoreMissing } from "../os/files.js";
import { type Blobs, filesUnder, readBlob, readFileLazily } from "../store/blobs/blobs.js";
import { GitError, type GitOptions, ISOLATED_GIT_ENV, runGit, unlessGitFails } from "./git.js";
import { type ObjectStore, pinDurably, pinSnapshot } from "./object-store.js";
import { restoreWorkspace } from "./prepare.js";
import { findRepositoryAt, queryRepository, readHead, readSmallFile } from "./repositories.js";

/** A session's blobs, and the object store that holds its snapshots on this host. */
export interface SharingContext {
  blobs: Blobs;
  objects: ObjectStore;
  sessionId: string;
}

const snapshotsPrefix = (sessionId: string): string => `${sessionId}/snapshots`;
const historyKey = (sessionId: string, name: string): string => `${sessionId}/history/${name}`;
const fileKey = (sessionId: string, digest: string): string => `${sessionId}/files/${digest}`;

interface ShareOptions {
  home: string;
  workspaceDir: string;
  snapshot: string;
  last: SavedState | undefined;
  /** A user's own directory never moves, so its repository stays where it is. */
  withHistory: boolean;
  /** An engine's files are whole only while it is not running. */
  withEngine: boolean;
}

/** Shares all that the session would need on another host. It counts once the store has what this returns. */
export async function shareState(context: SharingContext, options: ShareOptions): Promise<SavedState> {
  const { home, workspaceDir, snapshot, last } = options;
  await shareSnapshot(context, snapshot, last?.snapshot);
  const history = options.withHistory ? await shareHistory(context, workspaceDir, last?.history ?? null) : null;
  const sessionDir = sessionDirectory(home, context.sessionId);
  let files = last?.files ?? {};
  for (const folder of options.withEngine ? ["files", "engine"] : ["files"])
    files = await shareFiles(context, { sessionDir, folder, last: files });
  return { snapshot, history, files };
}

/** Makes the workspace and the session's files on this host. Neither may be there yet. */
export async function restoreState(
  context: SharingContext,
  { home, dir, state, written }: { home: string; dir: string; state: SavedState; written: string[] },
): Promise<void> {
  const { snapshot, history, files } = state;
  await fetchSnapshots(context);
  for (const [name, { digest }] of Object.entries(files)) {
    const path = join(sessionDirectory(home, context.sessionId), name);
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeFile(path, readBlob(context.blobs, fileKey(context.sessionId, digest)), { mode: 0o600 });
  }
  const addHistory = async (partial: string) => void (history && (await restoreHistory(context, history, partial)));
  await restoreWorkspace(context.objects, { dir, snapshot, written, addHistory });
}

/** Gives another session blobs of its own, so that either can be deleted. The engine's files stay behind. */
export async function copyState(context: SharingContext, state: SavedState, sessionId: string): Promise<SavedState> {
  const files = Object.fromEntries(Object.entries(state.files).filter(([name]) => name.startsWith("files/")));
  await shareSnapshot({ ...context, sessionId }, state.snapshot);
  const history = state.history ? [...(await readHistory(context, state.history)).packs, state.history] : [];
  const copy = (toKey: (sessionId: string, name: string) => string, name: string) =>
    context.blobs.put(toKey(sessionId, name), readBlob(context.blobs, toKey(context.sessionId, name)));
  for (const name of history) await copy(historyKey, name);
  for (const { digest } of Object.values(files)) await copy(fileKey, digest);
  return { ...state, files };
}

/** Puts what the snapshot adds to `base`, which is shared already, where every host can read it. */
export async function shareSnapshot(context: SharingContext, snapshot: string, base?: string): Promise<void> {
  if (snapshot === base) return;
  const stem = `${snapshotsPrefix(context.sessionId)}/${snapshot}`;
  const request = { stem, tips: [snapshot], bases: base ? [base] : [], mayBeThin: true };
  await markFetched(context, await sharePack(context, request));
}

/** Keeps a tree that no span names: pins it on this host, then shares it if there are others. */
export async function keepTree(context: SharingContext, tree: string, { shared }: { shared: boolean }): Promise<void> {
  await pinDurably(context.objects, context.sessionId, tree);
  if (shared) await shareSnapshot(context, tree, undefined);
}

/** Brings every shared snapshot of the session into this host's object store. */
export async function fetchSnapshots(context: SharingContext): Promise<void> {
  const { blobs, objects, sessionId } = context;
  const present = new Set(await listDirectory(fetchedPacksDirectory(context)));
  const missing = (await blobs.list(snapshotsPrefix(sessionId))).filter((key) => !present.has(basename(key)));
  // A thin pack needs those before it. Their names give the order, as far as the hosts' clocks agree.
  const suffix = (key: string): string => key.slice(key.lastIndexOf("."));
  let pending = missing.sort((a, b) => (suffix(a) < suffix(b) ? -1 : 1));
  await objects.withScratch(async () => {
    while (pending.length > 0) {
      const failed = new Map<string, unknown>();
      for (const key of pending) {
        pinSnapshot(objects, sessionId, basename(key).replace(/\..*/, ""));
        await objects.git(["index-pack", "--stdin", "--fix-thin"], { input: readBlob(blobs, key) }).then(
          () => markFetched(context, key),
          (error: unknown) => (error instanceof GitError ? failed.set(key, error) : objects.rethrowUnreadable(error)),
        );
      }
      if (failed.size === pending.length) objects.rethrowUnreadable([...failed.values()][0]);
      pending = [...failed.keys()];
    }
  });
}

/** Names the packs that this object store need not fetch. */
const fetchedPacksDirectory = ({ objects, sessionId }: SharingContext): string =>
  join(objects.dir, "shared", sessionId);

async function markFetched(context: SharingContext, key: string): Promise<void> {
  await mkdir(fetchedPacksDirectory(context), { recursive: true });
  await writeFile(join(fetchedPacksDirectory(context), basename(key)), "");
}

/** Of git's settings, those that say where to push and as whom. */
const CARRIED_SETTINGS = "^(remote|branch|user)\\.";
const SETTING_RECORD = /([^\n\0]+)\n([^\0]*)\0/g;

const historySchema = z.object({
  /** The text of the files of these names. */
  head: z.string(),
  shallow: z.string(),
  refs: z.array(z.object({ name: z.string(), oid: z.string() })),
  settings: z.array(z.object({ key: z.string(), value: z.string() })),
  /** Together they hold every commit. */
  packs: z.array(z.string()),
});

type History = z.infer<typeof historySchema>;

const readHistory = async (context: SharingContext, id: string): Promise<History> =>
  historySchema.parse(await json(readBlob(context.blobs, historyKey(context.sessionId, id))));

/**
 * Shares the workspace's repository itself, so that unpushed commits survive and no credentials are needed.
 * Returns the id of the history as it is now, or `lastId` where git cannot read it.
 */
async function shareHistory(context: SharingContext, dir: string, lastId: string | null): Promise<string | null> {
  const repository = await findRepositoryAt(dir);
  if (!repository) return null;
  const query = async (...args: string[]) => String((await queryRepository(repository, args)) ?? "");
  const [listing, head, shallow = "", config] = await Promise.all([
    query("show-ref", "--head"),
    readHead(repository),
    ...["shallow", "config"].map((name) => readSmallFile(join(repository.gitDir, name), "utf8")),
  ]);
  const id = computeDigest([listing, head, shallow, config]);
  if (id === lastId) return id;

  const refs = [...listing.matchAll(/^(\w+) (.+)$/gm)].map(([, oid = "", name = ""]) => ({ name, oid }));
  const carried = await query("config", "--local", "-z", "--get-regexp", CARRIED_SETTINGS);
  const settings = [...carried.matchAll(SETTING_RECORD)].map(([, key = "", value = ""]) => ({ key, value }));
  const last = lastId === null ? undefined : await readHistory(context, lastId);
  // A shallow history's tips do not reach the commits that were fetched later.
  const base = last?.shallow === shallow ? last : undefined;
  try {
    // Packed by our own object store, so that nothing in the repository's configuration has a say.
    const pack = await sharePack(context, {
      stem: historyKey(context.sessionId, "pack"),
      tips: refs.map(({ oid }) => oid),
      bases: base?.refs.map(({ oid }) => oid) ?? [],
      environment: {
        GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(repository.gitDir, "objects")),
        GIT_SHALLOW_FILE: join(repository.gitDir, "shallow"),
      },
    });
    const history: History = { head, shallow, refs, settings, packs: [...(base?.packs ?? []), basename(pack)] };
    await context.blobs.put(historyKey(context.sessionId, id), [JSON.stringify(history)]);
    return id;
  } catch (error) {
    return unlessGitFails(error) ?? lastId;
  }
}

/** Makes an empty directory the repository again, with an index that matches its last commit and no files. */
async function restoreHistory(context: SharingContext, id: string, dir: string): Promise<void> {
  const { head, shallow, refs, settings, packs } = await readHistory(context, id);
  const git = (args: string[], input?: GitOptions["input"]) =>
    runGit(args, { cwd: dir, environment: ISOLATED_GIT_ENV, input });
  await git(["init", "--quiet"]);
  if (shallow) await writeFile(join(dir, ".git", "shallow"), shallow);
  for (const pack of packs)
    await git(["index-pack", "--stdin"], readBlob(context.blobs, historyKey(context.sessionId, pack)));
  const named = refs.filter(({ name }) => name !== "HEAD");
  const creations = named.map(({ name, oid }) => Buffer.from(`create ${name} ${oid}\n`));
  await git(["update-ref", "--stdin"], creations);
  await writeFile(join(dir, ".git", "HEAD"), head);
  if (named.length < refs.length) await git(["read-tree", "HEAD"]);
  for (const { key, value } of settings) await git(["config", "--add", "--", key, value]);
}

type Files = SavedState["files"];

/** The `HOME` of an engine's process holds only caches. */
const DISPOSABLE = /^engine\/home\//;

/** Shares what changed in a folder of the session's directory: attachments, or engine state. Returns all files. */
async function shareFiles(
  { blobs, sessionId }: SharingContext,
  { sessionDir, folder, last }: { sessionDir: string; folder: string; last: Files },
): Promise<Files> {
  const files = Object.fromEntries(Object.entries(last).filter(([name]) => !name.startsWith(`${folder}/`)));
  const shared = new Set(Object.values(last).map(({ digest }) => digest));
  for (const path of await filesUnder(join(sessionDir, folder))) {
    const name = relative(sessionDir, path);
    const stats = DISPOSABLE.test(name) ? undefined : await stat(path, { bigint: true }).catch(ignoreMissing);
    if (!stats || stats.size > LIMITS.fleet.sharedFileBytes) continue;
    const version = `${stats.size} ${stats.ctimeNs}`;
    let digest = last[name]?.version === version ? last[name].digest : undefined;
    if (digest === undefined) {
      const content = await readFile(path);
      digest = createHash("sha256").update(content).digest("hex");
      if (!shared.has(digest)) await blobs.put(fileKey(sessionId, digest), [content]);
    }
    files[name] = { digest, version };
  }
  return files;
}

/** A smaller pack is not worth two more runs of git. */
const MIN_THINNED_BYTES = 256 * 1024;

interface PackRequest {
  /** The start of the blob's key. */
  stem: string;
  tips: readonly string[];
  /** What these reach is shared already. */
  bases: readonly string[];
  /** Whether a large file may be a delta against its version in a base, which must be a tree. */
  mayBeThin?: boolean;
  environment?: Record<string, string>;
}

/**
 * Uploads git objects as a pack, and returns its key. No pack is ever overwritten, so whatever one leaves out is in
 * earlier packs, even if a fenced host goes on writing.
 */
function sharePack({ blobs, objects }: SharingContext, request: PackRequest): Promise<string> {
  const { stem, tips, bases, mayBeThin, environment } = request;
  return objects.withScratch(async (scratchDir) => {
    const git = (args: string[], input: Buffer[]) =>
      runGit(args, {
        cwd: scratchDir,
        environment: { ...ISOLATED_GIT_ENV, ...environment, GIT_DIR: objects.dir },
        input,
      });
    const toLines = (lines: readonly string[]) => lines.map((line) => Buffer.from(`${line}\n`));
    async function pack(options: string[], input: Buffer[]): Promise<string> {
      const args = ["-c", "pack.threads=1", "pack-objects", ...options, "--quiet", join(scratchDir, "pack")];
      return join(scratchDir, `pack-${(await git(args, input)).toString().trim()}.pack`);
    }
    async function upload(file: string, label = ""): Promise<string> {
      const key = `${stem}.${label}${randomUUID()}`;
      await blobs.put(key, readFileLazily(file));
      return key;
    }

    const range = toLines([...tips, ...bases.map((base) => `^${base}`)]);
    const added = await pack(["--revs"], range).catch((error: unknown) => {
      if (bases.length === 0) throw error;
      return unlessGitFails(error);
    });
    // A base is no longer on this host.
    if (!added) return upload(await pack(["--revs"], toLines(tips)));
    if (!mayBeThin || bases.length === 0 || (await stat(added)).size < MIN_THINNED_BYTES) return upload(added);
    await rm(added);
    const listing = await git(["rev-list", "--objects", "--stdin"], range);
    return upload(await pack([], [...toLines(bases.map((base) => `-${base}`)), listing]), `thin-${Date.now()}-`);
  });
}
