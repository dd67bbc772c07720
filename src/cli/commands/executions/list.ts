import { ageOf, costOf, PHASE_WORDS, stateOf } from "../../../client/format.js";
import type { ExecutionSummary, Phase } from "../../../client/index.js";
import { HoldfastError } from "../../../domain/errors.js";
import { shortId } from "../../../domain/text.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { note, printJson } from "../../terminal/print.js";
import { printTable } from "../../terminal/table.js";

const PAGE_ITEMS = 100;

interface ListOptions extends Reporting {
  session?: string;
  phase?: string;
  limit: number;
  cursor?: string;
}

/** Takes the API's name for a phase or the word that lists show. */
function phaseOf(text: string): Phase {
  const phases = Object.keys(PHASE_WORDS) as Phase[];
  const phase = phases.find((name) => [name.toLowerCase(), PHASE_WORDS[name]].includes(text.toLowerCase()));
  if (phase) return phase;
  throw new HoldfastError("invalid_request", `"${text}" is not a phase; use one of ${phases.join(", ")}.`);
}

export async function list(options: ListOptions): Promise<void> {
  const filter = { session_id: options.session, phase: options.phase ? phaseOf(options.phase) : undefined };
  const client = await openClient();
  const items: ExecutionSummary[] = [];
  let cursor = options.cursor ?? null;
  do {
    const page = await client.executions.list({
      ...filter,
      cursor,
      limit: Math.min(PAGE_ITEMS, options.limit - items.length),
    });
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor !== null && items.length < options.limit);

  if (options.json) return printJson({ items, next_cursor: cursor });
  printTable(
    ["EXECUTION", "SESSION", "STATE", "STARTED", "COST", "TASK"],
    items.map((item) => [
      shortId(item.id),
      shortId(item.session_id),
      stateOf(item),
      ageOf(item.created_at),
      costOf(item.usage),
      item.title,
    ]),
    filter.phase || filter.session_id
      ? "No execution matches."
      : 'Nothing has run yet. Start with: holdfast run "task"',
  );
  if (cursor !== null) note("There are more; raise --limit to see them.");
}
