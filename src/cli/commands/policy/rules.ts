import { ageOf } from "../../../client/format.js";
import { shortId } from "../../../domain/text.js";
import { visibleLine } from "../../../domain/visible.js";
import { collect } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { print, printJson } from "../../terminal/print.js";
import { printTable } from "../../terminal/table.js";

export async function list(options: Reporting): Promise<void> {
  const rules = await collect((await openClient()).rules.list);
  if (options.json) return printJson(rules);
  printTable(
    ["RULE", "ALLOWS", "BY", "STORED", "IN"],
    rules.items.map(({ id, rule, created_by, created_at, scope }) => [
      shortId(id),
      rule,
      created_by,
      ageOf(created_at),
      scope,
    ]),
    'No rule is stored. "Always allow" at a prompt stores one.',
  );
}

export async function revoke(id: string): Promise<void> {
  await (await openClient()).rules.delete(id);
  print(`Revoked ${visibleLine(id)}.`);
}
