/**
 * bubblewrap can make only existing paths read-only, and placeholders would litter the workspace. So what it cannot
 * guard is noted before a command, and looked at again for as long as any process of that command may live.
 */
import {
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { isWithin } from "../../domain/paths.js";
import { replaceFile, tryOrUndefined } from "../../os/files.js";
import { processTable } from "../../os/processes.js";
import { claimPath, type RunAddress, type RunClaim, readClaim } from "../claim.js";
import { readTags } from "../process-marks.js";
import { resolvePath } from "./layout.js";
import { surveyWorkspace } from "./survey.js";

const MAX_CONFIG_BYTES = 64 * 1024;
/** The lines of a git configuration that `git init` and `git clone` write. None names a program. */
const PLAIN_SECTION = /^\[(?:core|user|init|commit|extensions|(?:remote|branch) "[^"\\]*")\]$/i;
const PLAIN_SETTING =
  /^(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|objectformat|refstorage|name|email|defaultbranch|gpgsign|url|fetch|remote|merge)\s*=[^\\]*$/i;

const watchSchema = z.object({
  workspaceDir: z.string(),
  home: z.string(),
  /** Each protected path that is missing (null) or is a link (its target). */
  paths: z.record(z.string(), z.string().nullable()),
  /** The repositories that were there before. */
  gitDirs: z.array(z.string()),
  runs: z.array(z.object({ callId: z.string(), runNumber: z.number() })),
});

type Watch = z.infer<typeof watchSchema>;

const watchFile = (commandsDir: string): string => join(dirname(commandsDir), "sandbox-watch.json");

const readWatch = (commandsDir: string): Watch | undefined =>
  tryOrUndefined(() => watchSchema.parse(JSON.parse(readFileSync(watchFile(commandsDir), "utf8"))));

const saveWatch = (commandsDir: string, watch: Watch): void =>
  replaceFile(watchFile(commandsDir), JSON.stringify(watch));

const entryExists = (path: string): boolean =>
  tryOrUndefined(() => lstatSync(path, { throwIfNoEntry: false })) !== undefined;
const linkTarget = (path: string): string | undefined => tryOrUndefined(() => readlinkSync(path));

/** Call it before a sandboxed command starts. */
export function watchConfiguration(
  { commandsDir, callId, runNumber }: RunAddress,
  { protectedPaths, ...place }: Omit<Watch, "paths" | "runs"> & { protectedPaths: readonly string[] },
): void {
  // Where there is no repository, `git init` may make one. It is then judged like any other new repository.
  const hasRepository = place.gitDirs.includes(".git");
  const paths = protectedPaths.flatMap((name): [string, string | null][] => {
    const path = join(place.workspaceDir, name);
    if (!entryExists(path)) return hasRepository || !name.startsWith(".git/") ? [[name, null]] : [];
    const target = linkTarget(path);
    return target === undefined ? [] : [[name, target]];
  });
  const earlier = readWatch(commandsDir);
  saveWatch(commandsDir, {
    ...place,
    // A process that is still running keeps its right to write in a repository that it made.
    gitDirs: earlier?.gitDirs ?? place.gitDirs,
    paths: { ...Object.fromEntries(paths), ...earlier?.paths },
    runs: [...(earlier?.runs ?? []), { callId, runNumber }],
  });
}

/** Call it after an approved call outside the sandbox, which may make such configuration. */
export async function acceptConfiguration(commandsDir: string): Promise<void> {
  const watch = readWatch(commandsDir);
  if (!watch) return;
  const paths = Object.entries(watch.paths).filter(([name, was]) => isUnchanged(join(watch.workspaceDir, name), was));
  const { gitDirs } = await surveyWorkspace(watch.workspaceDir, watch.home, { gitOnly: true });
  saveWatch(commandsDir, { ...watch, paths: Object.fromEntries(paths), gitDirs });
}

const isUnchanged = (path: string, was: string | null): boolean =>
  was === null ? !entryExists(path) : linkTarget(path) === was;

/**
 * Renames the protected configuration that sandboxed commands have made, so that nothing loads it and nothing is lost.
 * Returns a sentence on each. The watch ends when the commands' last process has.
 */
export async function refuseNewConfiguration(commandsDir: string): Promise<string[]> {
  const before = readWatch(commandsDir);
  if (!before) return [];
  // Asked first: a process that ends after the look could have written after it too.
  const ended = await findEndedRuns(commandsDir, before.runs);
  const { gitDirs } = await surveyWorkspace(before.workspaceDir, before.home, { gitOnly: true });
  // Another command may have started in the meantime.
  const watch = readWatch(commandsDir) ?? before;
  const { workspaceDir } = watch;

  const changed = Object.entries(watch.paths).filter(([name, was]) => !isUnchanged(join(workspaceDir, name), was));
  const inNewRepositories = gitDirs
    .filter((dir) => !watch.gitDirs.includes(dir))
    .flatMap((dir) => findProgramsInRepository(workspaceDir, dir));
  const remarks = [
    ...changed.map(([name, was]) => setAside(workspaceDir, name, was)),
    ...inNewRepositories.map((name) => setAside(workspaceDir, name, null)),
  ];

  const runs = watch.runs.filter(({ callId, runNumber }) => !ended.has(`${callId} ${runNumber}`));
  if (runs.length > 0) saveWatch(commandsDir, { ...watch, runs });
  else rmSync(watchFile(commandsDir), { force: true });
  return remarks;
}

/** For the end of an execution, once its processes have been stopped. */
export async function endConfigurationWatch(commandsDir: string): Promise<string[]> {
  const remarks = await refuseNewConfiguration(commandsDir);
  rmSync(watchFile(commandsDir), { force: true });
  return remarks;
}

async function findEndedRuns(commandsDir: string, runs: Watch["runs"]): Promise<Set<string>> {
  const processes = await processTable.list();
  // The sandbox's first process bears the tag, and lives as long as any other in it.
  const isAlive = async ({ leader, tag }: RunClaim): Promise<boolean> => {
    const tags = await readTags(processes.flatMap(({ pid, start }) => (start >= leader.start ? pid : [])));
    return [...tags.values()].flat().includes(tag);
  };
  const ended = new Set<string>();
  for (const run of runs) {
    const claim = readClaim(claimPath({ commandsDir, ...run }));
    // Without a claim, the command has yet to start.
    if (claim && !(claim.kind === "run" && (await isAlive(claim)))) ended.add(`${run.callId} ${run.runNumber}`);
  }
  return ended;
}

/** The files of a new repository that would make git run a program, or read some other configuration. */
function findProgramsInRepository(workspaceDir: string, gitDir: string): string[] {
  const at = (name: string): string => join(workspaceDir, gitDir, name);
  if (!tryOrUndefined(() => lstatSync(at("")).isDirectory())) return [gitDir];
  const hooks = tryOrUndefined(() => readdirSync(at("hooks"))) ?? [];
  const found = [
    ...["config", "config.worktree"].filter((name) => entryExists(at(name)) && !isPlainConfig(at(name))),
    ...["commondir"].filter((name) => entryExists(at(name))),
    ...(linkTarget(at("hooks")) ? ["hooks"] : hooks.flatMap((name) => (name.includes(".") ? [] : `hooks/${name}`))),
  ];
  return found.map((name) => join(gitDir, name));
}

function isPlainConfig(path: string): boolean {
  const stats = tryOrUndefined(() => lstatSync(path));
  if (!stats?.isFile() || stats.size > MAX_CONFIG_BYTES) return false;
  const lines = tryOrUndefined(() => readFileSync(path, "utf8").split("\n"));
  const isPlain = (line: string): boolean => line === "" || PLAIN_SECTION.test(line) || PLAIN_SETTING.test(line);
  return lines?.every((line) => isPlain(line.trim())) ?? false;
}

/** `target` is where the path was a link to, which is put back. */
function setAside(workspaceDir: string, name: string, target: string | null): string {
  const path = join(workspaceDir, name);
  const remark = `${name} is protected configuration, which a sandboxed command may not ${target ? "replace" : "create"}`;
  const suffix = `.refused-${Date.now()}`;
  try {
    // A parent that has become a link may lead to a file of the user's.
    if (isWithin(workspaceDir, resolvePath(dirname(path)).path) && existsSync(dirname(path))) {
      const exists = entryExists(path);
      if (exists) renameSync(path, `${path}${suffix}`);
      if (target) symlinkSync(target, path);
      return `${remark}. ${exists ? `It was renamed to ${name}${suffix}` : "The link was put back"}.`;
    }
  } catch {
    // The sentence below reports it.
  }
  return `${remark}. It could not be renamed; tell the user.`;
}
