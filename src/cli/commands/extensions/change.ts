import { shortRevision } from "../../../client/format.js";
import { shortId } from "../../../domain/text.js";
import { visibleLine } from "../../../domain/visible.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { print, printJson } from "../../terminal/print.js";
import { find, type Naming, revisionOf } from "./read.js";

export async function change(verb: "stop" | "start" | "rollback", id: string, options: Naming): Promise<void> {
  const client = await openClient();
  const changed = await client.extensions[verb](await find(client, id, options));
  if (options.json) return printJson(changed);
  const revision = shortRevision(revisionOf(changed));
  const reports = {
    stop: `Stopped ${id}; none of its processes is left.`,
    start: `Started ${id} at ${revision}.`,
    rollback: `Rolled ${id} back to ${revision}. A run that is under way keeps the revision that it has.`,
  };
  print(reports[verb]);
}

export async function remove(id: string, options: Naming): Promise<void> {
  const client = await openClient();
  await client.extensions.delete(await find(client, id, options));
  print(`Deleted ${id}.`);
}

export async function promote(id: string, agent: string, options: Naming): Promise<void> {
  const client = await openClient();
  const extension = await find(client, id, options);
  const revision = revisionOf(extension, options.revision);
  const promoted = await client.extensions.promote(extension, { agent, revision });
  if (options.json) return printJson(promoted);
  print(`Promoted ${id} at ${shortRevision(revision)} to ${shortId(promoted.owner_id)}, for its runs from now on.`);
}

export async function safeMode(state: "on" | "off" | undefined, options: Reporting): Promise<void> {
  const { extensions } = await openClient();
  const mode = await (state ? extensions.setSafeMode(state === "on") : extensions.safeMode());
  if (options.json) return printJson(mode);
  print(
    mode.on ? `Safe mode is on, set by ${visibleLine(mode.set_by ?? "")}: no extension runs.` : "Safe mode is off.",
  );
}
