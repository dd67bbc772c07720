import { access, constants, lstat } from "node:fs/promises";
import { z } from "zod";
import { unlessMissing } from "../../workspace/disk.js";
import { argumentsOf, type Tool } from "../tool.js";
import { decodeText, encodeText, MAX_FILE_BYTES, readWhole, withCrlf } from "./content.js";
import { explainFor, fault } from "./faults.js";
import {
  ABSENT,
  applyChange,
  changedMeanwhile,
  type Intent,
  intentAt,
  locateWritable,
  recoverChange,
  versionAt,
  versionOfContent,
} from "./fenced-change.js";
import { type FileScope, pathSchema } from "./locate.js";
import { replaceText } from "./replace-text.js";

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

/** The new content of a file, from what it holds now, and what to tell the model. */
type Rewrite<Args> = (current: Buffer | undefined, args: Args) => { content: Buffer; report: string };

function rewriting<Args extends { file_path: string }>(
  scope: FileScope,
  rewrite: Rewrite<Args>,
): Pick<Tool<Args>, "serial" | "effect" | "prepare" | "run" | "recover"> {
  async function plan(args: Args) {
    if (args.file_path.endsWith("/")) throw fault(`${args.file_path} names a directory; give a file's name.`);
    const place = await locateWritable(scope, args.file_path);
    const current = await readWhole(place.hostPath, args.file_path).catch(unlessMissing);
    // A rename would replace a read-only file, which a plain write could not.
    if (current) await access(place.hostPath, constants.W_OK);
    const { content, report } = rewrite(current, args);
    if (content.length > MAX_FILE_BYTES) throw fault(`${args.file_path} would be larger than the 32 MiB limit.`);
    const before = current ? versionOfContent(current) : ABSENT;
    const intent: Intent = { path: place.path, before, after: versionOfContent(content), report };
    return { place, content, intent };
  }

  return {
    serial: true,
    effect: async ({ file_path }) => ({ kind: "write", path: (await locateWritable(scope, file_path)).path }),
    prepare: async (args) => (await plan(args).catch(explainFor(args.file_path))).intent,
    async run(call) {
      const explain = explainFor(call.args.file_path);
      const { place, content, intent } = await plan(call.args).catch(explain);
      if (intentAt(place, call).after !== intent.after) throw changedMeanwhile(place.path);
      return applyChange(scope, call, content).catch(explain);
    },
    recover: (call) => recoverChange(scope, call),
  };
}

export function writeFileTool(scope: FileScope): Tool<z.infer<typeof writeSchema>> {
  return {
    name: "write_file",
    description:
      "Creates a file, with any directories that it needs, or replaces all of an existing one, which keeps its " +
      "permissions, encoding and line endings. To change part of a file, use edit_file.",
    ...argumentsOf(writeSchema),
    describe: ({ file_path }) => `Write file: ${file_path}`,
    ...rewriting<z.infer<typeof writeSchema>>(scope, (current, { file_path, content: text }) => {
      const form = current && decodeText(current)?.form;
      const content = form ? encodeText(form.crlf ? withCrlf(text) : text, form) : Buffer.from(text);
      return { content, report: `${current ? "Replaced" : "Created"} ${file_path} (${content.length} bytes).` };
    }),
  };
}

export function editFileTool(scope: FileScope): Tool<z.infer<typeof editSchema>> {
  return {
    name: "edit_file",
    description:
      "Replaces exact text in a file. Read the file first. `old_string` must occur once, so include enough of the " +
      "text around it, unless `replace_all` is set. The file's line endings are kept.",
    ...argumentsOf(editSchema),
    describe: ({ file_path }) => `Edit file: ${file_path}`,
    ...rewriting<z.infer<typeof editSchema>>(scope, (current, args) => {
      if (!current) throw fault(`${args.file_path} does not exist; use write_file to create it.`);
      const decoded = decodeText(current);
      if (!decoded || !encodeText(decoded.text, decoded.form).equals(current)) {
        throw fault(`${args.file_path} is not UTF-8 or UTF-16 text, and an edit would damage it; use a command.`);
      }
      const { text, count } = replaceText(decoded.text, args, MAX_FILE_BYTES);
      const report = `Replaced ${count} ${count === 1 ? "occurrence" : "occurrences"} in ${args.file_path}.`;
      return { content: encodeText(text, decoded.form), report };
    }),
  };
}

export function deleteTool(scope: FileScope): Tool<z.infer<typeof deleteSchema>> {
  const placeOf = (path: string) => locateWritable(scope, path, { keepLink: true });
  return {
    name: "delete",
    description:
      "Removes a file, or a directory with all that it holds. For a symbolic link, it removes only the link.",
    ...argumentsOf(deleteSchema),
    serial: true,
    describe: ({ file_path }) => `Delete: ${file_path}`,
    async effect({ file_path }) {
      const { path, hostPath } = await placeOf(file_path);
      const stats = await lstat(hostPath).catch(() => undefined);
      // What is not there yet may be a directory by the time that the call runs.
      return { kind: "write", path, recursive: stats?.isDirectory() ?? true };
    },
    async prepare({ file_path }) {
      const { path, hostPath } = await placeOf(file_path);
      const before = await versionAt(hostPath).catch(explainFor(file_path));
      if (before === ABSENT) throw fault(`${file_path} does not exist.`);
      return { path, before, after: ABSENT, report: `Deleted ${file_path}.` } satisfies Intent;
    },
    async run(call) {
      intentAt(await placeOf(call.args.file_path), call);
      return applyChange(scope, call, undefined).catch(explainFor(call.args.file_path));
    },
    recover: (call) => recoverChange(scope, call),
  };
}
