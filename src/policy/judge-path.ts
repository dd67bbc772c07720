import { posix } from "node:path";
import { LIMITS } from "../domain/limits.js";
import { pathsIn, targetsIn } from "./arguments.js";
import type { Script } from "./bash/script.js";
import { isOption, programOf, type Word } from "./bash/word.js";
import { gitVerbIndexOf } from "./bash/wrapper-options.js";
import { askPerson, type Finding, guardFindings, quoted } from "./finding.js";
import type { Rulebook } from "./layer.js";
import { relativeTo } from "./path-match.js";
import { protectedPathAt, steersGit } from "./protected-paths.js";
import { onlyReads } from "./read-only.js";

export interface Touch {
  kind: "read" | "write";
  path: string;
  recursive?: boolean;
  /** The path is a command's argument, which the command may or may not write. */
  guessed?: boolean;
}

/** What path rules and protected paths make of a read or a write. */
export function pathFindings({ kind, path, recursive, guessed }: Touch, book: Rulebook): Finding[] {
  const findings = book.guards.flatMap((rule) => {
    if (rule.kind !== kind) return [];
    const match = rule.matches(path, recursive);
    return guardFindings(rule, guessed && match === "yes" ? "maybe" : match, quoted(path));
  });
  if (kind === "read") return findings;
  const listed = protectedPathAt(path, book.protectedPaths, recursive) ?? (!guessed && steersGit(path) && path);
  if (!listed) return findings;
  const explanation = `${quoted(listed)} is protected configuration, which only a person can let an agent change`;
  return [...findings, { verdict: "ask", personal: true, explanation }];
}

/** Whether an allow rule lets the agent read this file although it holds secrets. */
export function allowsSecret(path: string, { operator, agent }: Rulebook): boolean {
  const rules = (operator.default ?? "allow") === "allow" ? [...operator.rules, ...agent.rules] : operator.rules;
  return rules.some((rule) => rule.verdict === "allow" && rule.kind === "read" && rule.matches(path) === "yes");
}

export const readsSecret = (secret: string): Finding =>
  askPerson(`The call reaches ${secret}, and what it reads is sent to the model's provider`);

const REPLACES_DIRECTORIES = new Set(["rm", "mv", "ln"]);

/** The same for the paths that a script spells out. Only the sandbox can stop those that a program finds by itself. */
export function scriptPathFindings(script: Script, book: Rulebook): Finding[] {
  const directories = directoriesOf(script);
  const findingsAt = (word: Word, touch: Omit<Touch, "path">): Finding[] => {
    const unknown = book.guards.filter((rule) => word.dynamic && rule.kind === touch.kind);
    const value = word.value.replace(/^[\w-]+=/, "");
    const paths = value && value.length <= LIMITS.policy.pathChars ? directories.map((dir) => from(dir, value)) : [];
    return [
      ...paths.flatMap((path) =>
        pathFindings({ ...touch, path: relativeTo(book.workspaceDir, posix.normalize(path)) }, book),
      ),
      ...unknown.flatMap((rule) => guardFindings(rule, "maybe", quoted(word.value))),
    ];
  };

  return [
    ...script.reads.flatMap((word) => findingsAt(word, { kind: "read" })),
    ...script.writes.flatMap((word) => findingsAt(word, { kind: "write" })),
    ...script.commands.flatMap((command) => {
      const reads = pathsIn(command).flatMap((word) => findingsAt(word, { kind: "read" }));
      if (onlyReads(command)) return reads;
      const program = programOf(command.words[0]);
      const configures = program === "git" && command.words[gitVerbIndexOf(command.words)]?.value === "config";
      const targets = configures ? [{ value: ".git/config", dynamic: false }] : targetsIn(command);
      const writes = targets.flatMap((word) => {
        const recursive = REPLACES_DIRECTORIES.has(program) && !isOption(word.value) && !/^\.\/?$/.test(word.value);
        return findingsAt(word, { kind: "write", guessed: true, recursive });
      });
      return [...reads, ...writes];
    }),
  ];
}

const from = (dir: string, path: string): string => (/^[/~]/.test(path) ? path : posix.join(dir, path));

/** Every directory that the script may be in, since any `cd` may fail or be skipped. */
export function directoriesOf({ commands }: Pick<Script, "commands">): string[] {
  let directories = ["."];
  for (const { words } of commands) {
    const target = words.at(-1);
    if (!target || words.length < 2 || !/^(?:cd|pushd)$/.test(words[0]?.value ?? "")) continue;
    const entered = directories.map((dir) => from(dir, target.value.slice(0, LIMITS.policy.pathChars)));
    directories = [...new Set([".", ...entered, ...directories])].slice(0, LIMITS.policy.directories);
  }
  return directories;
}
