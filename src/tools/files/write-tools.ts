// write_file, edit_file and delete. Each records its intent in `prepare`, and saves what it would destroy in `run`.
import type { Stats } from "node:fs";
import { access, constants, lstat, readdir } from "node:fs/promises";
import { z } from "zod";
import { LIMITS } from "../../domain/limits.js";
import { createMask } from "../../domain/mask.js";
import { formatBytes, formatCount } from "../../domain/text.js";
import { ignoreMissing } from "../../os/files.js";
import { formatRawPath, type RawPath, toHostPath, toRawPath } from "../../workspace/raw-path.js";
import { type BuiltInTool, defineArguments, type ToolBehavior } from "../tool.js";
import { readRegularFile } from "./content.js";
import { explainSystemError, toolError } from "./errors.js";
import {
  ABSENT_VERSION,
  applyChange,
  type ChangeIntent,
  changedMeanwhileError,
  computeContentVersion,
  isContentVersion,
  readVersion,
  recoverChange,
  requireIntent,
  toIntentPath,
} from "./fenced-change.js";
import { type FileLocation, type FileScope, locateWritable, pathSchema, toWriteEffect } from "./locate.js";
import { missingFileError } from "./missing.js";
import { type CurrentFile, editContent, replaceContent } from "./rewrite.js";

export const writeFileTool = defineRewriteTool({
  name: "write_file",
  traits: { readOnly: false, changesFiles: "named" },
  description:
    "Creates a file, with any directories that it needs, or replaces all of an existing one, which keeps its " +
    "permissions, encoding and line endings. To change part of a file, use edit_file.",
  schema: z.object({
    file_path: pathSchema.describe("The file to write."),
    content: z.string().describe("All that the file is to hold."),
  }),
  describe: ({ file_path }) => `Write file: ${file_path}`,
  isWhole: true,
  rewrite(file, args) {
    const content = replaceContent(file, args.content);
    return { content, report: `${file.bytes ? "Replaced" : "Created"} ${file.name} (${content.length} bytes).` };
  },
});

export const editFileTool = defineRewriteTool({
  name: "edit_file",
  traits: { readOnly: false, changesFiles: "named", revealsContent: true },
  description:
    "Replaces exact text in a file. Read the file first. `old_string` must occur once, so include enough of the " +
    "text around it, unless `replace_all` is set. The file's line endings are kept.",
  schema: z.object({
    file_path: pathSchema.describe("The file to change."),
    old_string: z.string().min(1).describe("The exact text to replace."),
    new_string: z.string().describe("What to put in its place."),
    replace_all: z.boolean().default(false).describe("Replace every occurrence."),
  }),
  describe: ({ file_path }) => `Edit file: ${file_path}`,
  isWhole: false,
  rewrite(file, edit) {
    const { content, count } = editContent(file, edit);
    return { content, report: `Replaced ${formatCount(count, "occurrence")} in ${file.name}.` };
  },
});

const deleteSchema = z.object({ file_path: pathSchema.describe("The file, link or directory to remove.") });

export const deleteTool: BuiltInTool = {
  name: "delete",
  traits: { readOnly: false, changesFiles: "named", canFailHalfway: true },
  create: createDelete,
};

function createDelete(scope: FileScope): ToolBehavior<z.infer<typeof deleteSchema>> {
  const locateEntry = (path: string) => locateWritable(scope, path, { keepLink: true });
  return {
    description:
      "Removes a file, or a directory with all that it holds. For a symbolic link, it removes only the link.",
    ...defineArguments(deleteSchema),
    serial: true,
    describe: ({ file_path }) => `Delete: ${file_path}`,
    async effect({ file_path }) {
      const location = await locateEntry(file_path);
      const { area, root, path, hostPath } = location;
      if (area === "temp") return { ...toWriteEffect(scope, location), recursive: true };
      const stats = await lstat(hostPath).catch(() => undefined);
      const { irreversible } = await surveyDeletion(root, path).catch(explainSystemError(file_path));
      // What is not there yet may be a directory by the time that the call runs.
      return { kind: "write", path, recursive: stats?.isDirectory() ?? true, ...(irreversible && { irreversible }) };
    },
    async prepare({ file_path }) {
      const location = await locateEntry(file_path);
      const path = toIntentPath(location);
      const before = await readVersion(location.hostPath).catch(explainSystemError(file_path));
      if (before === ABSENT_VERSION) throw await missingFileError(scope, location, file_path);
      if (isContentVersion(before) && (await isStale(scope, path, before))) throw staleFileError(file_path);
      return { path, before, after: ABSENT_VERSION, report: `Deleted ${file_path}.` } satisfies ChangeIntent;
    },
    async run(call) {
      const explain = explainSystemError(call.args.file_path);
      const location = await locateEntry(call.args.file_path);
      const { path } = requireIntent(location, call);
      if (location.area === "workspace") {
        const { files, irreversible } = await surveyDeletion(location.root, path).catch(explain);
        if (irreversible && call.clearedBy !== "person") throw changedMeanwhileError(path);
        await scope.history.beforeDelete(path, files);
      }
      return applyChange(scope, call, undefined).catch(explain);
    },
    recover: (call) => recoverChange(scope, call),
  };
}

interface RewriteTool<Args> extends Omit<BuiltInTool, "create">, Pick<ToolBehavior<Args>, "description" | "describe"> {
  schema: z.ZodType<Args>;
  /** Whether it replaces all of the file, including what the model has not seen. */
  isWhole: boolean;
  /** The new content of the file, and what to tell the model. */
  rewrite(file: CurrentFile, args: Args): { content: Buffer; report: string };
}

function defineRewriteTool<Args extends { file_path: string }>(tool: RewriteTool<Args>): BuiltInTool {
  async function plan(scope: FileScope, args: Args) {
    const name = args.file_path;
    if (name.endsWith("/")) throw toolError(`${name} names a directory; give a file's name.`);
    const location = await locateWritable(scope, name);
    const bytes = await readRegularFile(location.hostPath, name).catch(ignoreMissing);
    if (!bytes && !tool.isWhole) throw await missingFileError(scope, location, name, "; use write_file to create it");
    // A rename would replace a read-only file, which a plain write could not.
    if (bytes) await access(location.hostPath, constants.W_OK);
    const before = bytes ? computeContentVersion(bytes) : ABSENT_VERSION;
    const stale = location.area === "workspace" && (await isStale(scope, location.path, before));
    if (stale && tool.isWhole) throw staleFileError(name);
    const { content, report } = tool.rewrite({ name, bytes, mask: createMask(scope.masked) }, args);
    if (content.length > LIMITS.files.fileBytes)
      throw toolError(`${name} would be larger than the ${formatBytes(LIMITS.files.fileBytes)} limit.`);
    const intent = { path: toIntentPath(location), before, after: computeContentVersion(content), report };
    return { location, content, stale, intent };
  }

  async function prepare(scope: FileScope, args: Args): Promise<ChangeIntent> {
    const { location, intent } = await plan(scope, args);
    if (intent.before === ABSENT_VERSION || location.area === "temp") return intent;
    const links = await findWritableLinks(scope, location);
    if (links) return { ...intent, links };
    const report = `${intent.report} It had hard links that are not yours to change; those keep the old content.`;
    return { ...intent, report };
  }

  const create = (scope: FileScope): ToolBehavior<Args> => ({
    description: tool.description,
    describe: tool.describe,
    ...defineArguments(tool.schema),
    serial: true,
    effect: async ({ file_path }) => toWriteEffect(scope, await locateWritable(scope, file_path)),
    prepare: (args) => prepare(scope, args).catch(explainSystemError(args.file_path)),
    async run(call) {
      const explain = explainSystemError(call.args.file_path);
      const { location, content, stale, intent } = await plan(scope, call.args).catch(explain);
      const { before, after, links = [] } = requireIntent(location, call);
      if (before !== intent.before || after !== intent.after) throw changedMeanwhileError(location.path);
      // A temporary file is no part of the work, so it is neither saved nor reviewed.
      if (location.area === "temp") return applyChange(scope, call, content).catch(explain);
      for (const path of [location.path, ...links]) await scope.history.beforeWrite(path, content);
      const outcome = await applyChange(scope, call, content).catch(explain);
      // An edit shows the model nothing of what someone else changed elsewhere in the file.
      if (!stale) scope.history.noteSeen(location.path, after);
      return outcome;
    },
    recover: (call) => recoverChange(scope, call),
  });
  return { name: tool.name, traits: tool.traits, create };
}

/** Whether there is a file, and it is no longer as the model last saw it. */
async function isStale({ history }: FileScope, path: string, version: string): Promise<boolean> {
  return version !== ABSENT_VERSION && ((await history.seenVersion(path)) ?? version) !== version;
}

const staleFileError = (path: string) =>
  toolError(`${path} has changed since you last read or wrote it, so nothing was done; read it again first.`);

/**
 * The other hard links of a file. Writing into it changes it under all of its names, so this is undefined unless each
 * is among the workspace's own files, and one that the agent may write.
 */
async function findWritableLinks(scope: FileScope, location: FileLocation): Promise<string[] | undefined> {
  const file = await lstat(location.hostPath);
  const links: string[] = [];
  if (file.nlink <= 1) return links;
  let searched = 0;
  // Package managers link these to a store that other projects share.
  for await (const { path, stats } of walkTree(location.root, "", /(^|\/)(\.git|node_modules)$/)) {
    if (stats.ino === file.ino && stats.dev === file.dev && path !== toRawPath(location.path)) {
      const link = formatRawPath(path);
      if (!scope.mayWrite(link) || !(await locateWritable(scope, link).catch(() => undefined))) break;
      if (links.push(link) === file.nlink - 1) return links;
    }
    if (++searched === LIMITS.files.hardLinkSearchFiles) break;
  }
  return undefined;
}

const GIT_DIR = /(^|\/)\.git$/;

/** The files that can be saved before a deletion, and why that is not all, if so. */
async function surveyDeletion(root: string, top: string): Promise<{ files: RawPath[]; irreversible?: string }> {
  const { savedFiles, savedBytes } = LIMITS.files;
  const files: RawPath[] = [];
  let irreversible: string | undefined;
  const lose = (path: RawPath, why: string): void => {
    irreversible ??= `${formatRawPath(path)} ${why}, so deleting it cannot be undone.`;
  };
  let bytes = 0;
  for await (const { path, stats, isClosed } of walkTree(root, toRawPath(top), GIT_DIR)) {
    if (stats.isDirectory() && GIT_DIR.test(path)) lose(path, "holds a repository's history, of which no copy is kept");
    else if (isClosed || (stats.isFile() && !(await isReadable(root, path)))) lose(path, "cannot be read");
    else if (stats.isFile() && stats.size > LIMITS.workspace.storedFileBytes)
      lose(path, `is over ${formatBytes(LIMITS.workspace.storedFileBytes)}, too large to keep a copy of`);
    else if (stats.isFile() || stats.isSymbolicLink()) {
      bytes += stats.size;
      if (files.push(path) <= savedFiles && bytes <= savedBytes) continue;
      irreversible = `${top} holds more than ${savedFiles.toLocaleString("en")} files or ${formatBytes(savedBytes)}, too much to save first, so deleting its ignored and newest files cannot be undone.`;
      return { files: [], irreversible };
    }
  }
  return { files, irreversible };
}

const isReadable = (root: string, path: RawPath): Promise<boolean> =>
  access(toHostPath(root, path), constants.R_OK).then(
    () => true,
    () => false,
  );

interface WalkEntry {
  path: RawPath;
  stats: Stats;
  /** Set for a directory that cannot be listed. */
  isClosed?: boolean;
}

/** The path and all below it, through no link. It names a `skipped` directory, and does not enter it. */
async function* walkTree(root: string, path: RawPath, skipped: RegExp): AsyncGenerator<WalkEntry> {
  const stats = await lstat(toHostPath(root, path)).catch(ignoreMissing);
  if (!stats) return;
  const isEntered = stats.isDirectory() && !skipped.test(path);
  const names = isEntered ? await readdir(toHostPath(root, path), "latin1").catch(() => undefined) : [];
  yield { path, stats, isClosed: !names };
  for (const name of names ?? []) yield* walkTree(root, path ? `${path}/${name}` : name, skipped);
}
