// The part of an evaluation that depends on the disk: secrets that a call would read, and bytes that it would destroy.
import { existsSync, realpathSync, statSync } from "node:fs";
import { stat } from "node:fs/promises";
import { delimiter, join, resolve } from "node:path";
import type { Effect } from "../../domain/effect.js";
import { errorMessage } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { isWithin } from "../../domain/paths.js";
import { type Command, parseScript } from "../bash/script.js";
import { programName } from "../bash/word.js";
import { collectFindings } from "../evaluate.js";
import { allowsSecret, askForSecret, askPerson, evaluatePath, type Finding, inlineCode } from "../findings.js";
import type { RuleSet } from "../rule.js";
import { WorkspaceFiles, workingDirectories } from "./files.js";
import { findSecretInGit } from "./git-secrets.js";
import { findLoss } from "./losses.js";
import { SecretFinder } from "./secrets.js";

export interface InspectOptions {
  /** That of the agent's commands. */
  environment?: Record<string, string>;
  /** Absolute paths that the sandbox hides, also from an approved command. */
  hidden?: string[];
}

export async function inspect(effect: Effect, ruleSet: RuleSet, options: InspectOptions): Promise<Finding[]> {
  const { workspaceDir } = ruleSet;
  if (workspaceDir === undefined) return collectFindings(effect, ruleSet);
  const files = new WorkspaceFiles(workspaceDir);

  if (effect.kind === "read" || (effect.kind === "write" && effect.reads)) {
    const path = join(workspaceDir, effect.path);
    const isFile = (await stat(path).catch(() => undefined))?.isFile();
    const isAllowed = (path: string): boolean => allowsSecret(path, ruleSet);
    const finder = new SecretFinder(files, isAllowed);
    const named = files.shown(resolve(workspaceDir, effect.named ?? effect.path));
    const otherName = named === effect.path ? undefined : named;
    const secret = isFile && !isAllowed(named) && (finder.byName(otherName) ?? (await finder.inFile(path)));
    return [
      ...(secret ? [askForSecret(secret)] : []),
      ...(effect.kind === "write" ? collectFindings(effect, ruleSet) : []),
      ...collectFindings({ kind: "read", path: effect.path, namesOnly: true }, ruleSet),
    ];
  }

  const findings = collectFindings(effect, ruleSet);
  const byPreset = findings.flatMap(({ byPreset }) => byPreset ?? []);
  const isDenied = findings.some(({ verdict }) => verdict === "deny");
  if (effect.kind !== "shell" || byPreset.length === 0 || isDenied) return findings;
  try {
    return [...(await findPresetObjections(effect, byPreset, { ruleSet, files, ...options })), ...findings];
  } catch (error) {
    const failure = askPerson(`What the command would read or destroy could not be checked (${errorMessage(error)})`);
    return [failure, ...findings];
  }
}

/** Why a preset does not cover these commands after all. */
async function findPresetObjections(
  { command: source, confinement }: Extract<Effect, { kind: "shell" }>,
  allowed: Command[],
  { ruleSet, files, environment = {}, hidden = [] }: InspectOptions & { ruleSet: RuleSet; files: WorkspaceFiles },
): Promise<Finding[]> {
  const script = parseScript(source);
  const directories = workingDirectories(source, script, files.root);
  const sandboxed = confinement === "sandboxed";
  // No rule names what a package runner starts, so it goes with the preset that allowed the runner.
  const commands = [...allowed, ...script.commands.filter(({ launched }) => launched)];

  if (!sandboxed) {
    if (directories.length >= LIMITS.policy.directories) throw new Error("it changes directory too often");
    const places = (environment.PATH ?? "")
      .split(delimiter)
      .flatMap((dir) => directories.map((cwd) => resolve(files.root, cwd, dir)));
    const isLocal = (path: string) => existsSync(path) && statSync(path).isFile() && files.inside(realpathSync(path));
    const names = commands.map(({ words }) => words[0]?.value ?? "");
    const programs = [...new Set(places)].flatMap((dir) => names.map((name) => join(dir, name)));
    const local = environment.PATH && programs.find(isLocal);
    const shown = local && inlineCode(files.shown(local));
    if (shown) return [askPerson(`${shown} is a program in the workspace, so it may do more than read`)];
  }

  const loss = await findLoss({ ...script, commands }, files, directories);
  if (loss) return [askPerson(`The command would destroy ${loss}, which no snapshot can bring back`)];

  // Read rules bind the files that a search or a link reaches too.
  const byRule = new Map<Finding["rule"], Finding>();
  const onReached = (path: string): void => {
    for (const finding of evaluatePath({ kind: "read", path, guessed: true }, ruleSet))
      byRule.set(finding.rule, finding);
  };
  const isAllowed = (path: string): boolean => allowsSecret(path, ruleSet);
  const isHidden = (path: string): boolean =>
    sandboxed && hidden.some((each) => isWithin(each, join(files.root, path)));
  const onDisk = new SecretFinder(files, (path) => isAllowed(path) || isHidden(path), onReached);
  const inHistory = new SecretFinder(files, isAllowed, onReached);

  const context = { directories, sandboxed, environment };
  let secret = await onDisk.inWords([...script.reads, ...script.writes], context);
  for (const command of commands) {
    const isGit = programName(command.words[0]) === "git";
    secret ??= await (isGit ? findSecretInGit(command, inHistory, context) : onDisk.inCommand(command, context));
  }
  return [...(secret ? [askForSecret(secret)] : []), ...byRule.values()];
}
