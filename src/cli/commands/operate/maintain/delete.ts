import { shortId } from "../../../../domain/text.js";
import { visibleLine } from "../../../../domain/visible.js";
import { openClient } from "../../../control-plane.js";
import { print } from "../../../terminal/print.js";

export async function deleteSession(id: string): Promise<void> {
  const client = await openClient();
  const sessionId = id.startsWith("aex_") ? (await client.executions.get(id)).session_id : id;
  await client.sessions.delete(sessionId);
  print(`Deleted the session ${visibleLine(shortId(sessionId))}.`);
}
