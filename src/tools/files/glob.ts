import { z } from "zod";
import { FILES_MOUNT } from "../../config/home.js";
import { LIMITS } from "../../domain/limits.js";
import { defineArguments, runAgain, type ToolBehavior } from "../tool.js";
import { fault } from "./faults.js";
import { Listing, oneLine } from "./listing.js";
import { type FileScope, locate, pathSchema, readEffectOf } from "./locate.js";
import { defineReadTool } from "./read-tool.js";
import { matcherOf, Walk } from "./walk.js";

const schema = z.object({
  pattern: z
    .string()
    .min(1)
    .max(LIMITS.files.patternChars)
    .describe("For example `**/*.ts`, `src/*.{js,jsx}` or `*.md`."),
  path: pathSchema.nullish().describe("The directory that the pattern starts in. Default: the workspace."),
});

type Args = z.infer<typeof schema>;

export const globTool = defineReadTool("glob", createGlob);

function createGlob(scope: FileScope): ToolBehavior<Args> {
  function startOf({ pattern, path }: Args): { path: string; pattern: string } {
    for (const prefix of [scope.workspaceDir, FILES_MOUNT]) {
      if (pattern.startsWith(`${prefix}/`)) return { path: prefix, pattern: pattern.slice(prefix.length + 1) };
    }
    const below = pattern.replace(/^(\.?\/)+/, "");
    if (below === "" || below.split("/").includes("..")) {
      throw fault(`The pattern ${pattern} names nothing below its directory; put the directory in \`path\`.`);
    }
    return { path: path ?? ".", pattern: below };
  }

  return {
    description:
      "Finds files by name. `*` stays within one directory and `**` crosses any number. " +
      "What .gitignore lists is passed over, unless `path` is itself an ignored directory.",
    ...defineArguments(schema),
    describe: ({ pattern, path }) => `Find files: ${pattern}${path ? ` in ${path}` : ""}`,
    effect: async (args) => readEffectOf(await locate(scope, startOf(args).path)),
    async run({ args }, { signal }) {
      const { path, pattern } = startOf(args);
      const walk = new Walk(scope, await locate(scope, path), { wants: matcherOf(pattern), namesOnly: true, signal });
      const listing = new Listing(LIMITS.files.globPaths);
      for await (const { shown } of walk.files()) if (!listing.add(oneLine(shown))) break;
      const ifEmpty = `No file matches ${args.pattern}. Ignored files were not searched.`;
      const more = listing.overflowed && "More files match; use a narrower pattern or path.";
      return { kind: "finished", text: listing.text({ ifEmpty, notes: [more, ...walk.notes] }) };
    },
    recover: runAgain,
  };
}
