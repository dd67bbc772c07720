// glob and grep, and the walk over the workspace that they share.
import { existsSync } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import { FILES_MOUNT } from "../../config/home.js";
import { secretInContent } from "../../domain/credentials.js";
import { compileGlob } from "../../domain/glob.js";
import { LIMITS } from "../../domain/limits.js";
import { firstChars, formatBytes } from "../../domain/text.js";
import { tryOrUndefined } from "../../os/files.js";
import { findCredentialLinks } from "../../policy/inspect/files.js";
import { createIgnoreMatcher, type IgnoreMatcher } from "../../workspace/ignore-rules.js";
import { STAGING_PREFIX } from "../../workspace/live-files.js";
import { decodeTextFile, readRegularFile, readRegularFileSync, splitLines } from "./content.js";
import { explainSystemError, toolError } from "./errors.js";
import { type FileScope, formatPath, loadSandboxLimits, pathSchema } from "./locate.js";
import { defineReadTool, Listing, type ReadContext, toOneLine } from "./read-tools.js";

const patternSchema = z.string().max(LIMITS.files.patternChars);

const globSchema = z.object({
  pattern: patternSchema.min(1).describe("For example `**/*.ts`, `src/*.{js,jsx}` or `*.md`."),
  path: pathSchema.nullish().describe("The directory that the pattern starts in. Default: the workspace."),
});

export const globTool = defineReadTool({
  name: "glob",
  description:
    "Finds files by name. `*` stays within one directory and `**` crosses any number. " +
    "What .gitignore lists is passed over, unless `path` is itself an ignored directory.",
  schema: globSchema,
  describe: ({ pattern, path }) => `Find files: ${pattern}${path ? ` in ${path}` : ""}`,
  path: (args, scope) => splitPattern(args, scope).path,
  async read(args, context) {
    const { pattern } = splitPattern(args, context.scope);
    const walk = new FileWalk(context, { wants: compilePattern(pattern), namesOnly: true });
    const listing = new Listing(LIMITS.files.globPaths);
    for await (const { shown } of walk.files()) if (!listing.add(toOneLine(shown))) break;
    const ifEmpty = `No file matches ${args.pattern}. Ignored files were not searched.`;
    const more = listing.overflowed && "More files match; use a narrower pattern or path.";
    return { text: listing.text({ ifEmpty, notes: [more, ...walk.notes] }) };
  },
});

/** The directory that a search starts in, and the pattern below it. */
function splitPattern({ pattern, path }: z.infer<typeof globSchema>, scope: FileScope) {
  for (const prefix of [scope.workspaceDir, FILES_MOUNT]) {
    if (pattern.startsWith(`${prefix}/`)) return { path: prefix, pattern: pattern.slice(prefix.length + 1) };
  }
  const below = pattern.replace(/^(\.?\/)+/, "");
  if (below === "" || below.split("/").includes("..")) {
    throw toolError(`The pattern ${pattern} names nothing below its directory; put the directory in \`path\`.`);
  }
  return { path: path ?? ".", pattern: below };
}

const grepSchema = z.object({
  pattern: z
    .string()
    .min(1)
    .max(LIMITS.files.searchTextChars)
    .refine((pattern) => !pattern.includes("\n"), "Search for text within one line")
    .describe("The exact text to find. It is not a regular expression."),
  path: pathSchema.nullish().describe("A directory or a file. Default: the workspace."),
  glob: patternSchema.nullish().describe("Search only files that match, such as `*.py` or `src/**/*.ts`."),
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

export const grepTool = defineReadTool({
  name: "grep",
  description:
    "Finds literal, case-sensitive text in files, and shows each match as path:line:text. Binary files and what " +
    ".gitignore lists are passed over, unless `path` is itself ignored.",
  schema: grepSchema,
  describe: ({ pattern, path }) => `Search files for: ${pattern}${path ? ` in ${path}` : ""}`,
  path: ({ path }) => path ?? ".",
  async read(args, context) {
    const walk = new FileWalk(context, { wants: compileFileFilter(args.glob), namesOnly: false });
    const listing = new Listing(args.max_count ?? LIMITS.files.defaultGrepResults);
    let unread = 0;
    for await (const { hostPath, shown, isSymlink } of walk.files()) {
      // A link's target is either searched under its own name or outside the search.
      if (isSymlink) continue;
      const bytes = await readRegularFile(hostPath, shown).catch(() => undefined);
      if (!bytes) unread++;
      if (!bytes || walk.withholds(hostPath, bytes)) continue;
      listMatches(listing, shown, decodeTextFile(bytes)?.text ?? "", args);
      if (listing.overflowed) break;
    }
    const notes = [
      listing.overflowed && "There are more matches; narrow the search with path or glob.",
      unread > 0 &&
        `${unread} of the files could not be searched: unreadable, or over ${formatBytes(LIMITS.files.fileBytes)}.`,
      ...walk.notes,
    ];
    const hint = /[|*\\^$]/.test(args.pattern) ? " The pattern is literal text, not a regular expression." : "";
    return { text: listing.text({ ifEmpty: `No matches.${hint}`, notes }) };
  },
});

function compileFileFilter(glob: string | null | undefined): (path: string) => boolean {
  if (!glob) return () => true;
  const matches = compilePattern(glob.replace(/^\/+(?=.)/, ""));
  return glob.includes("/") ? matches : (path) => matches(basename(path));
}

/** Stops when the listing is full. */
function listMatches(listing: Listing, shown: string, text: string, args: z.infer<typeof grepSchema>): void {
  const { pattern, output_mode } = args;
  if (!text.includes(pattern)) return;
  const path = toOneLine(shown);
  if (output_mode === "files_with_matches") return void listing.add(path);
  let [number, matches] = [0, 0];
  for (const line of splitLines(text)) {
    number++;
    const matchAt = line.indexOf(pattern);
    if (matchAt < 0) continue;
    matches++;
    if (output_mode === "content" && !listing.add(`${path}:${number}:${formatExcerpt(line, matchAt)}`)) return;
  }
  if (output_mode === "count") listing.add(`${path}:${matches}`);
}

function formatExcerpt(line: string, matchAt: number): string {
  if (line.length <= LIMITS.files.grepLineChars) return line;
  const start = firstChars(line, Math.max(0, matchAt - LIMITS.files.grepLineChars / 4)).length;
  const excerpt = firstChars(line.slice(start), LIMITS.files.grepLineChars);
  return `${start > 0 ? "…" : ""}${excerpt}${start + excerpt.length < line.length ? "…" : ""}`;
}

function compilePattern(pattern: string): (path: string) => boolean {
  // Route directories such as `(shop)` are common, and picomatch would read them as groups.
  return compileGlob(pattern.replace(/(?<!\\)[()|]/g, "\\$&"), { dot: true, noextglob: true });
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
    private readonly context: ReadContext,
    private readonly options: { wants: (pathBelow: string) => boolean; namesOnly: boolean },
  ) {}

  /** What the model must know to read the result rightly. */
  get notes(): (string | false)[] {
    return [
      this.withheld > 0 && `Policy keeps ${this.withheld} of the files out of this search.`,
      this.timedOut && `The search stopped after ${LIMITS.files.searchMs / 1000} seconds; give a narrower path.`,
    ];
  }

  /** Whether a file that the walk found holds a secret. Policy has already evaluated one that the call names. */
  withholds(hostPath: string, content: Buffer): boolean {
    const { scope, location } = this.context;
    if (hostPath === location.hostPath) return false;
    this.linkTo ??= findCredentialLinks(location.root);
    const link = this.linkTo(hostPath);
    const isSecret = (link !== undefined && !scope.mayRead(link)) || secretInContent(hostPath, content) !== undefined;
    if (isSecret) this.withheld++;
    return isSecret;
  }

  async *files(): AsyncGenerator<FoundFile> {
    const { hostPath, path } = this.context.location;
    const shown = formatPath(this.context.location, path);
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
    const { scope, location, signal } = this.context;
    const entries = await readdir(join(location.root, dir), { withFileTypes: true }).catch(() => []);
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (Date.now() > this.sliceEnd) {
        await setImmediate();
        this.sliceEnd = Date.now() + SLICE_MS;
      }
      signal.throwIfAborted();
      this.timedOut ||= Date.now() > this.deadline;
      if (this.timedOut) return;
      const path = join(dir, entry.name);
      const hostPath = join(location.root, path);
      if (entry.name === ".git" || entry.name.startsWith(STAGING_PREFIX) || hostPath === location.innerHome) continue;
      if (loadSandboxLimits(scope).hidden.includes(hostPath)) continue;
      if (entry.isDirectory()) {
        if (!isIgnored(`${path}/`)) yield* this.below(path, isIgnored);
      } else if (this.options.wants(relative(location.hostPath, hostPath)) && !isIgnored(path)) {
        if (location.area === "workspace" && !scope.mayRead(path, { namesOnly: this.options.namesOnly }))
          this.withheld++;
        else yield { hostPath, shown: formatPath(location, path), isSymlink: entry.isSymbolicLink() };
      }
    }
  }

  /** Uses the `.gitignore` files whose paths start with `prefix`. */
  private ignoreMatcher(prefix: string): IgnoreMatcher {
    return createIgnoreMatcher((path) => {
      const hostPath = join(this.context.location.root, path);
      if (!path.startsWith(prefix) || !existsSync(hostPath)) return undefined;
      return tryOrUndefined(() => readRegularFileSync(hostPath, path).toString());
    });
  }
}
