import { stateOf } from "../../../client/format.js";
import { hasEnded } from "../../../domain/phase.js";
import { shortId } from "../../../domain/text.js";
import { executionToSteer, splitOffId } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import { messageFrom } from "../../input.js";
import type { Reporting } from "../../options.js";
import { print, printJson } from "../../terminal/print.js";
import type { Request } from "./index.js";

const REPLIES: Record<Request, (id: string) => string> = {
  pause: (id) => `Pausing ${id}: a running command finishes, and nothing new starts. To go on: holdfast resume ${id}`,
  resume: (id) => `Resumed ${id}. Follow it: holdfast watch ${id}`,
  cancel: (id) => `Cancelling ${id}.`,
};

export async function request(name: Request, id: string | undefined, options: Reporting): Promise<void> {
  const client = await openClient();
  const execution = await client.executions[name](await executionToSteer(client, id, name === "resume"));
  if (options.json) return printJson(execution);
  const shown = shortId(execution.id);
  print(hasEnded(execution.phase) ? `${shown} has ended: ${stateOf(execution)}.` : REPLIES[name](shown));
}

export async function steer(words: string[], options: Reporting): Promise<void> {
  const { id, rest } = splitOffId(words);
  const message = await messageFrom(rest, "The message");
  const client = await openClient();
  const execution = await client.executions.steer(await executionToSteer(client, id), message);
  if (options.json) return printJson(execution);
  const waits = execution.pending_approvals.length > 0 ? " A message approves nothing: it still waits for you." : "";
  print(`Sent to ${shortId(execution.id)}, which reads it at its next step.${waits}`);
}
