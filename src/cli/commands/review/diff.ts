import type { FileDiff } from "../../../api/review.js";
import { everyItem } from "../../../client/index.js";
import { HoldfastError } from "../../../domain/errors.js";
import { visibleCode, visibleLine } from "../../../domain/visible.js";
import { collect } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { page } from "../../terminal/pager.js";
import { note, printJson } from "../../terminal/print.js";
import { style } from "../../terminal/style.js";
import { printTable } from "../../terminal/table.js";
import { targetOf } from "./target.js";

const DECISIONS = { keep: "kept", discard: "discarded" };
const OMISSIONS = {
  binary: "binary",
  too_large: "too large to show",
  not_stored: "no copy is stored",
  secret: "may hold secrets",
  ignored: "ignored, so its old content is hidden",
};

function linesOf({ patch, path, kind, renamed_from, decision, omitted, unattributed }: FileDiff): string[] {
  let inHunk = false;
  const lines = (patch ? patch.replace(/\n$/, "").split("\n") : []).map((line) => {
    inHunk = line.startsWith("@@") || (inHunk && !line.startsWith("diff "));
    const paint = inHunk ? { "@": style.cyan, "+": style.green, "-": style.red }[line.charAt(0)] : style.bold;
    return paint?.(visibleCode(line)) ?? visibleCode(line);
  });
  const remarks = [
    renamed_from ? `renamed from ${visibleLine(renamed_from)}` : !patch && kind,
    decision && DECISIONS[decision],
    omitted && OMISSIONS[omitted],
    unattributed && "unattributed",
  ].filter(Boolean);
  return remarks.length > 0 ? [style.yellow(`# ${visibleLine(path)}: ${remarks.join(", ")}`), ...lines] : lines;
}

const statOf = ({
  kind,
  omitted,
  additions,
  deletions,
  decision,
  path,
  renamed_from,
  unattributed,
}: FileDiff): string[] => [
  kind,
  omitted && omitted !== "ignored" ? OMISSIONS[omitted] : `+${additions} -${deletions}`,
  decision ? DECISIONS[decision] : unattributed ? "unattributed" : "undecided",
  renamed_from ? `${renamed_from} → ${path}` : path,
];

export async function diff(words: string[], options: Reporting & { stat?: boolean; patch?: boolean }): Promise<void> {
  const client = await openClient();
  const { executionId, paths } = await targetOf(client, words);
  if (options.patch) {
    if (paths) throw new HoldfastError("invalid_request", "--patch covers the whole session; leave out the paths.");
    // Only a file or a pipe can take the exact bytes safely.
    if (process.stdout.isTTY) throw new HoldfastError("invalid_request", "Send the patch to a file, or to git apply.");
    const patch = await client.executions.patch(executionId);
    // `git apply` passes over the first lines, which name what is left out.
    const preface = /^(?:#.*\n)*/.exec(new TextDecoder().decode(patch))?.[0] ?? "";
    for (const line of preface.split("\n").filter(Boolean)) note(visibleLine(line.slice(2)));
    return page([patch]);
  }
  let incomplete: string | undefined;
  async function list(query: object) {
    const reply = await client.executions.diff(executionId, { ...query, paths });
    if (reply.incomplete && !incomplete) note(visibleLine(reply.incomplete));
    incomplete = reply.incomplete;
    return reply;
  }
  const none = () =>
    incomplete ? "No change was recorded." : paths ? "None of these paths changed." : "No file changed.";
  if (options.json) return printJson({ ...(await collect(list)), incomplete });
  if (options.stat)
    return printTable(["CHANGE", "LINES", "REVIEW", "PATH"], (await collect(list)).items.map(statOf), none());

  const files = everyItem(list);
  const first = await files.next();
  if (first.done) return note(none());
  await page(
    (async function* () {
      yield `${linesOf(first.value).join("\n")}\n`;
      for await (const file of files) yield `${linesOf(file).join("\n")}\n`;
    })(),
  );
}
