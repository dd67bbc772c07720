import type { EventBody } from "../api/events.js";
import type { Executions } from "../control/executions.js";

/** What chance decides: when an event was written, and the id that an engine gave its message. */
const UNSTABLE_FIELDS = new Set(["at", "created_at", "expires_at", "message_id", "execution_id"]);

/** Whether two pieces are of one stream. Where a stream is cut depends on timing. */
function continues(last: EventBody, next: EventBody): boolean {
  if (last.type === "text.delta" && next.type === "text.delta") return last.message_id === next.message_id;
  return last.type === "call.output" && next.type === "call.output" && last.call_id === next.call_id;
}

/** One JSON line for each event, with streams joined and the temporary directory's name taken out. */
export async function transcriptOf(executions: Executions, executionId: string, root: string): Promise<string> {
  const joined: EventBody[] = [];
  for (
    let afterId = 0, page = await executions.events(executionId);
    page.length > 0;
    page = await executions.events(executionId, afterId)
  ) {
    for (const { id, ...event } of page) {
      const last = joined.at(-1);
      if (last && "text" in last && "text" in event && continues(last, event)) last.text += event.text;
      else joined.push(event);
      afterId = id;
    }
  }
  const lineOf = (event: EventBody): string =>
    JSON.stringify(event, (key, value: unknown) => (UNSTABLE_FIELDS.has(key) ? undefined : value));
  return joined.map((event) => `${lineOf(event).replaceAll(root, "<root>")}\n`).join("");
}
