import type { Execution } from "../../../client/index.js";
import { shortId } from "../../../domain/text.js";
import { visibleLine } from "../../../domain/visible.js";
import { cardOf, decisionCommandsOf, located } from "../../approvals/card.js";
import { collect } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { hasTerminal } from "../../terminal/keyboard.js";
import { clip, outputColumns } from "../../terminal/layout.js";
import { note, print, printJson } from "../../terminal/print.js";
import { style } from "../../terminal/style.js";

export async function list(options: Reporting): Promise<void> {
  const client = await openClient();
  const offers = await collect(client.approvals.list);
  if (options.json) return printJson(offers);
  if (offers.items.length === 0) return note("Nothing is waiting for approval.");

  const columns = outputColumns();
  let execution: Execution | undefined;
  for (const offer of offers.items) {
    if (execution) print();
    if (execution?.id !== offer.execution_id) {
      execution = await client.executions.get(offer.execution_id);
      const task = visibleLine(execution.title);
      print(`${style.cyan("›")} ${style.bold(clip(task, columns - 2))}`);
    }
    const commands = hasTerminal()
      ? [`holdfast approve ${shortId(offer.id)}  ${style.dim("(or skip, reject)")}`]
      : decisionCommandsOf(offer);
    const card = cardOf(located(offer, execution.workspace), { columns, withRationale: true });
    print([...card, ...commands.map((command) => `  ${command}`)].join("\n"));
  }
}
