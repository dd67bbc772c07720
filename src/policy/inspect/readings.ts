// Works out what a read-only command is really given: the names behind its globs, the files from `xargs`, its repository.

import { existsSync, realpathSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { LIMITS } from "../../domain/limits.js";
import { readFileStart } from "../../os/files.js";
import { queryGit } from "../../workspace/repositories.js";
import type { Command, FileLister } from "../bash/command.js";
import { listOwnWords } from "../bash/read-only.js";
import { literal, type Word } from "../bash/word.js";
import { parseGitCall } from "../bash/wrappers.js";
import { inlineCode } from "../findings.js";
import { pointsOutside } from "../readers.js";
import type { WorkspaceFiles } from "./files.js";
import type { CommandContext } from "./secrets.js";
import { runTrial, type TrialContext } from "./trial.js";

/** A command as it would run in these directories. */
export interface Reading {
  command: Command;
  directories: readonly string[];
  /** The absolute paths that `xargs` or `find -exec` may add. */
  listed?: string[];
}

/** One reading for each directory that the command may run in, or a sentence on why it may do more than read. */
export async function resolveReader(
  command: Command,
  files: WorkspaceFiles,
  { directories, environment, sandboxed }: CommandContext,
): Promise<Reading[] | string> {
  const readings: Reading[] = [];
  for (const directory of directories) {
    const cwd = resolve(files.root, directory);
    if (!sandboxed && existsSync(cwd) && files.inside(realpathSync(cwd)) === undefined)
      return `${inlineCode(directory)} leads out of the workspace`;
    const trial = { root: files.root, cwd, environment };
    const words: Word[] = [];
    for (const word of listOwnWords(command)) {
      const names = word.dynamic && word.kind !== "text" ? await expandGlob(word, cwd, files) : [];
      const option = names.find((name) => name.startsWith("-"));
      if (option) return `${inlineCode(word.value)} matches ${inlineCode(option)}, which would be taken for an option`;
      for (const name of names.length > 0 ? names : [word.value]) words.push(literal(name));
    }

    const objection = (await findOtherRepository(words, files, trial)) ?? findOwnToolchain(words, cwd);
    if (objection) return objection;
    const names = command.lister && existsSync(`${cwd}/.`) ? await listFiles(command.lister, trial) : [];
    const unclear = names.find((name) => isUnclear(name, command.lister) || pointsOutside(literal(name), files.root));
    if (unclear)
      return `The command would pass on ${inlineCode(unclear)}, which is not plainly a file of the workspace`;
    const listed = names.map((name) => resolve(cwd, name));
    readings.push({ command: { ...command, words, lister: undefined }, directories: [directory], listed });
  }
  return readings;
}

/** The names as bash would pass them. */
async function expandGlob(word: Word, cwd: string, files: WorkspaceFiles): Promise<string[]> {
  const paths = await files.expand(word, [cwd]);
  return paths.map((path) => (isAbsolute(word.value) ? path : path.slice(cwd.length + 1)));
}

async function findOtherRepository(words: Word[], files: WorkspaceFiles, { root, cwd, environment }: TrialContext) {
  if (words[0]?.value !== "git") return undefined;
  const dir = resolve(cwd, parseGitCall(words).dir);
  if (dir === root || !existsSync(`${dir}/.`)) return undefined;
  const findGitDir = (cwd: string) => queryGit(["rev-parse", "--absolute-git-dir"], { cwd, environment });
  const isOwn = files.inside(realpathSync(dir)) !== undefined && (await findGitDir(dir)) === (await findGitDir(root));
  return isOwn ? undefined : `In ${inlineCode(files.shown(dir))}, git would follow another repository's configuration`;
}

/** Rust's tools start the toolchain that a project names by its path, even to print their version. */
function findOwnToolchain(words: Word[], cwd: string): string | undefined {
  if (!/^(?:cargo|rustc)$/.test(words[0]?.value ?? "")) return undefined;
  const file = ["rust-toolchain", "rust-toolchain.toml"].find((name) =>
    /path|[/\\]/.test(readFileStart(join(cwd, name), LIMITS.presets.namedFileBytes)?.toString() ?? ""),
  );
  if (file) return `${inlineCode(file)} may name a toolchain of the project's own, which could do more than read`;
  return dirname(cwd) === cwd ? undefined : findOwnToolchain(words, dirname(cwd));
}

async function listFiles({ words, separator }: FileLister, trial: TrialContext): Promise<string[]> {
  const [program = "", ...args] = words.map(({ value }) => value);
  const output = program === "git" ? await queryGit(args, trial) : await runTrial(program, args, trial);
  const names = output?.split(separator).filter(Boolean) ?? [];
  if (names.length > LIMITS.presets.files) throw new Error(`it reaches over ${LIMITS.presets.files} files`);
  return names;
}

/** Unless names end in NUL, `xargs` splits them at blanks and reads quotes in them. */
const isUnclear = (name: string, lister?: FileLister): boolean =>
  /^-|[\p{Cc}\uFFFD]/u.test(name) || (lister?.separator === "\n" && /[\s'"\\]/.test(name));
