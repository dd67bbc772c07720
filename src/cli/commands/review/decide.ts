import { HoldfastError } from "../../../domain/errors.js";
import { shortId } from "../../../domain/text.js";
import { visibleLine } from "../../../domain/visible.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { note, print, printJson } from "../../terminal/print.js";
import { targetOf } from "./target.js";

const DONE = { keep: "Kept", discard: "Discarded", undo: "Brought back" };

export async function decide(
  command: "keep" | "discard",
  words: string[],
  options: Reporting & { includeUnattributed?: boolean; stepBack?: boolean; undo?: boolean },
): Promise<void> {
  const action = options.undo ? "undo" : command;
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
    step_back: options.stepBack,
  });
  if (options.json) return printJson(outcome);
  for (const path of outcome.paths) print(`${DONE[action]} ${visibleLine(path)}`);
  if (outcome.paths.length + outcome.left_in_place.length === 0) note(`There was nothing left to ${action}.`);
  for (const notice of outcome.notices ?? []) print(visibleLine(notice));
  if (outcome.undo_command) print(`To undo this discard: ${visibleLine(outcome.undo_command)}`);
}
