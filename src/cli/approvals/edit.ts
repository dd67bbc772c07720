import type { Approval } from "../../client/index.js";
import { commandOf } from "../../client/narration.js";
import { HoldfastError, messageOf } from "../../domain/errors.js";
import { isJsonObject, type JsonObject } from "../../domain/json.js";
import { visibleLine } from "../../domain/visible.js";
import { editInEditor } from "../terminal/editor.js";
import { rowsOf } from "../terminal/layout.js";
import { type Asking, choose, readLine, untilKeysRest } from "../terminal/prompts.js";
import { showOffer } from "./show.js";

export function parseArguments(text: string): JsonObject {
  let args: unknown;
  try {
    args = JSON.parse(text);
  } catch (error) {
    throw new HoldfastError("invalid_arguments", `The arguments are not JSON (${messageOf(error)}); correct them.`);
  }
  if (isJsonObject(args)) return args;
  throw new HoldfastError("invalid_arguments", 'The arguments must be a JSON object, such as {"command": "ls"}.');
}

async function confirm(asking: Asking, offer: Approval, args: JsonObject): Promise<JsonObject | undefined> {
  const warning = await showOffer(asking, { ...offer, args }, { title: "Run your edit instead?" });
  await untilKeysRest(asking);
  const kept = await choose(asking, warning, [
    { key: "y", label: "approve the edit", value: true },
    { key: "n", label: "drop the edit", value: false, also: ["escape"] },
  ]);
  // Keys always answer the last card on the screen.
  if (!kept) await showOffer(asking, offer);
  return kept ? args : undefined;
}

/** The arguments that the person approves in place of the offered ones, or undefined if they back out. */
export async function editOffer(asking: Asking, offer: Approval): Promise<JsonObject | undefined> {
  const { screen, keyboard } = asking;
  const command = commandOf(offer);
  if (command === undefined) {
    const saved = editInEditor(keyboard, JSON.stringify(offer.args, null, 2), "arguments.json");
    return confirm(asking, offer, parseArguments(saved));
  }
  const fitsInline = (text: string): boolean =>
    !text.includes("\n") && rowsOf(visibleLine(text), screen.columns - 2).length <= screen.rows / 2;
  const inline = fitsInline(command);
  const edited = inline
    ? await readLine(asking, "Edit the command. Enter runs it, Esc goes back.", command)
    : editInEditor(keyboard, command, "command.sh");
  if (!edited?.trim()) return undefined;
  const args = { ...offer.args, command: edited };
  // A line that was on the screen whole, and escaped, has been read already.
  return inline && fitsInline(edited) ? args : confirm(asking, offer, args);
}
