// The workspace as it is on disk, for the inspection of one call.

import { type Dirent, existsSync, lstatSync, readdirSync, statSync } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import { setImmediate } from "node:timers/promises";
import { isCredentialFile } from "../../domain/credentials.js";
import { compileGlob } from "../../domain/glob.js";
import { LIMITS } from "../../domain/limits.js";
import { pathWithin } from "../../domain/paths.js";
import { readFileStart } from "../../os/files.js";
import { createIgnoreMatcher, type IgnoreMatcher, loadOuterIgnoreRules } from "../../workspace/ignore-rules.js";
import { findEnclosingRepository } from "../../workspace/repositories.js";
import { listPossibleDirectories, type Script } from "../bash/script.js";
import type { Word } from "../bash/word.js";

const ENTRIES_PER_SLICE = 200;

/** Paths are absolute. Throws once it has been asked to look at more entries than one call may cost. */
export class WorkspaceFiles {
  private entriesSeen = 0;
  private ignoreMatcher: Promise<IgnoreMatcher> | undefined;

  constructor(readonly root: string) {}

  /** Relative to the workspace, or undefined outside it. */
  inside(path: string): string | undefined {
    return pathWithin(this.root, path);
  }

  /** Relative where it can be. */
  shown(path: string): string {
    return this.inside(path) || path;
  }

  async *entries(dir: string): AsyncGenerator<{ path: string; entry: Dirent }> {
    for (const entry of await readdir(dir, { withFileTypes: true }).catch(() => [])) {
      await this.countEntry();
      yield { path: join(dir, entry.name), entry };
    }
  }

  private async countEntry(): Promise<void> {
    if (++this.entriesSeen > LIMITS.presets.files) throw new Error(`it reaches over ${LIMITS.presets.files} files`);
    if (this.entriesSeen % ENTRIES_PER_SLICE === 0) await setImmediate();
  }

  /** The existing paths that a word may stand for in any of these directories. Variables cannot be followed. */
  async expand({ value, dynamic }: Word, directories: readonly string[]): Promise<string[]> {
    const text = dynamic ? value.replace(/^\$(?:PWD|\{PWD\}|\(pwd\))(?=\/|$)/, ".") : value;
    if (text === "" || text.length > LIMITS.files.pathChars) return [];
    const found = new Set<string>();
    for (const pattern of dynamic ? expandBraces(text) : [text]) {
      let paths = pattern.startsWith("/") ? [""] : directories.map((dir) => resolve(this.root, dir));
      for (const _start of paths) await this.countEntry();
      for (const part of pattern.replace(/^\//, "").split("/")) {
        // Not joined, since `link/..` and `link/` depend on where the link leads.
        if (!dynamic || !/[*?[]/.test(part)) paths = paths.map((dir) => `${dir}/${part}`);
        else paths = await this.matching(paths, part);
      }
      for (const path of paths) {
        if (await lstat(path).catch(() => undefined)) found.add(path);
        else if (dynamic && path.includes("\uFFFD")) throw new Error("it reaches a file whose name cannot be read");
      }
    }
    return [...found];
  }

  private async matching(dirs: string[], pattern: string): Promise<string[]> {
    const glob = compileShellGlob(pattern, { dot: false });
    // Outside ASCII, the locale decides what one character is.
    const matches = (name: string) => glob(name) || (/[?[]/.test(pattern) && /[^ -~]/.test(name));
    const paths: string[] = [];
    for (const dir of dirs) {
      for await (const { entry } of this.entries(dir || "/"))
        if (matches(entry.name)) paths.push(`${dir}/${entry.name}`);
    }
    return paths;
  }

  /** Whether ignore rules cover a file in the workspace. Git may track it all the same. */
  async isIgnored(path: string): Promise<boolean> {
    const inner = this.inside(path);
    if (!inner) return false;
    this.ignoreMatcher ??= this.loadIgnoreMatcher();
    return (await this.ignoreMatcher)(inner);
  }

  /** Unlike a snapshot, this applies the rules of an enclosing repository even if it ignores the whole workspace. */
  private async loadIgnoreMatcher(): Promise<IgnoreMatcher> {
    const repository = await findEnclosingRepository(this.root);
    const outerRules = repository ? await loadOuterIgnoreRules(repository, this.root) : [];
    const read = (path: string) => readFileStart(join(this.root, path), LIMITS.workspace.ignoreFileBytes)?.toString();
    return createIgnoreMatcher(read, Buffer.from(outerRules.join("\n"), "latin1").toString());
  }
}

/** What `find` gives for the first item where it finds something. No later item is looked at. */
export async function findFirst<Item>(
  items: Iterable<Item> | AsyncIterable<Item>,
  find: (item: Item) => Promise<string | undefined>,
): Promise<string | undefined> {
  for await (const item of items) {
    const found = await find(item);
    if (found) return found;
  }
  return undefined;
}

/**
 * Tells, for a file on disk, which credential file at the top of the workspace is a link to it. Such a link gives an
 * ordinary name to a secret.
 */
export function findCredentialLinks(root: string): (path: string) => string | undefined {
  const identify = (path: string): string => {
    const stats = existsSync(path) ? statSync(path) : undefined;
    return stats ? `${stats.dev} ${stats.ino}` : path;
  };
  const links = readdirSync(root).filter((name) => {
    const stats = isCredentialFile(name) && lstatSync(join(root, name), { throwIfNoEntry: false });
    return stats && (stats.isSymbolicLink() || (stats.isFile() && stats.nlink > 1));
  });
  const byIdentity = new Map(links.map((name) => [identify(join(root, name)), name]));
  return (path) => (links.length > 0 ? byIdentity.get(identify(path)) : undefined);
}

/** Where the script's commands may run, relative to `cwd`. Only an opening `cd` is sure to take effect. */
export function workingDirectories(source: string, { commands }: Pick<Script, "commands">, cwd: string): string[] {
  const target = commands[0]?.words[1];
  const opensWithCd =
    /^\s*cd +(?:[^\s;&|<>'"\\]+|'[^']+'|"[^"\\]+") *(?:&&|;|\n)/.test(source) && !/(?<![&<>])&(?![&>])/.test(source);
  const isPlain = target && !target.dynamic && !target.value.startsWith("-") && !target.value.includes("..");
  const entered = opensWithCd && isPlain && resolve(cwd, target.value);
  if (!entered || !existsSync(`${entered}/.`)) return listPossibleDirectories({ commands });
  return listPossibleDirectories({ commands: commands.slice(1) }).map((dir) =>
    /^[/~]/.test(dir) ? dir : relative(cwd, join(entered, dir)) || ".",
  );
}

export function compileShellGlob(pattern: string, { dot }: { dot: boolean }): (name: string) => boolean {
  return pattern
    ? compileGlob(pattern, { dot, posix: true, nonegate: true, noextglob: true, flags: "s" })
    : () => false;
}

function expandBraces(text: string): string[] {
  let words = [text];
  for (;;) {
    const next = words.flatMap((word) => {
      const [, before, list, after] = /^(.*?)\{([^{}]*)\}(.*)$/s.exec(word) ?? [];
      return list?.includes(",") ? list.split(",").map((item) => `${before}${item}${after}`) : [word];
    });
    if (next.length > LIMITS.presets.braceWords)
      throw new Error(`its braces expand to over ${LIMITS.presets.braceWords} words`);
    if (next.length === words.length) return words;
    words = next;
  }
}
