import { HoldfastError } from "../../../domain/errors.js";
import { visibleLine } from "../../../domain/visible.js";
import { shortId } from "../../../domain/wording.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { note, print, printJson } from "../../terminal/print.js";
import { targetOf } from "./target.js";

export async function decide(
  action: "keep" | "discard",
  words: string[],
  options: Reporting & { includeUnattributed?: boolean },
): Promise<void> {
  const client = await openClient();
  const { executionId, named, paths } = await targetOf(client, words);
  if (action === "discard" && !named && !paths) {
    const all = `holdfast discard ${shortId(executionId)}`;
    throw new HoldfastError("invalid_request", `Name the paths to discard, or for all of the latest run's: ${all}`);
  }
  const outcome = await client.executions.decideChanges(executionId, {
    action,
    paths,
    include_unattributed: options.includeUnattributed,
  });
  if (options.json) return printJson(outcome);
  for (const path of outcome.paths) print(`${action === "keep" ? "Kept" : "Discarded"} ${visibleLine(path)}`);
  for (const path of outcome.left_in_place) print(`Left ${visibleLine(path)}: it was ignored before, and may be yours`);
  if (outcome.paths.length + outcome.left_in_place.length === 0) note(`There was nothing left to ${action}.`);
}
