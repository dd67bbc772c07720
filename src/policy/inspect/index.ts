// The part of a judgement that depends on what is on disk: secrets that a call would read, and bytes that it would destroy.
import { existsSync, realpathSync, statSync } from "node:fs";
import { stat } from "node:fs/promises";
import { delimiter, join, resolve } from "node:path";
import { isWithin } from "../../domain/containment.js";
import type { Effect, Judgement } from "../../domain/effect.js";
import { messageOf } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { type Command, readScript } from "../bash/script.js";
import { programOf } from "../bash/word.js";
import { askPerson, conclude, type Finding, quoted } from "../finding.js";
import { findingsOf } from "../judge.js";
import { allowsSecret, pathFindings, readsSecret } from "../judge-path.js";
import type { Rulebook } from "../layer.js";
import { WorkspaceFiles, workingDirectories } from "./files.js";
import { secretInGit } from "./git-secrets.js";
import { lossIn } from "./losses.js";
import { SecretFinder } from "./secrets.js";

export interface Surroundings {
  /** That of the agent's commands. */
  environment?: Record<string, string>;
  /** Absolute paths that the sandbox hides, also from an approved command. */
  hidden?: string[];
}

export async function inspect(effect: Effect, book: Rulebook, surroundings: Surroundings): Promise<Judgement> {
  const { workspaceDir } = book;
  if (workspaceDir === undefined) return conclude(findingsOf(effect, book), book);
  const files = new WorkspaceFiles(workspaceDir);
  const isAllowed = (path: string): boolean => allowsSecret(path, book);

  if (effect.kind === "read" || (effect.kind === "write" && effect.reads)) {
    const path = join(workspaceDir, effect.path);
    const isFile = (await stat(path).catch(() => undefined))?.isFile();
    const finder = new SecretFinder(files, isAllowed);
    const named = files.shown(resolve(workspaceDir, effect.named ?? effect.path));
    const otherName = named === effect.path ? undefined : named;
    const secret = isFile && !isAllowed(named) && (finder.byName(otherName) ?? (await finder.inFile(path)));
    const findings = [
      ...(secret ? [readsSecret(secret)] : []),
      ...(effect.kind === "write" ? findingsOf(effect, book) : []),
      ...findingsOf({ kind: "read", path: effect.path, namesOnly: true }, book),
    ];
    return conclude(findings, book);
  }

  const findings = findingsOf(effect, book);
  const byPreset = findings.flatMap(({ byPreset }) => byPreset ?? []);
  if (effect.kind !== "shell" || byPreset.length === 0 || findings.some(({ verdict }) => verdict === "deny")) {
    return conclude(findings, book);
  }

  const objections = await presetObjections(effect, byPreset, { book, files, ...surroundings }).catch(
    (error: unknown) => [
      askPerson(`What the command would read or destroy could not be checked (${messageOf(error)})`),
    ],
  );
  return conclude([...objections, ...findings], book);
}

/** Why a preset does not cover these commands after all. */
async function presetObjections(
  { command: source, confinement }: Extract<Effect, { kind: "shell" }>,
  allowed: Command[],
  { book, files, environment = {}, hidden = [] }: Surroundings & { book: Rulebook; files: WorkspaceFiles },
): Promise<Finding[]> {
  const script = readScript(source);
  const directories = workingDirectories(source, script, files.root);
  const sandboxed = confinement === "sandboxed";
  // No rule names what a package runner starts, so it goes with the preset that allowed the runner.
  const commands = [...allowed, ...script.commands.filter(({ launched }) => launched)];

  if (!sandboxed) {
    if (directories.length >= LIMITS.policy.directories) throw new Error("it changes directory too often");
    const places = (environment.PATH ?? "")
      .split(delimiter)
      .flatMap((dir) => directories.map((cwd) => resolve(files.root, cwd, dir)));
    const local = [...new Set(places)]
      .flatMap((dir) => commands.map(({ words }) => join(dir, words[0]?.value ?? "")))
      .find(
        (path) => environment.PATH && existsSync(path) && statSync(path).isFile() && files.inside(realpathSync(path)),
      );
    if (local)
      return [askPerson(`${quoted(files.shown(local))} is a program in the workspace, so it may do more than read`)];
  }

  const loss = await lossIn({ ...script, commands }, files, directories);
  if (loss) return [askPerson(`The command would destroy ${loss}, which no snapshot can bring back`)];

  // Read rules bind the files that a search or a link reaches too.
  const byRule = new Map<Finding["rule"], Finding>();
  const onReached = (path: string): void => {
    for (const finding of pathFindings({ kind: "read", path, guessed: true }, book)) byRule.set(finding.rule, finding);
  };
  const isAllowed = (path: string): boolean => allowsSecret(path, book);
  const isHidden = (path: string): boolean =>
    sandboxed && hidden.some((each) => isWithin(each, join(files.root, path)));
  const onDisk = new SecretFinder(files, (path) => isAllowed(path) || isHidden(path), onReached);
  const inHistory = new SecretFinder(files, isAllowed, onReached);

  const place = { directories, sandboxed, environment };
  let secret = await onDisk.inWords([...script.reads, ...script.writes], place);
  for (const command of commands) {
    const isGit = programOf(command.words[0]) === "git";
    secret ??= await (isGit ? secretInGit(command, inHistory, place) : onDisk.inCommand(command, place));
  }
  return [...(secret ? [readsSecret(secret)] : []), ...byRule.values()];
}
