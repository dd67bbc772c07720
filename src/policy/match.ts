// Matches commands, paths and URLs against patterns. A rule that allows matches strictly; one that asks or denies
// matches loosely, so that another spelling does not get around it.
import { isIP } from "node:net";
import { posix } from "node:path";
import picomatch from "picomatch";
import { compileGlob } from "../domain/glob.js";
import type { Command } from "./bash/command.js";
import { isHarmlessVariable } from "./bash/prefixes.js";
import { isOption, literal, mayBecomeOption, programName, type Word } from "./bash/word.js";

/** `maybe` where the answer depends on something that is known only at run time. */
export type Match = "yes" | "maybe" | "no";

export type Pattern =
  /** With `exact`, no further words may follow. */
  | { kind: "command"; words: string[]; variables: string[]; exact: boolean }
  /** What the read-only preset allows of one program, or of one subcommand of git. */
  | { kind: "read-only"; name: string }
  | { kind: "mcp"; matches(server: string, tool: string): boolean }
  | { kind: "extension"; matches(code: { extension: string; tool?: string; revision: string }): boolean }
  | { kind: "fetch"; matches: UrlPattern }
  | { kind: "read" | "write"; matches: PathPattern };

/** For rules that allow: exactly these words, from the first. After a prefix, a glob may name files. */
export function matchesStrictly(pattern: Pattern, command: Command): boolean {
  if (pattern.kind !== "command") return false;
  const matches = ({ words, variables = [] }: Pick<Command, "words" | "variables">): boolean =>
    (!pattern.exact || words.length === pattern.words.length) &&
    pattern.words.every((value, index) => words[index]?.value === value && !words[index].dynamic) &&
    matchesVariables(pattern.variables, variables);
  const { words, within } = command;
  const isMatch = matches(command) || (!!within && within.at < pattern.words.length && matches(within));
  return isMatch && !words[0]?.dynamic && !words.some(mayBecomeOption);
}

/** Those that the rule sets, and besides them only harmless ones. */
function matchesVariables(wanted: string[], given: string[]): boolean {
  const names = new Set(wanted.map((variable) => variable.split("=")[0]));
  const counted = given.filter((variable) => !isHarmlessVariable(variable) || names.has(variable.split("=")[0]));
  return counted.length === wanted.length && counted.every((variable, index) => variable === wanted[index]);
}

/** For rules that ask or deny: the program by any path, and its options in any place. */
export function matchLoosely(pattern: Pattern, { words }: Command): Match {
  if (pattern.kind !== "command") return "no";
  const [program, ...args] = words;
  const [name = "", ...wanted] = pattern.words;
  if (programName(program) !== programName(literal(name))) return program?.dynamic ? "maybe" : "no";
  const open = args.some((word) => word.dynamic);
  if (pattern.exact && args.length > wanted.length && !open) return "no";

  const operands = wanted.filter((value) => !isOption(value));
  const options = wanted.filter(isOption).map((option) => matchOption(option, args));
  const parts = [matchOperands(operands, args), ...options.map((match) => (match === "no" && open ? "maybe" : match))];
  return parts.includes("no") ? "no" : parts.includes("maybe") ? "maybe" : "yes";
}

function matchOperands(wanted: string[], args: Word[]): Match {
  // How many of the wanted operands have been seen, for each way of reading the words so far.
  let readings = new Set([0]);
  let open = false;
  for (const [index, word] of args.entries()) {
    if (readings.size === 0 || readings.has(wanted.length)) break;
    open ||= word.dynamic;
    if (isOption(word.value)) continue;
    const before = args[index - 1]?.value ?? "";
    const skippable = word.dynamic || (isOption(before) && !before.includes("="));
    const advanced = [...readings].filter((seen) => wanted[seen] === word.value).map((seen) => seen + 1);
    readings = new Set([...advanced, ...(skippable ? readings : [])]);
  }
  return readings.has(wanted.length) ? "yes" : open ? "maybe" : "no";
}

function matchOption(option: string, args: Word[]): Match {
  const values = args.map((word) => word.value);
  if (values.some((value) => value === option || value.startsWith(`${option}=`))) return "yes";
  if (option.startsWith("--")) {
    // Most programs take any unambiguous start of a long option.
    return values.some((value) => value.length > 2 && option.startsWith(value)) ? "maybe" : "no";
  }
  // A longer one is a word with a single dash, such as `-delete`, and not a cluster of letters.
  if (option.length > 4) return "no";
  const letters = values.filter((value) => /^-[A-Za-z0-9]+$/.test(value)).join("");
  return [...option.slice(1)].every((letter) => letters.includes(letter)) ? "yes" : "no";
}

/** `recursive` when everything below the path is touched too. */
type PathPattern = (path: string, recursive?: boolean) => Match;

/** As in `.gitignore`: a pattern with no slash matches at any depth, and a directory covers what is in it. */
export function compilePathPattern(glob: string): PathPattern {
  const anchored = glob.replace(/\/$/, "").includes("/");
  const pattern = anchored ? foldPath(glob.replace(/^\//, "")) : `**/${foldPath(glob)}`;
  const options = { dot: true, nonegate: true, noextglob: true, flags: "s" };
  const [self, below] = [compileGlob(pattern, options), compileGlob(`${pattern}/**`, options)];
  const test = (path: string): boolean => self(path) || below(path);
  const { base } = picomatch.scan(pattern);
  return (unfolded, recursive) => {
    const path = foldPath(unfolded);
    if (isOutside(path))
      return !listPathSuffixes(path).some((suffix) => test(suffix)) ? "no" : anchored ? "maybe" : "yes";
    if (test(path)) return "yes";
    if (!recursive) return "no";
    return base && isAtOrBelow(base, path) ? "yes" : isAtOrBelow(path, base || ".") ? "maybe" : "no";
  };
}

/** One spelling for all that a file system may take as the same path. */
export function foldPath(path: string): string {
  const visible = path.replace(/\p{Cf}/gu, "");
  const folded = visible.normalize("NFC").toUpperCase().toLowerCase();
  return posix.normalize(folded).replace(/(?<=.)\/$/, "");
}

export const isOutside = (path: string): boolean => /^(?:\/|~|\.\.(?:\/|$))/.test(path);

export const isAtOrBelow = (path: string, dir: string): boolean =>
  dir === "." || (path.startsWith(dir) && (path[dir.length] ?? "/") === "/");

export const relativeTo = (workspaceDir: string | undefined, path: string): string =>
  workspaceDir && isAtOrBelow(path, workspaceDir) ? `.${path.slice(workspaceDir.length)}` : path;

const MAX_SUFFIXES = 16;

/** Through `..`, `~` or a link, a path from outside may lead into the workspace at any of its parts. */
export function listPathSuffixes(path: string): string[] {
  const parts = path.split("/");
  const suffixes = parts.slice(-MAX_SUFFIXES).map((_part, index) => parts.slice(-index - 1).join("/"));
  return suffixes.filter((suffix) => suffix && !isOutside(suffix));
}

/** `loose` for rules that ask or deny, which also match other ports, schemes and spellings. */
type UrlPattern = (url: URL, loose: boolean) => boolean;

/** Reads `*`, or `[scheme://][*.]host[:port][/path]`. */
export function compileUrlPattern(text: string): UrlPattern | undefined {
  if (text === "*") return (url, loose) => loose || isPublicName(normalizeHost(url));
  const [, scheme, wildcard, rest = ""] = /^(?:(https?):\/\/)?(\*\.)?(.*)$/is.exec(text) ?? [];
  const base = /[*\s?#@]|:\/\//.test(rest) ? undefined : parseUrl(`${scheme ?? "https"}://${rest}`);
  if (!base) return undefined;
  const port = /^[^/]*:(\d+)(?:\/|$)/.exec(rest)?.[1];

  return (url, loose) => {
    if (wildcard ? !normalizeHost(url).endsWith(`.${normalizeHost(base)}`) : normalizeHost(url) !== normalizeHost(base))
      return false;
    const usualPort = url.protocol === "https:" ? "443" : "80";
    const samePort = (url.port || usualPort) === (port ?? usualPort);
    if (loose)
      return (samePort || !port) && hasPathPrefix(normalizeUrlPath(url.pathname), normalizeUrlPath(base.pathname));
    // Some servers decode these into a step out of the allowed path.
    if (base.pathname !== "/" && /%2f|%5c|%25|;/i.test(url.pathname)) return false;
    return samePort && (!scheme || url.protocol === base.protocol) && hasPathPrefix(url.pathname, base.pathname);
  };
}

export const parseUrl = (text: string): URL | undefined => (URL.canParse(text) ? new URL(text) : undefined);

const normalizeHost = (url: URL): string => url.hostname.replace(/\.$/, "");

const isPublicName = (host: string): boolean =>
  host.includes(".") && !isIP(host) && !/\.(?:localhost|local|internal)$/.test(host);

const normalizeUrlPath = (path: string): string =>
  path
    .replace(/%([0-7][0-9a-f])/gi, (_escape, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)))
    .replace(/\/+/g, "/")
    .toLowerCase();

const hasPathPrefix = (path: string, prefix: string): boolean => `${path}/`.startsWith(prefix.replace(/\/?$/, "/"));
