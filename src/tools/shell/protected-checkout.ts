/**
 * Git carries on past a file that it cannot write. In the sandbox it would change a branch's other files and leave a
 * protected one behind, looking like an edit. So such a command is refused where its words show this, and is
 * explained afterwards where they do not. It cannot be let through: an agent can put anything into a commit.
 */
import { existsSync, lstatSync, readFileSync, readlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { isCredentialFile } from "../../domain/credentials.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { isWithin } from "../../domain/paths.js";
import { formatList, shellQuote } from "../../domain/text.js";
import { tryOrUndefined } from "../../os/files.js";
import { listPossibleDirectories, parseScript } from "../../policy/bash/script.js";
import { isOption, programName } from "../../policy/bash/word.js";
import { parseGitCall } from "../../policy/bash/wrappers.js";
import { listProtectedPaths } from "../../policy/protected-paths.js";
import { computeBlobId } from "../../workspace/object-store.js";
import {
  findCommit,
  findEnclosingRepository,
  findRepositoryAt,
  queryRepository,
  type Repository,
} from "../../workspace/repositories.js";
import { loadSandboxLimits } from "../files/locate.js";
import type { ToolScope } from "../tool.js";

const NAMED_PATHS = 10;
const CHECKED_GIT_CALLS = 20;

const FAILED_WRITE =
  /^(?:error|warning|fatal): (?:unable to (?:unlink(?: old)?|create (?:file|symlink))|cannot create directory at) '?(.{1,1000}?)'?: (?:Read-only file system|Device or resource busy|Operation not permitted)$/gm;

/** What git and installers print when the sandbox stops them, and the way forward. */
const ADVICE: [sign: RegExp, advice: string][] = [
  [
    /^fatal: failed to write commit object$/m,
    "If git could not sign the commit: the sandbox hides the user's keys. Commit with leave_sandbox: true, and leave signing on.",
  ],
  [
    /could not (?:write|lock) config file .{0,1000}\.git\/config: (?:Device or resource busy|Read-only|Operation not)/,
    "The sandbox protects .git/config, so no setting, remote or upstream branch was saved, whatever git says. Its other work may be done. Do without the setting, or make it with leave_sandbox: true.",
  ],
  [
    /(?:EROFS|read-only file system).{0,1000}\.git\/hooks\b|\.git\/hooks\b.{0,1000}read-only file system/i,
    "The sandbox protects git's hooks. If an install failed over them, repeat it without that step, as with --ignore-scripts. Ask for leave_sandbox: true only if the task needs the hooks.",
  ],
];

/** Throws if the command would have git write a protected file. Otherwise gives the commit that it starts from. */
export async function checkBeforeCommand(scope: ToolScope, source: string): Promise<string | undefined> {
  const repository = await findRepositoryAt(scope.workspaceDir);
  if (!repository) return undefined;
  const script = parseScript(source);
  const calls = script.commands.flatMap(({ words }) => (programName(words[0]) === "git" ? parseGitCall(words) : []));
  for (const { verb, args, dir } of calls.slice(0, CHECKED_GIT_CALLS)) {
    const places = listPossibleDirectories(script).map((cwd) => resolve(repository.top, cwd, dir));
    if (args.some(({ dynamic }) => dynamic) || !(await areInRepository(places, repository))) continue;
    const words = args.map(({ value }) => value);
    const blocked = (await predictChanges(repository, verb, words)).filter(createProtectionCheck(scope));
    if (blocked.length === 0) continue;
    const message = `git ${verb} would change ${formatList(blocked, NAMED_PATHS)}, which the sandbox protects, and would stop half way. Run that git command by itself with leave_sandbox: true.`;
    throw new HoldfastError("invalid_arguments", message);
  }
  return findCommit(repository, "HEAD");
}

/** What the model must know if the sandbox got in git's way. `before` is from `checkBeforeCommand`. */
export async function explainAfterCommand(scope: ToolScope, before: string, output: string): Promise<string[]> {
  const advice = ADVICE.flatMap(([sign, text]) => (sign.test(output) ? text : []));
  return advice.concat((await explainUnwrittenFiles(scope, before, output)) ?? []);
}

async function explainUnwrittenFiles(scope: ToolScope, before: string, output: string): Promise<string | undefined> {
  const repository = await findRepositoryAt(scope.workspaceDir);
  const now = repository && (await findCommit(repository, "HEAD"));
  const changes = repository && now && now !== before ? await listChanges(repository, [before, now]) : [];
  const failed = [...output.matchAll(FAILED_WRITE)].map(([, path = ""]) => path);
  if (changes.length + failed.length === 0) return undefined;

  const isProtected = createProtectionCheck(scope);
  const isUnwritable = (path: string): boolean => isProtected(path) || isCredentialFile(path);
  const stale = changes.flatMap(({ path, oldBlob }) =>
    isUnwritable(path) && readBlobId(join(scope.workspaceDir, path)) === oldBlob ? path : [],
  );
  if (stale.length > 0) {
    const paths = stale.length > NAMED_PATHS ? "<those paths>" : stale.map(shellQuote).join(" ");
    return `HEAD has moved, but ${formatList(stale, NAMED_PATHS)} stayed as before, since the sandbox protects that from git too. If you meant to check out the new commit, what git now shows there is no edit, so do not commit it. Finish with leave_sandbox: true and: git reset -q ${before} -- ${paths} && git restore --source=HEAD --staged --worktree -- ${paths}`;
  }
  const blocked = [...new Set(failed)].filter(isUnwritable);
  if (blocked.length === 0) return undefined;
  return `git could not change ${formatList(blocked, NAMED_PATHS)}, which the sandbox protects, so it did only part of its work. Look at git status before you commit anything: other files may have changed already. Finish or repeat the step with leave_sandbox: true.`;
}

function createProtectionCheck(scope: ToolScope): (path: string) => boolean {
  const { workspaceDir, home, agent } = scope;
  const { hidden, readOnly } = loadSandboxLimits(scope);
  const usual = [...listProtectedPaths({ workspaceDir, home, agent }), ...scope.protectedPaths];
  const places = [...usual.map((path) => join(workspaceDir, path)), ...hidden, ...readOnly];
  return (path) => places.some((place) => isWithin(place, join(workspaceDir, path)));
}

async function areInRepository(dirs: string[], { top }: Repository): Promise<boolean> {
  const found = await Promise.all(dirs.map((dir) => (existsSync(dir) ? findEnclosingRepository(dir) : undefined)));
  return found.every((repository) => repository?.top === top);
}

const TAKES_VALUE = /^(?:-[bBcCmsXF]|--(?:create|force-create|orphan|message|strategy|strategy-option))$/;

/** The files that a git command would write, as far as the commits that are here now can tell. */
async function predictChanges(repository: Repository, verb: string, args: string[]): Promise<string[]> {
  const operands = args.filter(
    (arg, index) => (arg === "-" || !isOption(arg)) && !TAKES_VALUE.test(args[index - 1] ?? ""),
  );
  const target = findTarget(verb, args, operands)?.replace(/^-$/, "@{-1}");
  // A branch that only a remote has is checked out by its short name.
  const commit =
    target && ((await findCommit(repository, target)) ?? (await findCommit(repository, `origin/${target}`)));
  if (!commit) return [];
  const listPaths = async (...range: string[]) => (await listChanges(repository, range)).map(({ path }) => path);
  if (verb === "cherry-pick" || verb === "revert") return listPaths(`${commit}^`, commit);

  const differing = await listPaths("HEAD", commit);
  if (!["merge", "pull", "rebase"].includes(verb)) return differing;
  const theirs = new Set(await listPaths(`HEAD...${commit}`));
  // A rebase starts by checking out the other side, unless that has nothing new.
  const rebases = verb === "rebase" || args.some((arg) => arg === "--rebase" || arg === "-r");
  return differing.filter((path) => (rebases ? theirs.size > 0 : theirs.has(path)));
}

/** The revision whose files the command takes, in the forms that take all of them. */
function findTarget(verb: string, args: string[], operands: string[]): string | undefined {
  const [first, second] = operands;
  if (args.some((arg) => /^--(?:abort|continue|skip|quit|dry-run)$/.test(arg))) return undefined;
  if (verb === "pull") return second ? `${first}/${second}` : "@{upstream}";
  if (second !== undefined || (args.includes("--") && args.at(-1) !== "--")) return undefined;
  if (verb === "merge" || verb === "rebase") return first ?? "@{upstream}";
  if (verb === "reset") return args.some((arg) => /^--(?:hard|merge|keep)$/.test(arg)) ? first : undefined;
  return ["switch", "checkout", "cherry-pick", "revert"].includes(verb) ? first : undefined;
}

/** `oldBlob` is undefined for an added file. Comparing commits runs no filter. */
async function listChanges(repository: Repository, range: string[]) {
  const listing = await queryRepository(repository, [
    "diff",
    "--raw",
    "-z",
    "--no-abbrev",
    "--no-renames",
    ...range,
    "--",
  ]);
  return [...(listing?.toString() ?? "").matchAll(/:\d+ \d+ (\w+) \w+ (\w)\0([^\0]+)\0/g)].map(
    ([, blob, status, path = ""]) => ({ path, oldBlob: status === "A" ? undefined : blob }),
  );
}

/** Undefined where there is nothing, and empty for what git would not store. */
function readBlobId(path: string): string | undefined {
  return tryOrUndefined(() => {
    const stats = lstatSync(path);
    if (stats.isSymbolicLink()) return computeBlobId(readlinkSync(path, "buffer"));
    return stats.isFile() && stats.size <= LIMITS.workspace.storedFileBytes ? computeBlobId(readFileSync(path)) : "";
  });
}
