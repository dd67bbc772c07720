// ls and read_file, and what every tool that only reads is built from.
import type { Dirent } from "node:fs";
import { lstat, readdir, readlink } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { createMask } from "../../domain/mask.js";
import { firstChars, formatBytes } from "../../domain/text.js";
import { ignoreMissing } from "../../os/files.js";
import { STAGING_PREFIX } from "../../workspace/live-files.js";
import { type BuiltInTool, defineArguments, type Finished, READ_ONLY, runAgain, type ToolBehavior } from "../tool.js";
import { decodeTextFile, detectImageType, readRegularFile, splitLines } from "./content.js";
import { explainSystemError, toolError } from "./errors.js";
import { computeContentVersion } from "./fenced-change.js";
import { type FileScope, formatPath, locate, pathSchema, toReadEffect } from "./locate.js";
import { missingFileError } from "./missing.js";
import type { ReadContext } from "./walk.js";

/** A longer line is shown as several rows, so that all of it can be reached by paging. */
const MAX_ROW_CHARS = 5000;

const ROOM_FOR_NOTES = 1000;

export const lsTool = defineReadTool({
  name: "ls",
  description:
    "Lists one directory, hidden and ignored entries included, with the size of each file. " +
    "In every file tool, a path is relative to the workspace, or absolute inside it.",
  schema: z.object({ path: pathSchema.default(".").describe("The directory. Default: the workspace.") }),
  describe: ({ path }) => `List directory: ${path}`,
  path: ({ path }) => path,
  async read({ path }, { location }) {
    const stats = await lstat(location.hostPath).catch(explainSystemError(path));
    if (!stats.isDirectory()) throw toolError(`${path} is not a directory; use read_file to see it.`);
    const entries = (await readdir(location.hostPath, { withFileTypes: true }).catch(explainSystemError(path)))
      .filter(({ name }) => join(location.hostPath, name) !== location.innerHome && !name.startsWith(STAGING_PREFIX))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    const listing = new Listing(LIMITS.files.lsEntries);
    for (const entry of entries) {
      const detail = await formatEntryDetail(entry, join(location.hostPath, entry.name)).catch(() => "");
      if (!listing.add(toOneLine(formatPath(location, join(location.path, entry.name))) + detail)) break;
    }
    const more = listing.overflowed && `${entries.length - listing.lines.length} more entries; use glob to pick some.`;
    return { text: listing.text({ ifEmpty: "The directory is empty.", notes: [more] }) };
  },
});

async function formatEntryDetail(entry: Dirent, hostPath: string): Promise<string> {
  if (entry.isDirectory()) return "/";
  if (entry.isSymbolicLink()) return ` -> ${toOneLine(await readlink(hostPath))}`;
  return entry.isFile() ? ` (${(await lstat(hostPath)).size} bytes)` : " (special file)";
}

const readFileSchema = z.object({
  file_path: pathSchema.describe("The file to read."),
  offset: z.coerce.number().int().min(0).default(0).describe("How many lines to skip."),
  limit: z.coerce.number().int().min(1).default(LIMITS.files.defaultReadLines).describe("The most lines to show."),
  column: z.coerce.number().int().min(0).default(0).describe("How many characters of the first line to skip."),
});

export const readFileTool = defineReadTool({
  name: "read_file",
  description:
    "Shows a text file with line numbers, or an image (PNG, JPEG, GIF, WebP). The number and the tab after it are " +
    "not part of the file. A long file comes in pages, and the end of each says how to get the next.",
  schema: readFileSchema,
  describe: ({ file_path }) => `Read file: ${file_path}`,
  path: ({ file_path }) => file_path,
  async read(args, { scope, location }) {
    const bytes = await readRegularFile(location.hostPath, args.file_path).catch(explainSystemError(args.file_path));
    if (location.area === "workspace") scope.history.noteSeen(location.path, computeContentVersion(bytes));
    const decoded = decodeTextFile(bytes);
    if (!decoded) return toImageResult(bytes, args.file_path);
    // Masked whole, since a page or a line number could split a secret.
    return { text: formatPage(createMask(scope.masked).text(decoded.text), args) };
  },
});

async function toImageResult(bytes: Buffer, path: string) {
  const mediaType = await detectImageType(bytes);
  if (!mediaType) throw toolError(`${path} is a binary file of ${bytes.length} bytes, and cannot be shown.`);
  if (bytes.length > LIMITS.models.imageBytes) {
    throw toolError(
      `${path} is an image of ${bytes.length} bytes, over the ${formatBytes(LIMITS.models.imageBytes)} limit; read a smaller copy.`,
    );
  }
  const media = [{ mediaType, base64: bytes.toString("base64") }];
  return { text: `${path}: ${mediaType}, ${bytes.length} bytes.`, media };
}

function formatPage(text: string, { file_path, offset, limit, column }: z.infer<typeof readFileSchema>): string {
  // No page has more lines than characters.
  const most = Math.min(limit, LIMITS.executions.resultChars);
  const lines: string[] = [];
  let count = 0;
  for (const line of splitLines(text)) if (count++ >= offset && lines.length < most) lines.push(line);
  if (count === 0) return `${file_path} is empty.`;
  if (offset >= count) throw toolError(`${file_path} has ${count} lines, so offset ${offset} is past its end.`);
  const page = new Listing(Number.POSITIVE_INFINITY);
  const continueAt = (next: string) =>
    page.text({ ifEmpty: "", notes: [`The file has ${count} lines. To go on, use ${next}.`] });
  const end = offset + lines.length;
  for (let index = offset; index < end; index++) {
    const line = lines[index - offset] ?? "";
    let at = index === offset ? column : 0;
    do {
      const row = firstChars(line.slice(at, at + MAX_ROW_CHARS + 1), MAX_ROW_CHARS);
      if (!page.add(`${`${index + 1}${at > 0 ? "+" : ""}`.padStart(6)}\t${row}`)) {
        return continueAt(`offset ${index}${at > 0 ? ` and column ${at}` : ""}`);
      }
      at += row.length;
    } while (at < line.length);
  }
  return end < count ? continueAt(`offset ${end}`) : page.text({ ifEmpty: "" });
}

interface ReadTool<Args> extends Pick<ToolBehavior<Args>, "description" | "describe"> {
  name: string;
  schema: z.ZodType<Args>;
  /** What the call reads. Policy evaluates this path, and `read` is given its location. */
  path(args: Args, scope: FileScope): string;
  read(args: Args, context: ReadContext): Promise<Pick<Finished, "text" | "media">>;
}

export function defineReadTool<Args>({ name, schema, path, read, ...wording }: ReadTool<Args>): BuiltInTool {
  const create = (scope: FileScope): ToolBehavior<Args> => ({
    ...wording,
    ...defineArguments(schema),
    effect: async (args) => toReadEffect(await locate(scope, path(args, scope))),
    async run({ args }, { signal }) {
      try {
        const given = path(args, scope);
        const location = await locate(scope, given);
        const stats = await lstat(location.hostPath).catch(ignoreMissing).catch(explainSystemError(given));
        if (!stats) throw await missingFileError(scope, location, given);
        return { kind: "finished", ...(await read(args, { scope, location, signal })) };
      } catch (error) {
        signal.throwIfAborted();
        // Nothing has changed, and a new turn would only meet the same failure, so the model is told.
        const isForModel = error instanceof HoldfastError && error.code === "invalid_arguments";
        throw isForModel ? error : toolError(`${name} failed: ${errorMessage(error)}.`);
      }
    },
    recover: runAgain,
  });
  return { name, traits: READ_ONLY, create };
}

/** The lines of a result, kept within what the model reads at once. */
export class Listing {
  readonly lines: string[] = [];
  private chars = 0;
  /** Whether a line has been turned away. */
  overflowed = false;

  constructor(private readonly maxLines: number) {}

  /** Returns false, and keeps nothing more, once the result is full. */
  add(line: string): boolean {
    this.chars += line.length + 1;
    this.overflowed ||=
      this.lines.length >= this.maxLines || this.chars > LIMITS.executions.resultChars - ROOM_FOR_NOTES;
    if (!this.overflowed) this.lines.push(line);
    return !this.overflowed;
  }

  text({ ifEmpty, notes = [] }: { ifEmpty: string; notes?: readonly (string | false)[] }): string {
    const body = this.lines.length > 0 ? this.lines : [ifEmpty];
    return [...body, ...notes.flatMap((note) => (note ? `[${note}]` : []))].join("\n");
  }
}

/** A name on one line, so that a file cannot pose as several results. */
export const toOneLine = (path: string): string => (/\p{Cc}/u.test(path) ? JSON.stringify(path) : path);
