// The part of an evaluation that depends on the disk: secrets that a call would read, and bytes that it would destroy.
import { existsSync, realpathSync, statSync } from "node:fs";
import { stat } from "node:fs/promises";
import { delimiter, dirname, join, resolve } from "node:path";
import type { Effect } from "../../domain/effect.js";
import { errorMessage } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { isWithin } from "../../domain/paths.js";
import type { Command } from "../bash/command.js";
import { listPathArguments } from "../bash/read-only.js";
import { parseScript, type Script } from "../bash/script.js";
import { programName } from "../bash/word.js";
import { collectFindings } from "../evaluate.js";
import { evaluateShell, listWrites } from "../evaluate-shell.js";
import {
  allowsSecret,
  askForSecret,
  askPerson,
  type Basis,
  evaluatePath,
  type Finding,
  inlineCode,
} from "../findings.js";
import type { RuleSet } from "../rule.js";
import { WorkspaceFiles, workingDirectories } from "./files.js";
import { findSecretInGit } from "./git-secrets.js";
import { findLoss } from "./losses.js";
import { type Reading, resolveReader } from "./readings.js";
import { type CommandContext, SecretFinder, showsContent } from "./secrets.js";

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
    const path = effect.hostPath ?? join(workspaceDir, effect.path);
    const isFile = (await stat(path).catch(() => undefined))?.isFile();
    const isAllowed = (path: string): boolean => allowsSecret(path, ruleSet);
    const finder = new SecretFinder(effect.hostPath && isFile ? new WorkspaceFiles(dirname(path)) : files, isAllowed);
    const named = files.shown(resolve(workspaceDir, effect.named ?? effect.path));
    const otherName = named === effect.path ? undefined : named;
    const secret = isFile && !isAllowed(named) && (finder.byName(otherName) ?? (await finder.inFile(path)));
    return [
      ...(secret ? [askForSecret(secret)] : []),
      ...(effect.kind === "write" ? collectFindings(effect, ruleSet) : []),
      ...collectFindings({ kind: "read", path: effect.path, namesOnly: true }, ruleSet),
    ];
  }

  if (effect.kind !== "shell") return collectFindings(effect, ruleSet);
  const script = parseScript(effect.command);
  const findings = evaluateShell(script, { ruleSet, confinement: effect.confinement, willInspect: true });
  if (script.parseError || findings.some(({ verdict }) => verdict === "deny")) return findings;
  const { hidden = [], environment = {} } = options;
  const directories = workingDirectories(effect.command, script, files.root);
  const sandboxed = effect.confinement === "sandboxed";
  const context = { script, ruleSet, files, hidden, environment, directories, sandboxed };
  try {
    return [...(await findObjections(findings, context)), ...(await withdrawSuggestions(findings, context))];
  } catch (error) {
    const failure = askPerson(`What the command would read or destroy could not be checked (${errorMessage(error)})`);
    return [failure, ...findings];
  }
}

interface ShellInspection extends CommandContext {
  script: Script;
  directories: string[];
  ruleSet: RuleSet;
  files: WorkspaceFiles;
  hidden: string[];
}

const listSubjects = (findings: Finding[], wanted: Basis): Command[] =>
  findings.flatMap(({ subject }) => (subject?.basis === wanted ? subject.command : []));

/** Why commands that were allowed by their words must be held after all. */
async function findObjections(findings: Finding[], context: ShellInspection): Promise<Finding[]> {
  const { script, ruleSet, files, directories, sandboxed } = context;
  const readers = listSubjects(findings, "reader");
  const confined = listSubjects(findings, "sandbox");
  const byPath = await evaluateGlobs(listSubjects(findings, "rule"), context);

  const known = [...readers, ...listSubjects(findings, "passive")];
  const local = !sandboxed && findLocalProgram(known, context);
  if (local) return [askPerson(`${inlineCode(local)} is a program in the workspace, so it may do more than read`)];
  if (!sandboxed && readers.length > 0 && directories.length >= LIMITS.policy.directories)
    throw new Error("it changes directory too often");
  const checked = ruleSet.plan ? script.commands.filter(({ passive }) => !passive) : readers;
  const tried = [...checked, ...(ruleSet.plan ? [] : confined)].filter(needsTrial);
  if (tried.length * directories.length > LIMITS.presets.trials) throw new Error("it has too many parts");

  const readings: Reading[] = [];
  for (const command of checked) {
    const resolved = await resolveReader(command, files, context);
    if (typeof resolved !== "string") readings.push(...(readers.includes(command) ? resolved : []));
    else if (ruleSet.plan) return [{ verdict: "deny", explanation: `Plan mode only reads. ${resolved}` }];
    else return [askPerson(resolved)];
  }
  if (readers.length + confined.length === 0) return byPath;

  // No rule names what a package runner starts, so it goes with the preset that allowed the runner.
  const commands = [...confined, ...script.commands.filter(({ launched }) => launched)];
  const loss = await findLoss({ ...script, commands }, files, directories);
  if (loss) return [askPerson(`The command would destroy ${loss}, which no snapshot can bring back`)];
  const unresolved = commands.map((command) => ({ command, directories }));
  return [...byPath, ...(await findSecrets([...readings, ...unresolved], context))];
}

const needsTrial = ({ words, lister }: Command): boolean =>
  !!lister || /^(?:git|[ef]?grep|rg)$/.test(programName(words[0]));

/** A program that is taken for the system's, but that the `PATH` finds in the workspace. */
function findLocalProgram(commands: Command[], { files, directories, environment }: ShellInspection) {
  if (!environment.PATH) return undefined;
  const places = environment.PATH.split(delimiter).flatMap((dir) =>
    directories.map((cwd) => resolve(files.root, cwd, dir)),
  );
  const names = [...new Set(commands.map(({ words }) => words[0]?.value ?? ""))];
  const local = [...new Set(places)]
    .flatMap((dir) => names.map((name) => join(dir, name)))
    .find((path) => existsSync(path) && statSync(path).isFile() && files.inside(realpathSync(path)));
  return local && files.shown(local);
}

/** Puts what globs match to path rules: all that is read, and what commands that a rule allows may write. */
async function evaluateGlobs(allowed: Command[], { script, ruleSet, files, directories }: ShellInspection) {
  const hasReadRule = ruleSet.restrictions.some(({ kind }) => kind === "read");
  const read = hasReadRule ? script.commands.flatMap(listPathArguments) : [];
  const accesses = [
    ...read.map((word) => ({ word, access: { kind: "read", guessed: true } as const })),
    ...allowed.flatMap(listWrites),
  ];
  for (const { word, access } of accesses) {
    for (const path of word.kind ? await files.expand(word, directories) : []) {
      const findings = evaluatePath({ ...access, path: files.shown(resolve(path)) }, ruleSet);
      if (findings.length > 0) return findings;
    }
  }
  return [];
}

async function findSecrets(readings: Reading[], context: ShellInspection): Promise<Finding[]> {
  const { script, ruleSet, files, sandboxed, hidden } = context;
  // Read rules bind the files that a search or a link reaches too.
  const byRule = new Map<Finding["rule"], Finding>();
  const onReached = (path: string): void => {
    for (const finding of evaluatePath({ kind: "read", path, guessed: true }, ruleSet))
      byRule.set(finding.rule, finding);
  };
  const isAllowed = (path: string): boolean => allowsSecret(path, ruleSet);
  const isHidden = (path: string): boolean =>
    sandboxed && hidden.some((each) => isWithin(each, resolve(files.root, path)));
  const onDisk = new SecretFinder(files, (path) => isAllowed(path) || isHidden(path), onReached);
  const inHistory = new SecretFinder(files, isAllowed, onReached);

  let secret = await onDisk.inWords([...script.reads, ...script.writes], context);
  for (const { command, directories, listed = [] } of readings) {
    const locale = command.variables?.filter((variable) => /^(?:LANG|LC_ALL)=/.test(variable)) ?? [];
    const environment = { ...context.environment, ...Object.fromEntries(locale.map((each) => each.split("="))) };
    const where = { directories, sandboxed, environment };
    const isGit = programName(command.words[0]) === "git";
    secret ??= await (isGit ? findSecretInGit(command, inHistory, where) : onDisk.inCommand(command, where));
    if (showsContent(command)) secret ??= await onDisk.inListed(listed);
  }
  return [...(secret ? [askForSecret(secret)] : []), ...byRule.values()];
}

/** No rule is suggested for a command that names a secret. This starts no program, since nothing is approved yet. */
async function withdrawSuggestions(findings: Finding[], context: ShellInspection): Promise<Finding[]> {
  const commands = listSubjects(findings, "suggestion");
  if (commands.length === 0) return findings;
  const words = [...context.script.reads, ...commands.filter(showsContent).flatMap(listPathArguments)];
  const finder = new SecretFinder(context.files, (path) => allowsSecret(path, context.ruleSet));
  const secret = await finder.inWords(words, { ...context, sandboxed: true }).catch(errorMessage);
  return secret ? findings.map(({ suggestedRule: _none, ...finding }) => finding) : findings;
}
