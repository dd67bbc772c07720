import { access, constants, lstat } from "node:fs/promises";
import { z } from "zod";
import { LIMITS } from "../../domain/limits.js";
import { createMask } from "../../domain/mask.js";
import { formatBytes } from "../../domain/text.js";
import { ignoreMissing } from "../../os/files.js";
import { type BuiltInTool, defineArguments, type Tool, type ToolBehavior } from "../tool.js";
import { readWhole } from "./content.js";
import { explainFor, fault } from "./faults.js";
import {
  ABSENT,
  applyChange,
  changedMeanwhile,
  type Intent,
  intentAt,
  isContentVersion,
  locateWritable,
  recoverChange,
  versionAt,
  versionOfContent,
} from "./fenced-change.js";
import { type FileScope, type Place, pathSchema } from "./locate.js";
import { editContent, replaceContent } from "./rewrite.js";
import { findOtherNames, surveyDeletion } from "./survey.js";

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

interface Rewrite<Args> {
  /** Whether it replaces all of the file, including what the model has not seen. */
  isWhole: boolean;
  /** The new content of a file, from what it holds now, and what to tell the model. */
  apply(current: Buffer | undefined, args: Args): { content: Buffer; report: string };
}

/** Whether there is a file, and it is no longer as the model last saw it. */
async function isStale({ history }: FileScope, path: string, version: string): Promise<boolean> {
  return version !== ABSENT && ((await history.seenVersion(path)) ?? version) !== version;
}

const staleFault = (path: string) =>
  fault(`${path} has changed since you last read or wrote it, so nothing was done; read it again first.`);

/** Writing into a file changes it under all of its names, so each must be one that the agent may write. */
async function writableLinks(scope: FileScope, place: Place): Promise<string[] | undefined> {
  const stats = await lstat(place.hostPath);
  const links = stats.nlink > 1 ? await findOtherNames(place.root, place.path, stats) : [];
  for (const link of links ?? []) {
    if (!scope.mayWrite(link) || !(await locateWritable(scope, link).catch(() => undefined))) return undefined;
  }
  return links;
}

function rewriting<Args extends { file_path: string }>(
  scope: FileScope,
  rewrite: Rewrite<Args>,
): Pick<Tool<Args>, "serial" | "effect" | "prepare" | "run" | "recover"> {
  async function plan(args: Args) {
    if (args.file_path.endsWith("/")) throw fault(`${args.file_path} names a directory; give a file's name.`);
    const place = await locateWritable(scope, args.file_path);
    const current = await readWhole(place.hostPath, args.file_path).catch(ignoreMissing);
    // A rename would replace a read-only file, which a plain write could not.
    if (current) await access(place.hostPath, constants.W_OK);
    const before = current ? versionOfContent(current) : ABSENT;
    const stale = await isStale(scope, place.path, before);
    if (stale && rewrite.isWhole) throw staleFault(args.file_path);
    const { content, report } = rewrite.apply(current, args);
    if (content.length > LIMITS.files.fileBytes)
      throw fault(`${args.file_path} would be larger than the ${formatBytes(LIMITS.files.fileBytes)} limit.`);
    return { place, content, stale, intent: { path: place.path, before, after: versionOfContent(content), report } };
  }

  async function prepare(args: Args): Promise<Intent> {
    const { place, intent } = await plan(args);
    if (intent.before === ABSENT) return intent;
    const links = await writableLinks(scope, place);
    if (links) return { ...intent, links };
    return {
      ...intent,
      report: `${intent.report} It had hard links that are not yours to change; those keep the old content.`,
    };
  }

  return {
    serial: true,
    effect: async ({ file_path }) => ({ kind: "write", path: (await locateWritable(scope, file_path)).path }),
    prepare: (args) => prepare(args).catch(explainFor(args.file_path)),
    async run(call) {
      const explain = explainFor(call.args.file_path);
      const { place, content, stale, intent } = await plan(call.args).catch(explain);
      const { before, after, links = [] } = intentAt(place, call);
      if (before !== intent.before || after !== intent.after) throw changedMeanwhile(place.path);
      for (const path of [place.path, ...links]) await scope.history.beforeWrite(path, content);
      const outcome = await applyChange(scope, call, content).catch(explain);
      // An edit shows the model nothing of what someone else changed elsewhere in the file.
      if (!stale) scope.history.noteSeen(place.path, after);
      return outcome;
    },
    recover: (call) => recoverChange(scope, call),
  };
}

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
    ...rewriting<z.infer<typeof writeSchema>>(scope, {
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
    ...rewriting<z.infer<typeof editSchema>>(scope, {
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
  const placeOf = (path: string) => locateWritable(scope, path, { keepLink: true });
  return {
    description:
      "Removes a file, or a directory with all that it holds. For a symbolic link, it removes only the link.",
    ...defineArguments(deleteSchema),
    serial: true,
    describe: ({ file_path }) => `Delete: ${file_path}`,
    async effect({ file_path }) {
      const { root, path, hostPath } = await placeOf(file_path);
      const stats = await lstat(hostPath).catch(() => undefined);
      const { irreversible } = await surveyDeletion(root, path).catch(explainFor(file_path));
      // What is not there yet may be a directory by the time that the call runs.
      return { kind: "write", path, recursive: stats?.isDirectory() ?? true, ...(irreversible && { irreversible }) };
    },
    async prepare({ file_path }) {
      const { path, hostPath } = await placeOf(file_path);
      const before = await versionAt(hostPath).catch(explainFor(file_path));
      if (before === ABSENT) throw fault(`${file_path} does not exist.`);
      if (isContentVersion(before) && (await isStale(scope, path, before))) throw staleFault(file_path);
      return { path, before, after: ABSENT, report: `Deleted ${file_path}.` } satisfies Intent;
    },
    async run(call) {
      const explain = explainFor(call.args.file_path);
      const place = await placeOf(call.args.file_path);
      const { path } = intentAt(place, call);
      const { files, irreversible } = await surveyDeletion(place.root, path).catch(explain);
      if (irreversible && call.clearedBy !== "person") throw changedMeanwhile(path);
      await scope.history.beforeDelete(path, files);
      return applyChange(scope, call, undefined).catch(explain);
    },
    recover: (call) => recoverChange(scope, call),
  };
}
