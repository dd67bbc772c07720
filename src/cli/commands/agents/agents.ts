import { ageOf } from "../../../client/format.js";
import { shortId } from "../../../domain/text.js";
import { visibleLine } from "../../../domain/visible.js";
import { readAgentFile } from "../../agent-option.js";
import { collect } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { print, printJson } from "../../terminal/print.js";
import { printTable } from "../../terminal/table.js";

export async function list(options: Reporting): Promise<void> {
  const agents = await collect((await openClient()).agents.list);
  if (options.json) return printJson(agents);
  printTable(
    ["AGENT", "HARNESS", "MODEL", "CHANGED", "NAME"],
    agents.items.map(({ id, name, definition, updated_at }) => [
      shortId(id),
      definition.harness ?? "default",
      definition.model ?? "default",
      ageOf(updated_at),
      name,
    ]),
    "No agent is stored. Store one with: holdfast agents create <file>",
  );
}

export async function show(id: string, options: Reporting): Promise<void> {
  const agent = await (await openClient()).agents.get(id);
  printJson(options.json ? agent : agent.definition);
}

export async function create(file: string, options: Reporting): Promise<void> {
  const definition = await readAgentFile(file);
  const agent = await (await openClient()).agents.create(definition);
  if (options.json) printJson(agent);
  else print(agent.id);
}

export async function update(id: string, file: string, options: Reporting): Promise<void> {
  const definition = await readAgentFile(file);
  const agent = await (await openClient()).agents.update(id, definition);
  if (options.json) printJson(agent);
  else print(`Updated ${shortId(agent.id)}.`);
}

export async function remove(id: string): Promise<void> {
  await (await openClient()).agents.delete(id);
  print(`Deleted ${visibleLine(id)}.`);
}
