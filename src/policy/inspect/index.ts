// The part of a judgement that depends on what is on disk: secrets that a call would read, and bytes that it would destroy.
import { stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { isWithin } from "../../domain/containment.js";
import type { Effect, Judgement } from "../../domain/effect.js";
import { messageOf } from "../../domain/errors.js";
import { readScript } from "../bash/script.js";
import { programOf } from "../bash/word.js";
import { askPerson, conclude, type Finding } from "../finding.js";
import { findingsOf } from "../judge.js";
import { allowsSecret, directoriesOf, readsSecret } from "../judge-path.js";
import type { Rulebook } from "../layer.js";
import { WorkspaceFiles } from "./files.js";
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
    const named = resolve(workspaceDir, effect.named ?? effect.path);
    const secret =
      isFile && !isAllowed(files.shown(named)) && (finder.byName(files.shown(named)) ?? (await finder.inFile(path)));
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

  const { environment = {}, hidden = [] } = surroundings;
  const script = readScript(effect.command);
  const place = { directories: directoriesOf(script), sandboxed: effect.confinement === "sandboxed", environment };
  const isHidden = (path: string) => place.sandboxed && hidden.some((each) => isWithin(each, join(workspaceDir, path)));
  const finder = new SecretFinder(files, (path) => isAllowed(path) || isHidden(path));
  // No rule names what a package runner starts, so it goes with the preset that allowed the runner.
  const commands = [...byPreset, ...script.commands.filter(({ launched }) => launched)];

  async function objection(): Promise<Finding | undefined> {
    const loss = await lossIn({ ...script, commands }, files, place.directories);
    if (loss) return askPerson(`The command would destroy ${loss}, which no snapshot can bring back`);
    let secret = await finder.inWords([...script.reads, ...script.writes], place);
    for (const command of commands) {
      secret ??= await (programOf(command.words[0]) === "git"
        ? secretInGit(command, new SecretFinder(files, isAllowed), place)
        : finder.inCommand(command, place));
    }
    return secret ? readsSecret(secret) : undefined;
  }

  const found = await objection().catch((error: unknown) =>
    askPerson(`What the command would read or destroy could not be checked (${messageOf(error)})`),
  );
  return conclude(found ? [found, ...findings] : findings, book);
}
