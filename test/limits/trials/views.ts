// What is shown to a person: diffs, the terminal's live view and the page's Markdown.

import { reviewPathsSchema } from "../../../src/api/review.js";
import { History } from "../../../src/cli/conversation/history.js";
import { MarkdownStream } from "../../../src/cli/conversation/markdown.js";
import { Transcript } from "../../../src/cli/live/transcript.js";
import { lexMarkdown } from "../../../src/web/components/markdown.js";
import { reviewRig } from "../../control/review/rig.js";
import { tempDir } from "../../support/temp-dir.js";
import { countFiller, cut, filler, refused, type Trials, throwIf, times } from "../trial.js";

async function diffNewFile(bytes: number) {
  const run = await (await reviewRig()).start();
  await run.turn(`yes ${filler(999)} | head -c ${bytes} > a`);
  return (await run.diff())[0];
}

function showOutput(text: string, screen = { columns: 80, redraws: true }): string[] {
  const transcript = new Transcript("aex_1", screen);
  const call = { id: "a", tool: "execute", args: { command: "ls" }, message: "ls", status: "RUNNING" };
  const events = [
    { id: 1, type: "call.updated", call },
    { id: 2, type: "call.output", call_id: "a", text },
  ];
  return [...events.flatMap((event) => transcript.apply(event)), ...transcript.end()];
}

function keepInHistory(texts: string[]) {
  const history = new History(tempDir(), "/shop");
  for (const text of texts) history.add("ses_a", text);
  return history.read();
}

const requireMarkdown = (text: string) => throwIf(!lexMarkdown(text) && "plain text");

export const VIEWS: Trials = {
  "review.fileDiffChars": cut(
    async (size) => {
      const { patch, omitted } = await diffNewFile(size);
      return omitted === "too_large" ? patch.length : countFiller(patch) + Math.floor(size / 1000);
    },
    { margin: 2000 },
  ),
  "review.textFileBytes": refused(
    "binary",
    async (size) => throwIf((await diffNewFile(size)).omitted === "binary" && "binary"),
    { far: 7 },
  ),
  "review.paths": refused("too_big", (size) => reviewPathsSchema.parse(times(size, String))),
  "cli.outputHeadRows": cut((size) => countFiller(showOutput("Q\n".repeat(size) + "a\n".repeat(100)).join()), {
    far: 1000,
  }),
  "cli.outputTailRows": cut((size) => countFiller(showOutput("a\n".repeat(100) + "Q\n".repeat(size)).join()), {
    far: 1000,
  }),
  "cli.rowColumns": cut((size) =>
    Math.max(...showOutput(filler(size), { columns: Number.POSITIVE_INFINITY, redraws: false }).map(countFiller)),
  ),
  "cli.markdownBlockChars": refused("plain text", (size) => {
    const stream = new MarkdownStream();
    const rows = [...stream.push(`**${filler(size - 4)}**`, 80), ...stream.end()];
    throwIf(rows.join().includes("*") && "plain text");
  }),
  "cli.historyMessages": cut((size) => keepInHistory(times(size, String)).length),
  "cli.historyMessageChars": refused("not kept", (size) => throwIf(!keepInHistory([filler(size)])[0] && "not kept")),
  "inbox.markdownChars": refused("plain text", (size) => requireMarkdown(filler(size))),
  "inbox.markdownMarks": refused("plain text", (size) => requireMarkdown("*a ".repeat(size))),
};
