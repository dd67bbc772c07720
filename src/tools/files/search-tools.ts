// glob and grep, and the walk over the workspace that they share.
import { existsSync } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import { setImmediate } from "node:timers/promises";
import picomatch from "picomatch";
import { z } from "zod";
import { FILES_MOUNT } from "../../config/home.js";
import { secretInContent } from "../../domain/credentials.js";
import { LIMITS } from "../../domain/limits.js";
import { firstChars, formatBytes } from "../../domain/text.js";
import { tryOrUndefined } from "../../os/files.js";
import { findCredentialLinks } from "../../policy/inspect/files.js";
import { createIgnoreMatcher, type IgnoreMatcher } from "../../workspace/ignore-rules.js";
import { STAGING_PREFIX } from "../../workspace/live-files.js";
import { defineArguments, runAgain, type ToolBehavior } from "../tool.js";
import { decodeTextFile, readRegularFile, readRegularFileSync, splitLines } from "./content.js";
import { explainSystemError, toolError } from "./errors.js";
import {
  type FileLocation,
  type FileScope,
  formatPath,
  loadSandboxLimits,
  locate,
  pathSchema,
  toReadEffect,
} from "./locate.js";
import { defineReadTool, Listing, toOneLine } from "./read-tools.js";

const globSchema = z.object({
  pattern: z
    .string()
    .min(1)
    .max(LIMITS.files.patternChars)
    .describe("For example `**/*.ts`, `src/*.{js,jsx}` or `*.md`."),
  path: pathSchema.nullish().describe("The directory that the pattern starts in. Default: the workspace."),
});

type GlobArgs = z.infer<typeof globSchema>;

export const globTool = defineReadTool("glob", createGlob);

function createGlob(scope: FileScope): ToolBehavior<GlobArgs> {
  function splitPattern({ pattern, path }: GlobArgs): { path: string; pattern: string } {
    for (const prefix of [scope.workspaceDir, FILES_MOUNT]) {
      if (pattern.startsWith(`${prefix}/`)) return { path: prefix, pattern: pattern.slice(prefix.length + 1) };
    }
    const below = pattern.replace(/^(\.?\/)+/, "");
    if (below === "" || below.split("/").includes("..")) {
      throw toolError(`The pattern ${pattern} names nothing below its directory; put the directory in \`path\`.`);
    }
    return { path: path ?? ".", pattern: below };
  }

  return {
    description:
      "Finds files by name. `*` stays within one directory and `**` crosses any number. " +
      "What .gitignore lists is passed over, unless `path` is itself an ignored directory.",
    ...defineArguments(globSchema),
    describe: ({ pattern, path }) => `Find files: ${pattern}${path ? ` in ${path}` : ""}`,
    effect: async (args) => toReadEffect(await locate(scope, splitPattern(args).path)),
    async run({ args }, { signal }) {
      const { path, pattern } = splitPattern(args);
      const walk = new FileWalk(scope, await locate(scope, path), {
        wants: compileGlob(pattern),
        namesOnly: true,
        signal,
      });
      const listing = new Listing(LIMITS.files.globPaths);
      for await (const { shown } of walk.files()) if (!listing.add(toOneLine(shown))) break;
      const ifEmpty = `No file matches ${args.pattern}. Ignored files were not searched.`;
      const more = listing.overflowed && "More files match; use a narrower pattern or path.";
      return { kind: "finished", text: listing.text({ ifEmpty, notes: [more, ...walk.notes] }) };
    },
    recover: runAgain,
  };
}

const grepSchema = z.object({
  pattern: z
    .string()
    .min(1)
    .max(LIMITS.files.searchTextChars)
    .refine((pattern) => !pattern.includes("\n"), "Search for text within one line")
    .describe("The exact text to find. It is not a regular expression."),
  path: pathSchema.nullish().describe("A directory or a file. Default: the workspace."),
  glob: z
    .string()
    .max(LIMITS.files.patternChars)
    .nullish()
    .describe("Search only files that match, such as `*.py` or `src/**/*.ts`."),
  max_count: z.coerce
    .number()
    .int()
    .positive()
    .nullish()
    .describe(`The most results to show. Default ${LIMITS.files.defaultGrepResults}.`),
  output_mode: z
    .enum(["content", "files_with_matches", "count"])
    .default("content")
    .describe("Show the matching lines, only the files, or a count of lines for each file."),
});

type GrepArgs = z.infer<typeof grepSchema>;

export const grepTool = defineReadTool("grep", createGrep);

function createGrep(scope: FileScope): ToolBehavior<GrepArgs> {
  return {
    description:
      "Finds literal, case-sensitive text in files, and shows each match as path:line:text. Binary files and what " +
      ".gitignore lists are passed over, unless `path` is itself ignored.",
    ...defineArguments(grepSchema),
    describe: ({ pattern, path }) => `Search files for: ${pattern}${path ? ` in ${path}` : ""}`,
    effect: async ({ path }) => toReadEffect(await locate(scope, path ?? ".")),
    async run({ args }, { signal }) {
      const walk = new FileWalk(scope, await locate(scope, args.path ?? "."), {
        wants: compileFileFilter(args.glob),
        namesOnly: false,
        signal,
      });
      const listing = new Listing(args.max_count ?? LIMITS.files.defaultGrepResults);
      let unread = 0;
      for await (const file of walk.files()) {
        // A link's target is either searched under its own name or outside the search.
        if (file.isSymlink) continue;
        const bytes = await readRegularFile(file.hostPath, file.shown).catch(() => undefined);
        if (!bytes) unread++;
        if (!bytes || walk.withholds(file, bytes)) continue;
        if (!formatMatches(file, decodeTextFile(bytes)?.text ?? "", args).every((line) => listing.add(line))) break;
      }
      const notes = [
        listing.overflowed && "There are more matches; narrow the search with path or glob.",
        unread > 0 &&
          `${unread} of the files could not be searched: unreadable, or over ${formatBytes(LIMITS.files.fileBytes)}.`,
        ...walk.notes,
      ];
      const hint = /[|*\\^$]/.test(args.pattern) ? " The pattern is literal text, not a regular expression." : "";
      return { kind: "finished", text: listing.text({ ifEmpty: `No matches.${hint}`, notes }) };
    },
    recover: runAgain,
  };
}

function compileFileFilter(glob: string | null | undefined): (path: string) => boolean {
  if (!glob) return () => true;
  const matches = compileGlob(glob.replace(/^\/+(?=.)/, ""));
  return glob.includes("/") ? matches : (path) => matches(basename(path));
}

function formatMatches({ shown }: FoundFile, text: string, { pattern, output_mode }: GrepArgs): string[] {
  if (!text.includes(pattern)) return [];
  const path = toOneLine(shown);
  if (output_mode === "files_with_matches") return [path];
  const matches = splitLines(text).flatMap((line, index) =>
    line.includes(pattern) ? { line, number: index + 1 } : [],
  );
  if (output_mode === "count") return [`${path}:${matches.length}`];
  return matches.map(({ line, number }) => `${path}:${number}:${formatExcerpt(line, line.indexOf(pattern))}`);
}

function formatExcerpt(line: string, matchAt: number): string {
  if (line.length <= LIMITS.files.grepLineChars) return line;
  const start = firstChars(line, Math.max(0, matchAt - LIMITS.files.grepLineChars / 4)).length;
  const excerpt = firstChars(line.slice(start), LIMITS.files.grepLineChars);
  return `${start > 0 ? "…" : ""}${excerpt}${start + excerpt.length < line.length ? "…" : ""}`;
}

function compileGlob(pattern: string): (path: string) => boolean {
  const names = pattern.split(/[/,]/);
  const stars = (name: string) => name.match(/\*+/g)?.length ?? 0;
  if (
    names.some((name) => stars(name) > LIMITS.files.wildcards) ||
    pattern.split("**").length > LIMITS.files.wildcards + 1
  ) {
    throw toolError(`The pattern ${pattern} has too many wildcards; use a simpler one.`);
  }
  // Route directories such as `(shop)` are common, and picomatch would read them as groups.
  return picomatch(pattern.replace(/(?<!\\)[()|]/g, "\\$&"), { dot: true, noextglob: true });
}

/** How long a walk may keep the event loop, which also carries the heartbeats. */
const SLICE_MS = 10;

interface FoundFile {
  hostPath: string;
  shown: string;
  isSymlink: boolean;
}

/** One pass, in order of path, over the files below a path that git would not ignore and that policy lets be read. */
class FileWalk {
  private readonly deadline = Date.now() + LIMITS.files.searchMs;
  private sliceEnd = Date.now() + SLICE_MS;
  private withheld = 0;
  private timedOut = false;
  private linkTo: ((path: string) => string | undefined) | undefined;

  constructor(
    private readonly scope: FileScope,
    private readonly start: FileLocation,
    private readonly options: { wants: (pathBelow: string) => boolean; namesOnly: boolean; signal: AbortSignal },
  ) {}

  /** What the model must know to read the result rightly. */
  get notes(): (string | false)[] {
    return [
      this.withheld > 0 && `Policy keeps ${this.withheld} of the files out of this search.`,
      this.timedOut && `The search stopped after ${LIMITS.files.searchMs / 1000} seconds; give a narrower path.`,
    ];
  }

  /** Whether a file that the walk found holds a secret. Policy has already evaluated one that the call names. */
  withholds({ hostPath }: FoundFile, content: Buffer): boolean {
    if (hostPath === this.start.hostPath) return false;
    this.linkTo ??= findCredentialLinks(this.start.root);
    const link = this.linkTo(hostPath);
    const isSecret =
      (link !== undefined && !this.scope.mayRead(link)) || secretInContent(hostPath, content) !== undefined;
    if (isSecret) this.withheld++;
    return isSecret;
  }

  async *files(): AsyncGenerator<FoundFile> {
    const { hostPath, path } = this.start;
    const shown = formatPath(this.start, path);
    // Policy has evaluated this very path, as the call's effect.
    if (!(await lstat(hostPath).catch(explainSystemError(shown))).isDirectory()) {
      yield { hostPath, shown, isSymlink: false };
      return;
    }
    const isIgnored = this.ignoreMatcher("");
    // Whoever names an ignored directory means to search it, so only the rules inside it apply.
    yield* this.below(path, path !== "" && isIgnored(`${path}/`) ? this.ignoreMatcher(`${path}/`) : isIgnored);
  }

  private async *below(dir: string, isIgnored: IgnoreMatcher): AsyncGenerator<FoundFile> {
    const { root, innerHome, area } = this.start;
    const entries = await readdir(join(root, dir), { withFileTypes: true }).catch(() => []);
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (Date.now() > this.sliceEnd) {
        await setImmediate();
        this.sliceEnd = Date.now() + SLICE_MS;
      }
      this.options.signal.throwIfAborted();
      this.timedOut ||= Date.now() > this.deadline;
      if (this.timedOut) return;
      const path = join(dir, entry.name);
      const hostPath = join(root, path);
      if (entry.name === ".git" || entry.name.startsWith(STAGING_PREFIX) || hostPath === innerHome) continue;
      if (loadSandboxLimits(this.scope).hidden.includes(hostPath)) continue;
      if (entry.isDirectory()) {
        if (!isIgnored(`${path}/`)) yield* this.below(path, isIgnored);
      } else if (this.options.wants(relative(this.start.hostPath, hostPath)) && !isIgnored(path)) {
        if (area === "workspace" && !this.scope.mayRead(path, { namesOnly: this.options.namesOnly })) this.withheld++;
        else yield { hostPath, shown: formatPath(this.start, path), isSymlink: entry.isSymbolicLink() };
      }
    }
  }

  /** Uses the `.gitignore` files whose paths start with `prefix`. */
  private ignoreMatcher(prefix: string): IgnoreMatcher {
    return createIgnoreMatcher((path) => {
      const hostPath = join(this.start.root, path);
      if (!path.startsWith(prefix) || !existsSync(hostPath)) return undefined;
      return tryOrUndefined(() => readRegularFileSync(hostPath, path).toString());
    });
  }
}
