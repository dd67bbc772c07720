// glob and grep.
import { basename, join } from "node:path";
import { z } from "zod";
import { compileGlob } from "../../domain/glob.js";
import { LIMITS } from "../../domain/limits.js";
import { createMask } from "../../domain/mask.js";
import { firstChars, formatBytes } from "../../domain/text.js";
import { decodeTextFile, readRegularFile } from "./content.js";
import { toolError } from "./errors.js";
import { findMatches, searchLiteral, searchRegExp } from "./line-search.js";
import { type FileScope, listAreaPrefixes, pathSchema } from "./locate.js";
import { correctPath } from "./missing.js";
import { defineReadTool, Listing, toOneLine } from "./read-tools.js";
import { FileWalk } from "./walk.js";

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
    const { scope, location } = context;
    const { pattern } = splitPattern(args, scope);
    const base = findBase(pattern);
    const walk = new FileWalk(context, { wants: compilePattern(pattern), base, namesOnly: true });
    const listing = new Listing(LIMITS.files.globPaths);
    for await (const { shown } of walk.files()) if (!listing.add(toOneLine(shown))) break;
    const meant = await correctPath(scope, location, join(location.path, base));
    const advice = meant ? `Did you mean ${toOneLine(meant)}?` : "Ignored files were not searched.";
    const ifEmpty = `No file matches ${args.pattern}. ${advice}`;
    const more = listing.overflowed && "More files match; use a narrower pattern or path.";
    return { text: listing.text({ ifEmpty, notes: [more, ...walk.notes] }) };
  },
});

/** The directory that a search starts in, and the pattern below it. */
function splitPattern({ pattern, path }: z.infer<typeof globSchema>, scope: FileScope) {
  for (const prefix of listAreaPrefixes(scope)) {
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
    .describe("The exact text to find, or with `regex` a regular expression."),
  regex: z.boolean().nullish().describe("Read the pattern as `grep -E` does. Start it with `(?i)` to ignore case."),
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
    "Finds text or a regular expression in files, line by line, and shows each match as path:line:text. Binary files " +
    "and what .gitignore lists are passed over, unless `path` is itself ignored.",
  schema: grepSchema,
  describe: ({ pattern, path }) => `Search files for: ${pattern}${path ? ` in ${path}` : ""}`,
  path: ({ path }) => path ?? ".",
  async read(args, context) {
    const walk = new FileWalk(context, { wants: compileFileFilter(args.glob), namesOnly: false });
    const maxResults = args.max_count ?? LIMITS.files.defaultGrepResults;
    const listing = new Listing(maxResults);
    const search = args.regex ? searchRegExp(args.pattern, context.signal) : searchLiteral(args.pattern);
    const mask = createMask(context.scope.masked);
    let unread = 0;
    async function* readTexts() {
      for await (const { hostPath, shown } of walk.files()) {
        const bytes = await readRegularFile(hostPath, shown).catch(() => undefined);
        if (!bytes) unread++;
        if (!bytes || walk.withholds(hostPath, bytes)) continue;
        // Masked first, since whether a pattern matches would spell out a secret.
        const text = mask.text(decodeTextFile(bytes)?.text ?? "");
        if (args.regex || text.includes(args.pattern)) yield { path: toOneLine(shown), text };
      }
    }
    const counts = new Map<string, number>();
    for await (const { path, number, line, at } of findMatches(readTexts(), search, () => walk.mayGoOn())) {
      if (args.output_mode === "content") listing.add(`${path}:${number}:${formatExcerpt(line, at)}`);
      else counts.set(path, (counts.get(path) ?? 0) + 1);
      if (listing.overflowed || counts.size > maxResults) break;
    }
    for (const [path, count] of counts) listing.add(args.output_mode === "count" ? `${path}:${count}` : path);
    const notes = [
      listing.overflowed && "There are more matches; narrow the search with path or glob.",
      unread > 0 &&
        `${unread} of the files could not be searched: unreadable, or over ${formatBytes(LIMITS.files.fileBytes)}.`,
      ...walk.notes,
    ];
    return { text: listing.text({ ifEmpty: `No matches.${explainNoMatches(args)}`, notes }) };
  },
});

function compileFileFilter(glob: string | null | undefined): (path: string) => boolean {
  if (!glob) return () => true;
  const matches = compilePattern(glob.replace(/^\/+(?=.)/, ""));
  return glob.includes("/") ? matches : (path) => matches(basename(path));
}

function explainNoMatches({ pattern, regex }: z.infer<typeof grepSchema>): string {
  if (regex) return pattern.includes("\\|") ? " `\\|` is a plain bar; for alternatives, write `|`." : "";
  return /[|*+?[\\^$]/.test(pattern)
    ? " The pattern is literal text, not a regular expression, unless you set `regex`."
    : "";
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

/** The directories that a pattern begins with, as far as they are spelled out. */
const findBase = (pattern: string): string => /^(?:[^/*?[{!\\"]+\/)*/.exec(pattern)?.[0] ?? "";
