// Provides the directory that a session works in: empty, cloned, restored from a snapshot, or the user's own.

import { randomUUID } from "node:crypto";
import { access, constants, mkdir, realpath, rename, stat } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { withoutCredentials } from "../domain/credentials.js";
import { HoldfastError, systemErrorCode } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { pathWithin } from "../domain/paths.js";
import { removeTree } from "../os/file-tree.js";
import { ignoreMissing, syncDirectory } from "../os/files.js";
import { ProgramTimeoutError } from "../os/run-program.js";
import { toChange } from "./diff.js";
import { GitError, ISOLATED_GIT_ENV, runGit, toConfigArguments } from "./git.js";
import { isUnstored, type ObjectStore } from "./object-store.js";
import { formatRawPath, type RawPath, toRawPath } from "./raw-path.js";
import { findRepositoryAt } from "./repositories.js";
import { applyUndo } from "./staged-undo.js";
import { listTreeFiles, toTreePath, updateIndex } from "./trees.js";
import { planUndo } from "./undo.js";

interface ManagedWorkspaceOptions {
  dir: string;
  repo?: string;
  /** A branch, a tag or a commit. */
  ref?: string;
  /** What git sees while it clones. `HOME` and `SSH_AUTH_SOCK` bring the user's credentials. */
  environment: Readonly<Record<string, string>>;
}

/** Makes the directory, empty or cloned, unless it is there already. It appears whole or not at all. */
export function createManagedWorkspace(options: ManagedWorkspaceOptions): Promise<void> {
  return createAtomically(options.dir, (partial) => cloneInto(partial, options));
}

export async function createAtomically(dir: string, fill: (partial: string) => Promise<void>): Promise<void> {
  const exists = () => stat(dir).then(() => true, ignoreMissing);
  if (await exists()) return;
  const parent = dirname(dir);
  const partials = join(parent, `.${basename(dir)}.partial`);
  const partial = join(partials, randomUUID());
  await mkdir(partial, { recursive: true, mode: 0o700 });
  try {
    await fill(partial);
    // A rename would replace an empty directory that another caller has just made.
    if (!(await exists())) await rename(partial, dir);
    await syncDirectory(parent);
  } catch (error) {
    await removeTree(partial);
    if (!(await exists())) throw error;
  }
  // Attempts that crashed left theirs here. One that is still writing removes its own.
  await removeTree(partials).catch(() => {});
}

async function cloneInto(dir: string, { repo, ref, environment }: ManagedWorkspaceOptions): Promise<void> {
  if (repo === undefined) return;
  const refuse = (reason: string): HoldfastError => {
    const source = `${withoutSecretsInUrls(repo)}${ref === undefined ? "" : ` at ${ref}`}`;
    const advice = "check the address, the ref and that git can reach it without a prompt";
    return new HoldfastError("clone_failed", `Could not clone ${source} (${reason}); ${advice}.`);
  };
  if (/^-|^[\w+.-]+::|\p{Cc}/u.test(repo)) throw refuse("that is not the address of a repository");
  if (ref !== undefined && /^[-+]|[\p{Cc} :*?[\\~^]/u.test(ref)) throw refuse("that is not the name of a ref");

  const git = openCloningGit(dir, environment);
  try {
    // Hard links would let a command in the clone damage the objects of a local source.
    await git("clone", "--quiet", "--no-hardlinks", "--origin=origin", "--", repo, ".");
    if (ref !== undefined) {
      await git("checkout", "--quiet", ref, "--").catch(async (error: unknown) => {
        if (!(error instanceof GitError)) throw error;
        // A clone brings only branches and tags, not a pull request's ref or a commit on no branch.
        await git("fetch", "--quiet", "--", "origin", ref);
        await git("checkout", "--quiet", "--detach", "FETCH_HEAD");
      });
    }
    // The agent can read .git/config, so a token in the address must not stay there.
    if (/^https?:/i.test(repo) && withoutCredentials(repo) !== repo) {
      await git("remote", "set-url", "--", "origin", withoutCredentials(repo));
    }
  } catch (error) {
    throw refuse(describeCloneFailure(error));
  }
}

/** Runs git in a clone that is being made: with no hook and no prompt, and all within one deadline. */
export function openCloningGit(dir: string, environment: ManagedWorkspaceOptions["environment"]) {
  const deadline = performance.now() + LIMITS.workspace.cloneMs;
  return (...args: string[]) =>
    runGit([...toConfigArguments({ "core.hooksPath": "/dev/null", "core.fsmonitor": "" }), ...args], {
      cwd: dir,
      timeoutMs: Math.max(0, deadline - performance.now()),
      environment: {
        ...environment,
        GIT_ALLOW_PROTOCOL: "file:git:http:https:ssh",
        GIT_TERMINAL_PROMPT: "0",
        GCM_INTERACTIVE: "never",
        SSH_ASKPASS_REQUIRE: "never",
        LC_ALL: "C",
      },
    });
}

/** Rethrows an error that is not git's. */
export function describeCloneFailure(error: unknown): string {
  if (error instanceof ProgramTimeoutError) return `it took more than ${LIMITS.workspace.cloneMs / 60_000} minutes`;
  if (!(error instanceof GitError)) throw error;
  return withoutSecretsInUrls(error.message)
    .replace(/^(fatal|error): /gm, "")
    .replace(/\s+/g, " ");
}

/** Hides the user and password, and the query, of every URL in a text. */
const withoutSecretsInUrls = (text: string): string =>
  text.replace(/([a-z][a-z0-9+.-]{0,30}:\/\/)\S*@/gi, "$1").replace(/(:\/\/[^\s?]*)\?[^\s']*/g, "$1");

interface RestoreOptions {
  dir: string;
  snapshot: string;
  /** The ignored files to bring along. A fork gets none. */
  written?: readonly string[];
  /** Makes the directory a repository, while it is still empty. */
  addHistory(dir: string): Promise<void>;
}

/** Makes a new workspace that holds a snapshot's files. Returns the paths of which the snapshot has no copy. */
export async function restoreWorkspace(
  store: ObjectStore,
  { dir, snapshot, written = [], addHistory }: RestoreOptions,
): Promise<string[]> {
  const files = await listTreeFiles(store, snapshot);
  const wanted = new Set(written.map(toRawPath));
  const special = files.filter((file) => isUnstored(file.entry) || toTreePath(file) !== file.path);
  const annexed = special.filter((file) => !isUnstored(file.entry) && (!file.ignored || wanted.has(file.path)));
  await createAtomically(dir, async (partial) => {
    await addHistory(partial).catch(async (error: unknown) => {
      if (!(error instanceof GitError)) throw error;
      // The files are what a snapshot promises, so a repository that git cannot make does not stop them.
      await removeTree(join(partial, ".git"));
    });
    await store
      .withScratch(async (scratchDir) => {
        const options = { index: join(scratchDir, "index"), workTree: partial };
        await store.git(["read-tree", snapshot], options);
        const removals = special.map((file) => [toTreePath(file), undefined] as const);
        await updateIndex(store, removals, options);
        await store.git(["checkout-index", "--all"], options);
      })
      .catch(store.rethrowUnreadable);
    // Git cannot check these out, so they are put back as deleted files would be.
    const changes = annexed.map(({ path, entry, ignored }) =>
      toChange(path, { before: entry, after: undefined, ignored }),
    );
    if (changes.length > 0)
      await applyUndo({ store, root: partial, name: "restore", plan: await planUndo(partial, changes) });
  });
  return files.flatMap(({ path, entry }) => (isUnstored(entry) ? formatRawPath(path) : []));
}

export const listUnstoredPaths = async (store: ObjectStore, snapshot: string): Promise<RawPath[]> =>
  (await listTreeFiles(store, snapshot)).flatMap(({ path, entry }) => (isUnstored(entry) ? path : []));

/** Does nothing unless `sourceDir` is a repository. */
export async function copyHistory(sourceDir: string, dir: string): Promise<void> {
  const source = await findRepositoryAt(sourceDir);
  if (!source) return;
  const git = (...args: string[]) =>
    runGit(args, {
      cwd: dir,
      environment: { ...ISOLATED_GIT_ENV, GIT_ALLOW_PROTOCOL: "file" },
      reads: { gitDir: source.gitDir },
    });
  await git("clone", "--quiet", "--no-checkout", "--no-hardlinks", "--", sourceDir, ".");
  await git("reset", "--quiet");
  // A push from the copy must go where the source's would, never into the user's own directory.
  const origin = await git(`--git-dir=${source.gitDir}`, "config", "remote.origin.url").catch(() => undefined);
  if (origin) await git("remote", "set-url", "--", "origin", origin.toString().trim());
  else await git("remote", "remove", "origin");
}

/** The real path of a directory that a user asks to have worked in place. */
export async function checkUserDirectory(path: string, home: string): Promise<string> {
  const refuse = (reason: string) => new HoldfastError("invalid_workspace", `The workspace ${path} ${reason}.`);
  if (!isAbsolute(path) || path.includes("\0")) throw refuse("is not an absolute path; give the whole path");
  const real = await realpath(path).catch((error: unknown) => {
    const missing = systemErrorCode(error) === "ENOENT" || systemErrorCode(error) === "ENOTDIR";
    throw refuse(missing ? "does not exist; create it or check the path" : "cannot be opened; check the path");
  });
  if (!(await stat(real)).isDirectory()) throw refuse("is not a directory; name the directory that holds it");
  if (real === "/") throw refuse("is the root of the file system; name a project's directory");
  if (pathWithin(await realpath(home).catch(() => resolve(home)), real) !== undefined) {
    throw refuse("is part of Holdfast's home; name another directory, or continue the session that owns it");
  }
  await access(real, constants.R_OK | constants.X_OK).catch(() => {
    throw refuse("cannot be read; check its permissions");
  });
  return real;
}

/** The workspace with symlinks resolved. */
export async function requireWorkspace(workspaceDir: string): Promise<string> {
  const root = await realpath(workspaceDir).catch(ignoreMissing);
  if (root && (await stat(root)).isDirectory()) return root;
  const message = `The workspace ${workspaceDir} is gone; put it back, or start a new session.`;
  throw new HoldfastError("workspace_missing", message);
}
