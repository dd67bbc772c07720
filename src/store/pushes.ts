import type { CallRecord } from "../domain/records.js";
import type { Reader } from "./store.js";

/** The last call in which the model asked for this command, whatever an approver then made of it. */
export async function latestCallOfCommand(
  { db }: Reader,
  executionId: string,
  command: string,
): Promise<CallRecord | undefined> {
  const calls = db.selectFrom("calls").selectAll().where("executionId", "=", executionId).where("tool", "=", "execute");
  const all = await calls.orderBy("position").execute();
  return all.findLast(({ args }) => typeof args.command === "string" && args.command.trim() === command);
}
