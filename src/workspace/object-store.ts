import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { HoldfastError, systemErrorCode } from "../domain/errors.js";
import { listDirectory } from "../os/file-tree.js";
import { createFileSynced, syncDirectory } from "../os/files.js";
import { GitError, type GitOptions, ISOLATED_GIT_ENV, runGit, toConfigArguments } from "./git.js";

/** A file as a snapshot holds it: git's mode and object id. */
export interface TreeEntry {
  mode: string;
  oid: string;
}

export const GIT_MODE = {
  file: "100644",
  executable: "100755",
  symlink: "120000",
  /** Too large or unreadable. Git wants no object behind this mode, so the id stands for size and time instead. */
  unstored: "160000",
} as const;

export const EMPTY_SNAPSHOT = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
export const EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";

const SETTINGS = toConfigArguments({
  "core.fsync": "objects",
  "core.fsyncMethod": "batch",
  "core.compression": "1",
  "core.protectNTFS": "false",
  "core.protectHFS": "false",
});

// Outranks every .gitattributes in the workspace, so that git compares and shows exact bytes.
const ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding !diff\n";

interface StoreGitOptions extends Pick<GitOptions, "input" | "descriptor" | "cutAtBytes"> {
  index?: string;
  workTree?: string;
  /** Where git looks for objects first, and keeps its temporary files. */
  objectsDir?: string;
}

export type ObjectStore = ReturnType<typeof openObjectStore>;

/**
 * A bare git directory of Holdfast's own. It has no refs and no shared index, so no caller waits for another.
 * Sessions that work in one directory share a store, so only the first of them copies its files.
 */
export function openObjectStore(home: string, workspaceDir: string) {
  const dir = join(home, "ledgers", createHash("sha256").update(workspaceDir).digest("hex").slice(0, 32));
  return {
    dir,
    git: (args: readonly string[], { index, workTree, objectsDir, ...options }: StoreGitOptions = {}) =>
      runGit([...SETTINGS, ...args], {
        ...options,
        cwd: workTree ?? dir,
        reads: workTree ? { top: workTree } : undefined,
        environment: {
          ...ISOLATED_GIT_ENV,
          GIT_DIR: dir,
          ...(index && { GIT_INDEX_FILE: index }),
          ...(workTree && { GIT_WORK_TREE: workTree }),
          ...(objectsDir && {
            GIT_OBJECT_DIRECTORY: objectsDir,
            GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(dir, "objects")),
          }),
        },
      }),
    /** Lends a private directory on the store's file system. */
    async withScratch<Result>(use: (scratchDir: string) => Promise<Result>): Promise<Result> {
      if (!existsSync(dir)) await createStore(dir);
      const scratchDir = join(dir, "scratch", `${Date.now()}-${randomUUID()}`);
      mkdirSync(scratchDir, { recursive: true });
      try {
        return await use(scratchDir);
      } finally {
        rmSync(scratchDir, { recursive: true, force: true });
      }
    },
    /** For `catch`, around a read of the store. */
    rethrowUnreadable(cause: unknown): never {
      if (!(cause instanceof GitError) && systemErrorCode(cause) !== "ENOENT") throw cause;
      const message = `A snapshot cannot be read from ${dir}; restore that directory, or start a new session.`;
      throw new HoldfastError("snapshot_failed", message, { cause });
    },
  };
}

async function createStore(dir: string): Promise<void> {
  const partial = `${dir}.${randomUUID()}`;
  try {
    for (const name of ["objects", "refs", "info", "cache"]) {
      await mkdir(join(partial, name), { recursive: true, mode: 0o700 });
    }
    await Promise.all([
      createFileSynced(join(partial, "HEAD"), "ref: refs/heads/unused\n"),
      createFileSynced(join(partial, "config"), "[core]\n\trepositoryformatversion = 0\n\tbare = true\n"),
      createFileSynced(join(partial, "info", "attributes"), ATTRIBUTES),
    ]);
    await rename(partial, dir);
    await syncDirectory(dirname(dir));
  } catch (error) {
    // Another caller was first.
    if (systemErrorCode(error) !== "ENOTEMPTY" && systemErrorCode(error) !== "EEXIST") throw error;
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
}

/** Sessions share the store, so each notes the snapshots that it depends on. */
export function pinSnapshot({ dir }: ObjectStore, sessionId: string, snapshot: string): void {
  mkdirSync(join(dir, "pins", sessionId), { recursive: true });
  writeFileSync(join(dir, "pins", sessionId, snapshot), "");
}

/** For a tree that no span names, whose pin is all that keeps it when the store is pruned. */
export async function pinDurably(store: ObjectStore, sessionId: string, tree: string): Promise<void> {
  pinSnapshot(store, sessionId, tree);
  await syncDirectory(join(store.dir, "pins", sessionId));
}

/** Gives a session in another store a snapshot of its own. */
export async function copySnapshot(
  from: ObjectStore,
  snapshot: string,
  { to, sessionId }: { to: ObjectStore; sessionId: string },
): Promise<void> {
  await to.withScratch(async () => {
    const stem = join(to.dir, "objects", "pack", "pack");
    await mkdir(dirname(stem), { recursive: true });
    await from.git(["pack-objects", "--revs", "--quiet", stem], { input: [Buffer.from(`${snapshot}\n`)] });
  });
  await pinDurably(to, sessionId, snapshot);
}

/** Git writes a `.keep` file while it moves a pack into place. One that a killed git left would block that pack. */
export async function removeKeepFiles({ dir }: ObjectStore): Promise<void> {
  const packDir = join(dir, "objects", "pack");
  const keepFiles = (await listDirectory(packDir)).filter((name) => name.endsWith(".keep"));
  await Promise.all(keepFiles.map((name) => rm(join(packDir, name), { force: true })));
}

export const computeBlobId = (content: Buffer): string =>
  createHash("sha1").update(`blob ${content.length}\0`).update(content).digest("hex");

export const isSameEntry = (a: TreeEntry | undefined, b: TreeEntry | undefined): boolean =>
  a?.mode === b?.mode && a?.oid === b?.oid;

export const isUnstored = (entry: TreeEntry | undefined): boolean => entry?.mode === GIT_MODE.unstored;
