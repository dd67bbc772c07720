import { basename } from "node:path";
import { z } from "zod";
import { LIMITS } from "../../domain/limits.js";
import { formatBytes, headOf } from "../../domain/text.js";
import { defineArguments, runAgain, type ToolBehavior } from "../tool.js";
import { decodeText, linesOf, readWhole } from "./content.js";
import { Listing, oneLine } from "./listing.js";
import { type FileScope, locate, pathSchema, readEffectOf } from "./locate.js";
import { defineReadTool } from "./read-tool.js";
import { type FoundFile, matcherOf, Walk } from "./walk.js";

const schema = z.object({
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

type Args = z.infer<typeof schema>;

export const grepTool = defineReadTool("grep", createGrep);

function createGrep(scope: FileScope): ToolBehavior<Args> {
  return {
    description:
      "Finds literal, case-sensitive text in files, and shows each match as path:line:text. Binary files and what " +
      ".gitignore lists are passed over, unless `path` is itself ignored.",
    ...defineArguments(schema),
    describe: ({ pattern, path }) => `Search files for: ${pattern}${path ? ` in ${path}` : ""}`,
    effect: async ({ path }) => readEffectOf(await locate(scope, path ?? ".")),
    async run({ args }, { signal }) {
      const walk = new Walk(scope, await locate(scope, args.path ?? "."), {
        wants: filterOf(args.glob),
        namesOnly: false,
        signal,
      });
      const listing = new Listing(args.max_count ?? LIMITS.files.defaultGrepResults);
      let unread = 0;
      for await (const file of walk.files()) {
        // A link's target is either searched under its own name or outside the search.
        if (file.isSymlink) continue;
        const bytes = await readWhole(file.hostPath, file.shown).catch(() => undefined);
        if (!bytes) unread++;
        if (!bytes || walk.withholds(file, bytes)) continue;
        if (!resultsOf(file, decodeText(bytes)?.text ?? "", args).every((line) => listing.add(line))) break;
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

function filterOf(glob: string | null | undefined): (path: string) => boolean {
  if (!glob) return () => true;
  const matches = matcherOf(glob.replace(/^\/+(?=.)/, ""));
  return glob.includes("/") ? matches : (path) => matches(basename(path));
}

function resultsOf({ shown }: FoundFile, text: string, { pattern, output_mode }: Args): string[] {
  if (!text.includes(pattern)) return [];
  const path = oneLine(shown);
  if (output_mode === "files_with_matches") return [path];
  const matches = linesOf(text).flatMap((line, index) => (line.includes(pattern) ? { line, number: index + 1 } : []));
  if (output_mode === "count") return [`${path}:${matches.length}`];
  return matches.map(({ line, number }) => `${path}:${number}:${excerptOf(line, line.indexOf(pattern))}`);
}

function excerptOf(line: string, matchAt: number): string {
  if (line.length <= LIMITS.files.grepLineChars) return line;
  const start = headOf(line, Math.max(0, matchAt - LIMITS.files.grepLineChars / 4)).length;
  const excerpt = headOf(line.slice(start), LIMITS.files.grepLineChars);
  return `${start > 0 ? "…" : ""}${excerpt}${start + excerpt.length < line.length ? "…" : ""}`;
}
