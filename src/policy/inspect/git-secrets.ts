// Finds a secret in what a git command would print: a file from the history, a diff, or the configuration.

import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { holdsGitToken } from "../../domain/credentials.js";
import { LIMITS } from "../../domain/limits.js";
import { readFileStart } from "../../os/files.js";
import { type GitContext, queryGit, readGitConfig, switchOffFilters } from "../../workspace/repositories.js";
import type { Command } from "../bash/command.js";
import { parseSearch } from "../bash/options.js";
import { isReadOnly } from "../bash/read-only.js";
import { GIT_TAKES_NEXT } from "../bash/read-only-git.js";
import { isOption, literal } from "../bash/word.js";
import { parseGitCall } from "../bash/wrappers.js";
import { inlineCode } from "../findings.js";
import { findFirst } from "./files.js";
import type { CommandContext, SecretFinder } from "./secrets.js";

const PATCH = /^-[a-zA-Z]*[pucLUSG]|^--(?:patch|unified|word-diff|color-words|cc|check)/;
const SUMMARY = /^(?:-s|--(?:no-patch|quiet|stat|numstat|shortstat|name-only|name-status|raw|summary))(?:=|$)/;
const SPOILS_LISTING = /^--(?:format|pretty|oneline|graph|exit-code|check)(?:=|$)/;

export async function findSecretInGit(
  command: Command,
  finder: SecretFinder,
  context: CommandContext,
): Promise<string | undefined> {
  const { verb, args, dir } = parseGitCall(command.words);
  const values = args.map(({ value }) => value);
  const directories = context.directories.map((each) => resolve(finder.files.root, each, dir)).filter(existsSync);
  const found = await findFirst(directories, (cwd) => {
    const git = { cwd, environment: context.environment };
    return verb === "config" || verb === "remote"
      ? findInConfig(verb, values, git)
      : findInObjects(command, git, finder);
  });
  if (found) return found;
  if (verb === "diff" && (await comparesFiles(values, directories, context))) {
    return finder.inTrees(args, { ...context, directories });
  }
  const opensFiles =
    verb === "blame" || (!isReadOnly(command) && !["status", "log", "diff", "ls-files"].includes(verb));
  return opensFiles || values.includes("--no-index") ? finder.inWords(args, { ...context, directories }) : undefined;
}

/** `git diff` works as `diff -r` outside a repository, and with a path outside it such as /dev/null. */
async function comparesFiles(args: string[], directories: string[], { environment }: CommandContext): Promise<boolean> {
  if (args.includes("/dev/null")) return true;
  if (args.filter((arg) => !isOption(arg)).length < 2) return false;
  const tops = await Promise.all(directories.map((cwd) => findTop({ cwd, environment })));
  return tops.includes(undefined);
}

const findTop = async (git: GitContext) => (await queryGit(["rev-parse", "--show-toplevel"], git))?.trimEnd();

async function findInConfig(verb: string, args: string[], git: GitContext): Promise<string | undefined> {
  if (args.length === 0) return undefined;
  const listsAll = args.some((arg) => /^(?:-l|--list|list|--get-regexp|--get-urlmatch)$/.test(arg));
  const isShown = (key: string): boolean =>
    verb === "remote" ? /^(?:remote|url)\./.test(key) : listsAll || args.some((arg) => arg.toLowerCase() === key);
  const setting = (await readGitConfig(git)).find(
    ({ key, value }) => isShown(key.toLowerCase()) && holdsGitToken(`${key}=${value}`),
  );
  return setting && `a password or token in ${inlineCode(setting.file)}`;
}

async function findInObjects(command: Command, git: GitContext, finder: SecretFinder): Promise<string | undefined> {
  const { verb, args: words } = parseGitCall(command.words);
  const given = words.map(({ value }) => value);
  let args = given;
  if (["show", "cat-file", "diff", "grep"].includes(verb)) {
    // The names that `git describe` prints end in a hash too.
    const objects = given.filter((arg) => !isOption(arg) && /:|(?:^|-g)[\da-f]{4,64}(?:$|\^\{)/i.test(arg));
    if (objects.length > LIMITS.presets.gitObjects)
      throw new Error(`it names over ${LIMITS.presets.gitObjects} git objects`);
    for (const object of objects) {
      const content = await queryGit(["cat-file", "blob", object], git);
      if (content === undefined) continue;
      if (!object.includes(":")) return `the git object ${inlineCode(object)}, which may be any file`;
      const path = object.slice(object.lastIndexOf(":") + 1).replace(/^\.\//, "");
      const found = finder.byName(path) ?? finder.byContent(path, Buffer.from(content));
      if (found) return found;
      args = args.filter((arg) => arg !== object);
    }
    if (args !== given && args.every(isOption)) return undefined;
  }
  // These follow the lines of one file, which they name.
  if (verb === "blame" || args.some((arg) => /^-\w*L/.test(arg) && verb === "log")) {
    const found = args.map((arg) => finder.byName(arg.slice(arg.lastIndexOf(":") + 1))).find(Boolean);
    if (found) return found;
  }

  const listing = toListingCommand(verb, args);
  if (!listing) return undefined;
  // A diff against the working tree would start the configured filters.
  const settings = await switchOffFilters(git);
  const listed = (await queryGit(listing, { ...git, settings })) ?? (await queryGit(["ls-files", "-z"], git)) ?? "";
  const top = (await findTop(git)) ?? git.cwd;
  const printed = new Set(listed.split(/[\0\n]/));
  if (verb === "grep" && isReadOnly(command)) {
    const unmatched = await queryGit(["grep", "-Lz", "--full-name", "--no-color", "--no-textconv", ...given], git);
    for (const entry of unmatched?.split("\0") ?? []) printed.delete(entry);
  }
  const paths = [...printed].map((path) => path.slice(path.lastIndexOf(":") + 1));
  for (const [index, path] of paths.entries()) {
    const onDisk = join(top, path);
    const found =
      finder.byName(finder.files.inside(onDisk) ?? path) ??
      (index < LIMITS.presets.diffFiles &&
        finder.byContent(finder.files.shown(onDisk), readFileStart(onDisk, LIMITS.presets.searchedFileBytes)));
    if (found) return found;
  }
  return undefined;
}

/** A git command that lists the files whose content this one would print. Undefined if it prints none. */
function toListingCommand(verb: string, args: string[]): string[] | undefined {
  const end = args.includes("--") ? args.indexOf("--") : args.length;
  const [before, paths] = [args.slice(0, end), args.slice(end)];
  const namesOnly = ["--name-only", "-z", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all"];
  // This runs outside any sandbox, so only options on the read-only list are passed on.
  const known = before.filter(
    (arg) => isReadOnly({ words: ["git", "log", arg].map(literal) }) && !SUMMARY.test(arg) && !SPOILS_LISTING.test(arg),
  );
  const asksForPatch = before.some((arg) => PATCH.test(arg));
  const printsPatch = asksForPatch || !before.some((arg) => SUMMARY.test(arg));
  const hidesOption = args.some((arg, index) => GIT_TAKES_NEXT.test(arg) && isOption(args[index + 1] ?? "--"));
  if (hidesOption && ["diff", "show", "log"].includes(verb)) throw new Error("an option's value looks like an option");

  switch (verb) {
    case "diff":
      return printsPatch ? ["diff", ...namesOnly, ...known, ...paths] : undefined;
    case "show":
      return printsPatch ? ["show", ...namesOnly, "--format=", ...known, ...paths] : undefined;
    case "log":
      return asksForPatch ? ["log", ...namesOnly, "--format=", ...known, ...paths] : undefined;
    case "stash":
      if (!asksForPatch || (args[0] !== "show" && args[0] !== "list")) return undefined;
      return ["log", ...namesOnly, "--walk-reflogs", "-m", "--format=", "refs/stash"];
    case "status":
      return before.some((arg) => /^-\w*v|^--verbose/.test(arg)) ? ["diff", ...namesOnly, "HEAD"] : undefined;
    case "grep": {
      const { operands, has } = parseSearch("git", before);
      const scope = ["cached", "untracked"].filter((name) => has(name)).map((name) => `--${name}`);
      const places = operands.slice(has("e") ? 0 : 1).filter((operand) => !isOption(operand));
      return ["grep", "-lz", "--full-name", "--no-color", "--no-textconv", ...scope, "-e", "", ...places, ...paths];
    }
    default:
      return undefined;
  }
}
