// Asks `grep` or `rg` which files a search would print from. Their filters differ by version, so no copy of them is right.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { parseArgs } from "node:util";
import { LIMITS } from "../../domain/limits.js";
import { findTrustedProgram, SYSTEM_PATH } from "../../os/programs.js";
import type { Command } from "../bash/script.js";

/** The keys in installed packages are public test data, and their files are most of a workspace. */
export const PACKAGE_FOLDERS = ["node_modules", "site-packages"];

const VALUED_LONG = `after-context before-context context exclude exclude-dir glob iglob include max-columns max-count
  max-depth sort type type-not`.split(/\s+/);
/** These would replace the list of files with other output, or colour it. */
const OUTPUT_MODES = "c l L o q color count files-with-matches json only-matching quiet".split(" ");

/** Splits arguments as getopt does, for a search whose options are on the read-only list. */
export function parseSearch(args: string[], valuedNames: string) {
  const valued = [...valuedNames.split(" "), ...VALUED_LONG].map((name) => [name, { type: "string" }] as const);
  const { tokens } = parseArgs({ args, options: Object.fromEntries(valued), strict: false, tokens: true });
  const options = tokens.flatMap((token) => (token.kind === "option" ? token : []));
  return {
    options,
    operands: tokens.flatMap((token) => (token.kind === "positional" ? token.value : [])),
    has: (...names: string[]): boolean => options.some(({ name }) => names.includes(name)),
  };
}

export interface Search {
  /** The files and directories that it names. */
  paths: string[];
  /** The same search, made to list the files that match. Undefined if it enters no directory. */
  listing?: { program: string; args: string[] };
}

/** For a command on the read-only list. */
export function describeSearch({ words }: Command): Search | undefined {
  const [program, ...args] = words.map(({ value }) => value);
  if (program !== "grep" && program !== "rg") return undefined;
  const { options, operands, has } = parseSearch(args, program === "rg" ? "A B C e g m M t T color" : "A B C e m");
  if (has("files")) return { paths: [] };
  const paths = has("e") ? operands : operands.slice(1);
  if (program === "grep" && !has("r", "R", "recursive")) return { paths };

  const kept = options.flatMap(({ name, rawName, value, inlineValue }) => {
    if (OUTPUT_MODES.includes(name)) return [];
    if (value === undefined) return rawName;
    return inlineValue ? `${rawName}${rawName.startsWith("--") ? "=" : ""}${value}` : [rawName, value];
  });
  const skipped = PACKAGE_FOLDERS.map((name) => (program === "rg" ? `--glob=!${name}` : `--exclude-dir=${name}`));
  const places = paths.length > 0 ? [] : ["."];
  return { paths, listing: { program, args: ["-l", "--null", ...kept, ...skipped, "--", ...operands, ...places] } };
}

/** Absolute paths. A program that is not installed finds nothing. */
export async function listMatches(
  { program, args }: NonNullable<Search["listing"]>,
  { root, cwd, environment }: { root: string; cwd: string; environment: Record<string, string> },
): Promise<string[]> {
  const path = findTrustedProgram(program, environment.PATH ?? SYSTEM_PATH, [root]);
  if (!path) return [];
  const options = {
    cwd,
    env: environment,
    timeout: LIMITS.presets.searchMs,
    maxBuffer: LIMITS.presets.searchOutputBytes,
  };
  const output = await new Promise<string>((done, fail) => {
    execFile(path, args, options, (error, stdout, stderr) => {
      // 1 is no match, and 2 a bad pattern or an unreadable file, which the command itself will meet too.
      if (!error || ((error.code === 1 || error.code === 2) && !/unrecognized option/.test(stderr))) done(stdout);
      else fail(new Error(`a trial of the search ${error.killed ? "took too long or found too much" : "failed"}`));
    }).stdin?.end();
  });
  return output
    .split("\0")
    .slice(0, -1)
    .map((name) => {
      // Not joined, since `link/..` depends on where the link leads.
      const file = isAbsolute(name) ? name : `${cwd}/${name}`;
      if (!existsSync(file)) throw new Error("it searches a file whose name cannot be read");
      return file;
    });
}
