// write_file, edit_file and delete. Each records its intent in `prepare`, and saves what it would destroy in `run`.
import type { Stats } from "node:fs";
import { access, constants, lstat, readdir } from "node:fs/promises";
import { z } from "zod";
import { LIMITS } from "../../domain/limits.js";
import { createMask } from "../../domain/mask.js";
import { formatBytes } from "../../domain/text.js";
import { ignoreMissing } from "../../os/files.js";
import { formatRawPath, type RawPath, toHostPath, toRawPath } from "../../workspace/raw-path.js";
import { type BuiltInTool, defineArguments, type Tool, type ToolBehavior } from "../tool.js";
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
} from "./fenced-change.js";
import { type FileLocation, type FileScope, locateWritable, pathSchema } from "./locate.js";
import { editContent, replaceContent } from "./rewrite.js";

const writeSchema = z.object({
  file_path: pathSchema.describe("The file to write."),
  content: z.string().describe("All that the file is to hold."),
});

const editSchema = z.object({
  file_path: pathSchema.describe("The file to change."),
  old_string: z.string().min(1).describe("The exact text to replace."),
  new_string: z.string().describe("What to put in its place."),
  replace_all: z.boolean().default(false).describe("Replace every occurrence."),
});

const deleteSchema = z.object({ file_path: pathSchema.describe("The file, link or directory to remove.") });

export const writeFileTool: BuiltInTool = {
  name: "write_file",
  traits: { readOnly: false, changesFiles: "named" },
  create: createWriteFile,
};

function createWriteFile(scope: FileScope): ToolBehavior<z.infer<typeof writeSchema>> {
  return {
    description:
      "Creates a file, with any directories that it needs, or replaces all of an existing one, which keeps its " +
      "permissions, encoding and line endings. To change part of a file, use edit_file.",
    ...defineArguments(writeSchema),
    describe: ({ file_path }) => `Write file: ${file_path}`,
    ...createRewriteSteps<z.infer<typeof writeSchema>>(scope, {
      isWhole: true,
      apply(bytes, { file_path: name, content: text }) {
        const content = replaceContent({ name, bytes, mask: createMask(scope.masked) }, text);
        return { content, report: `${bytes ? "Replaced" : "Created"} ${name} (${content.length} bytes).` };
      },
    }),
  };
}

export const editFileTool: BuiltInTool = {
  name: "edit_file",
  traits: { readOnly: false, changesFiles: "named", revealsContent: true },
  create: createEditFile,
};

function createEditFile(scope: FileScope): ToolBehavior<z.infer<typeof editSchema>> {
  return {
    description:
      "Replaces exact text in a file. Read the file first. `old_string` must occur once, so include enough of the " +
      "text around it, unless `replace_all` is set. The file's line endings are kept.",
    ...defineArguments(editSchema),
    describe: ({ file_path }) => `Edit file: ${file_path}`,
    ...createRewriteSteps<z.infer<typeof editSchema>>(scope, {
      isWhole: false,
      apply(bytes, { file_path: name, ...edit }) {
        const { content, count } = editContent({ name, bytes, mask: createMask(scope.masked) }, edit);
        return { content, report: `Replaced ${count} ${count === 1 ? "occurrence" : "occurrences"} in ${name}.` };
      },
    }),
  };
}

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
      const { root, path, hostPath } = await locateEntry(file_path);
      const stats = await lstat(hostPath).catch(() => undefined);
      const { irreversible } = await surveyDeletion(root, path).catch(explainSystemError(file_path));
      // What is not there yet may be a directory by the time that the call runs.
      return { kind: "write", path, recursive: stats?.isDirectory() ?? true, ...(irreversible && { irreversible }) };
    },
    async prepare({ file_path }) {
      const { path, hostPath } = await locateEntry(file_path);
      const before = await readVersion(hostPath).catch(explainSystemError(file_path));
      if (before === ABSENT_VERSION) throw toolError(`${file_path} does not exist.`);
      if (isContentVersion(before) && (await isStale(scope, path, before))) throw staleFileError(file_path);
      return { path, before, after: ABSENT_VERSION, report: `Deleted ${file_path}.` } satisfies ChangeIntent;
    },
    async run(call) {
      const explain = explainSystemError(call.args.file_path);
      const location = await locateEntry(call.args.file_path);
      const { path } = requireIntent(location, call);
      const { files, irreversible } = await surveyDeletion(location.root, path).catch(explain);
      if (irreversible && call.clearedBy !== "person") throw changedMeanwhileError(path);
      await scope.history.beforeDelete(path, files);
      return applyChange(scope, call, undefined).catch(explain);
    },
    recover: (call) => recoverChange(scope, call),
  };
}

interface Rewrite<Args> {
  /** Whether it replaces all of the file, including what the model has not seen. */
  isWhole: boolean;
  /** The new content of a file, from what it holds now, and what to tell the model. */
  apply(current: Buffer | undefined, args: Args): { content: Buffer; report: string };
}

function createRewriteSteps<Args extends { file_path: string }>(
  scope: FileScope,
  rewrite: Rewrite<Args>,
): Pick<Tool<Args>, "serial" | "effect" | "prepare" | "run" | "recover"> {
  async function plan(args: Args) {
    if (args.file_path.endsWith("/")) throw toolError(`${args.file_path} names a directory; give a file's name.`);
    const location = await locateWritable(scope, args.file_path);
    const current = await readRegularFile(location.hostPath, args.file_path).catch(ignoreMissing);
    // A rename would replace a read-only file, which a plain write could not.
    if (current) await access(location.hostPath, constants.W_OK);
    const before = current ? computeContentVersion(current) : ABSENT_VERSION;
    const stale = await isStale(scope, location.path, before);
    if (stale && rewrite.isWhole) throw staleFileError(args.file_path);
    const { content, report } = rewrite.apply(current, args);
    if (content.length > LIMITS.files.fileBytes)
      throw toolError(`${args.file_path} would be larger than the ${formatBytes(LIMITS.files.fileBytes)} limit.`);
    return {
      place: location,
      content,
      stale,
      intent: { path: location.path, before, after: computeContentVersion(content), report },
    };
  }

  async function prepare(args: Args): Promise<ChangeIntent> {
    const { place: location, intent } = await plan(args);
    if (intent.before === ABSENT_VERSION) return intent;
    const links = await findWritableLinks(scope, location);
    if (links) return { ...intent, links };
    return {
      ...intent,
      report: `${intent.report} It had hard links that are not yours to change; those keep the old content.`,
    };
  }

  return {
    serial: true,
    effect: async ({ file_path }) => ({ kind: "write", path: (await locateWritable(scope, file_path)).path }),
    prepare: (args) => prepare(args).catch(explainSystemError(args.file_path)),
    async run(call) {
      const explain = explainSystemError(call.args.file_path);
      const { place: location, content, stale, intent } = await plan(call.args).catch(explain);
      const { before, after, links = [] } = requireIntent(location, call);
      if (before !== intent.before || after !== intent.after) throw changedMeanwhileError(location.path);
      for (const path of [location.path, ...links]) await scope.history.beforeWrite(path, content);
      const outcome = await applyChange(scope, call, content).catch(explain);
      // An edit shows the model nothing of what someone else changed elsewhere in the file.
      if (!stale) scope.history.noteSeen(location.path, after);
      return outcome;
    },
    recover: (call) => recoverChange(scope, call),
  };
}

/** Whether there is a file, and it is no longer as the model last saw it. */
async function isStale({ history }: FileScope, path: string, version: string): Promise<boolean> {
  return version !== ABSENT_VERSION && ((await history.seenVersion(path)) ?? version) !== version;
}

const staleFileError = (path: string) =>
  toolError(`${path} has changed since you last read or wrote it, so nothing was done; read it again first.`);

/** Writing into a file changes it under all of its names, so each must be one that the agent may write. */
async function findWritableLinks(scope: FileScope, location: FileLocation): Promise<string[] | undefined> {
  const stats = await lstat(location.hostPath);
  const links = stats.nlink > 1 ? await findOtherNames(location.root, location.path, stats) : [];
  for (const link of links ?? []) {
    if (!scope.mayWrite(link) || !(await locateWritable(scope, link).catch(() => undefined))) return undefined;
  }
  return links;
}

/** The other hard links of a file, or undefined unless all of them are among the workspace's own files. */
async function findOtherNames(root: string, name: string, file: Stats): Promise<string[] | undefined> {
  const others: string[] = [];
  let searched = 0;
  // Package managers link these to a store that other projects share.
  for await (const { path, stats } of walkTree(root, "", /(^|\/)(\.git|node_modules)$/)) {
    if (stats.ino === file.ino && stats.dev === file.dev && path !== toRawPath(name)) others.push(formatRawPath(path));
    if (others.length === file.nlink - 1) return others;
    if (++searched === LIMITS.files.hardLinkSearchFiles) break;
  }
  return undefined;
}

const GIT_DIR = /(^|\/)\.git$/;

interface Deletion {
  /** What can be saved first. */
  files: RawPath[];
  /** Why that is not all, if so. */
  irreversible?: string;
}

async function surveyDeletion(root: string, top: string): Promise<Deletion> {
  const deletion: Deletion = { files: [] };
  const lose = (path: RawPath, why: string): void => {
    deletion.irreversible ??= `${formatRawPath(path)} ${why}, so deleting it cannot be undone.`;
  };
  let bytes = 0;
  for await (const { path, stats, isClosed } of walkTree(root, toRawPath(top), GIT_DIR)) {
    if (stats.isDirectory() && GIT_DIR.test(path)) lose(path, "holds a repository's history, of which no copy is kept");
    else if (isClosed || (stats.isFile() && !(await isReadable(root, path)))) lose(path, "cannot be read");
    else if (stats.isFile() && stats.size > LIMITS.workspace.storedFileBytes)
      lose(path, `is over ${formatBytes(LIMITS.workspace.storedFileBytes)}, too large to keep a copy of`);
    else if (stats.isFile() || stats.isSymbolicLink()) {
      bytes += stats.size;
      if (deletion.files.push(path) <= LIMITS.files.savedFiles && bytes <= LIMITS.files.savedBytes) continue;
      const irreversible = `${top} holds more than ${LIMITS.files.savedFiles.toLocaleString("en")} files or ${formatBytes(LIMITS.files.savedBytes)}, too much to save first, so deleting its ignored and newest files cannot be undone.`;
      return { files: [], irreversible };
    }
  }
  return deletion;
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
