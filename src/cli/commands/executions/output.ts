import type { Client } from "../../../client/index.js";
import { commandOf } from "../../../client/narration.js";
import { HoldfastError } from "../../../domain/errors.js";
import { visibleProse } from "../../../domain/visible.js";
import { executionToRead } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { page } from "../../terminal/pager.js";
import { note, printJson } from "../../terminal/print.js";

interface OutputOptions extends Reporting {
  offset?: number;
  limit?: number;
  raw?: boolean;
}

async function latestCommandId(client: Client, executionId: string): Promise<string> {
  const { tool_calls: calls } = await client.executions.get(executionId);
  const call = calls.findLast((each) => commandOf(each) !== undefined && each.output !== undefined);
  if (call) return call.id;
  throw new HoldfastError("not_found", "No command of this execution has finished; name a call from holdfast status.");
}

export async function output(id: string | undefined, call: string | undefined, options: OutputOptions): Promise<void> {
  const client = await openClient();
  const executionId = await executionToRead(client, id);
  const callId = call ?? (await latestCommandId(client, executionId));
  const read = (offset?: number) => client.executions.output(executionId, callId, { offset, limit: options.limit });
  const first = await read(options.offset);
  if (options.json) return printJson(first);

  async function* pieces(): AsyncGenerator<string> {
    let carried = "";
    for (let piece = first; ; piece = await read(piece.next_offset ?? 0)) {
      const last = piece.next_offset === null || options.limit !== undefined;
      const text = carried + piece.text;
      // A page may end in the middle of a CRLF.
      carried = !last && text.endsWith("\r") ? "\r" : "";
      const whole = text.slice(0, text.length - carried.length);
      yield options.raw ? whole : visibleProse(whole);
      if (last) return;
    }
  }
  await page(pieces());
  if (options.limit !== undefined && first.next_offset !== null) {
    note(`\nThere is more, ${first.size} bytes in all; go on with --offset ${first.next_offset}.`);
  }
}
