import { z } from "zod";
import { LIMITS } from "../../domain/limits.js";
import { createMask } from "../../domain/mask.js";
import { formatBytes, headOf } from "../../domain/text.js";
import { defineArguments, type Finished, runAgain, type ToolBehavior } from "../tool.js";
import { decodeText, imageTypeOf, linesOf, readWhole } from "./content.js";
import { explainFor, fault } from "./faults.js";
import { versionOfContent } from "./fenced-change.js";
import { Listing } from "./listing.js";
import { type FileScope, locate, pathSchema, readEffectOf } from "./locate.js";
import { defineReadTool } from "./read-tool.js";

/** A longer line is shown as several rows, so that all of it can be reached by paging. */
const MAX_ROW_CHARS = 5000;

const schema = z.object({
  file_path: pathSchema.describe("The file to read."),
  offset: z.coerce.number().int().min(0).default(0).describe("How many lines to skip."),
  limit: z.coerce.number().int().min(1).default(LIMITS.files.defaultReadLines).describe("The most lines to show."),
  column: z.coerce.number().int().min(0).default(0).describe("How many characters of the first line to skip."),
});

type Args = z.infer<typeof schema>;

export const readFileTool = defineReadTool("read_file", createReadFile);

function createReadFile(scope: FileScope): ToolBehavior<Args> {
  return {
    description:
      "Shows a text file with line numbers, or an image (PNG, JPEG, GIF, WebP). The number and the tab after it are " +
      "not part of the file. A long file comes in pages, and the end of each says how to get the next.",
    ...defineArguments(schema),
    describe: ({ file_path }) => `Read file: ${file_path}`,
    effect: async ({ file_path }) => readEffectOf(await locate(scope, file_path)),
    async run({ args }) {
      const { area, path, hostPath } = await locate(scope, args.file_path);
      const bytes = await readWhole(hostPath, args.file_path).catch(explainFor(args.file_path));
      if (area === "workspace") scope.history.noteSeen(path, versionOfContent(bytes));
      const mediaType = imageTypeOf(bytes);
      if (mediaType) return imageOf(bytes, mediaType, args.file_path);
      const decoded = decodeText(bytes);
      if (!decoded) throw fault(`${args.file_path} is a binary file of ${bytes.length} bytes, and cannot be shown.`);
      // Masked whole, since a page or a line number could split a secret.
      return { kind: "finished", text: pageOf(linesOf(createMask(scope.masked).text(decoded.text)), args) };
    },
    recover: runAgain,
  };
}

function imageOf(bytes: Buffer, mediaType: string, path: string): Finished {
  if (bytes.length > LIMITS.models.imageBytes) {
    throw fault(
      `${path} is an image of ${bytes.length} bytes, over the ${formatBytes(LIMITS.models.imageBytes)} limit; read a smaller copy.`,
    );
  }
  const media = [{ mediaType, base64: bytes.toString("base64") }];
  return { kind: "finished", text: `${path}: ${mediaType}, ${bytes.length} bytes.`, media };
}

function pageOf(lines: readonly string[], { file_path, offset, limit, column }: Args): string {
  if (lines.length === 0) return `${file_path} is empty.`;
  if (offset >= lines.length)
    throw fault(`${file_path} has ${lines.length} lines, so offset ${offset} is past its end.`);
  const page = new Listing(Number.POSITIVE_INFINITY);
  const continueAt = (next: string) =>
    page.text({ ifEmpty: "", notes: [`The file has ${lines.length} lines. To go on, use ${next}.`] });
  const end = Math.min(lines.length, offset + limit);
  for (let index = offset; index < end; index++) {
    const line = lines[index] ?? "";
    let at = index === offset ? column : 0;
    do {
      const row = headOf(line.slice(at, at + MAX_ROW_CHARS + 1), MAX_ROW_CHARS);
      if (!page.add(`${`${index + 1}${at > 0 ? "+" : ""}`.padStart(6)}\t${row}`)) {
        return continueAt(`offset ${index}${at > 0 ? ` and column ${at}` : ""}`);
      }
      at += row.length;
    } while (at < line.length);
  }
  return end < lines.length ? continueAt(`offset ${end}`) : page.text({ ifEmpty: "" });
}
