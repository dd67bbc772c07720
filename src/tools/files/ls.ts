import type { Dirent } from "node:fs";
import { lstat, readdir, readlink } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { LIMITS } from "../../domain/limits.js";
import { STAGING_PREFIX } from "../../workspace/staging.js";
import { defineArguments, runAgain, type ToolBehavior } from "../tool.js";
import { explainFor, fault } from "./faults.js";
import { Listing, oneLine } from "./listing.js";
import { type FileScope, locate, pathSchema, readEffectOf, shownIn } from "./locate.js";
import { defineReadTool } from "./read-tool.js";

const schema = z.object({ path: pathSchema.default(".").describe("The directory. Default: the workspace.") });

export const lsTool = defineReadTool("ls", createLs);

function createLs(scope: FileScope): ToolBehavior<z.infer<typeof schema>> {
  return {
    description:
      "Lists one directory, hidden and ignored entries included, with the size of each file. " +
      "In every file tool, a path is relative to the workspace, or absolute inside it.",
    ...defineArguments(schema),
    describe: ({ path }) => `List directory: ${path}`,
    effect: async ({ path }) => readEffectOf(await locate(scope, path)),
    async run({ args }) {
      const place = await locate(scope, args.path);
      const stats = await lstat(place.hostPath).catch(explainFor(args.path));
      if (!stats.isDirectory()) throw fault(`${args.path} is not a directory; use read_file to see it.`);
      const entries = (await readdir(place.hostPath, { withFileTypes: true }).catch(explainFor(args.path)))
        .filter(({ name }) => join(place.hostPath, name) !== place.offLimits && !name.startsWith(STAGING_PREFIX))
        .sort((a, b) => (a.name < b.name ? -1 : 1));
      const listing = new Listing(LIMITS.files.lsEntries);
      for (const entry of entries) {
        const detail = await detailOf(entry, join(place.hostPath, entry.name)).catch(() => "");
        if (!listing.add(oneLine(shownIn(place, join(place.path, entry.name))) + detail)) break;
      }
      const more = listing.overflowed && `${entries.length - listing.length} more entries; use glob to pick some.`;
      return { kind: "finished", text: listing.text({ ifEmpty: "The directory is empty.", notes: [more] }) };
    },
    recover: runAgain,
  };
}

async function detailOf(entry: Dirent, hostPath: string): Promise<string> {
  if (entry.isDirectory()) return "/";
  if (entry.isSymbolicLink()) return ` -> ${oneLine(await readlink(hostPath))}`;
  return entry.isFile() ? ` (${(await lstat(hostPath)).size} bytes)` : " (special file)";
}
