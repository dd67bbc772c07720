import { ageOf, stateOf, usageOf } from "../../../client/format.js";
import type { ToolCall } from "../../../client/index.js";
import { commandOf } from "../../../client/narration.js";
import { shortId } from "../../../domain/text.js";
import { cardOf, decisionCommandsOf, located } from "../../approvals/card.js";
import { executionToRead } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import { resultLines } from "../../live/ending.js";
import type { Reporting } from "../../options.js";
import { outputColumns } from "../../terminal/layout.js";
import { print, printJson } from "../../terminal/print.js";
import { printFields, tableOf } from "../../terminal/table.js";

function rowOf(call: ToolCall): string[] {
  const status = call.exit_code === undefined ? call.status.toLowerCase().replace("_", " ") : `exit ${call.exit_code}`;
  const command = commandOf(call);
  return [shortId(call.id), status, command === undefined ? call.message : `$ ${command}`];
}

export async function status(id: string | undefined, options: Reporting): Promise<void> {
  const client = await openClient();
  const execution = await client.executions.get(await executionToRead(client, id));
  if (options.json) return printJson(execution);

  const { workspace, error, tool_calls: calls } = execution;
  const columns = outputColumns();
  printFields({
    Execution: execution.id,
    Session: execution.session_id,
    Task: execution.title,
    Model: execution.model,
    State: stateOf(execution),
    Error: error && `${error.message} (${error.code})`,
    Workspace: workspace.path ?? [workspace.repo, workspace.ref].filter(Boolean).join(" at "),
    Started: `${ageOf(execution.created_at)}, by ${execution.submitted_by}`,
    Usage: usageOf(execution.usage),
  });
  const lines = [
    ...(calls.length > 0 ? ["", ...tableOf(["CALL", "STATUS", "WHAT"], calls.map(rowOf), columns)] : []),
    ...execution.pending_approvals.flatMap((offer) => [
      "",
      ...cardOf(located(offer, workspace), { columns, withRationale: true }),
      ...decisionCommandsOf(offer).map((command) => `  ${command}`),
    ]),
    ...resultLines(execution, "", columns),
  ];
  if (lines.length > 0) print(lines.join("\n"));
}
