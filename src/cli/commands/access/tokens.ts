import type { Role } from "../../../api/admin.js";
import { ageOf } from "../../../client/format.js";
import { shortId } from "../../../domain/text.js";
import { visibleLine } from "../../../domain/visible.js";
import { collect } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { note, print, printJson } from "../../terminal/print.js";
import { printTable } from "../../terminal/table.js";

export async function list(options: Reporting): Promise<void> {
  const tokens = await collect((await openClient()).tokens.list);
  if (options.json) return printJson(tokens);
  printTable(
    ["TOKEN", "ROLE", "ORG", "MADE", "STATE", "NAME"],
    tokens.items.map(({ id, role, org_id, created_at, revoked_at, name }) => [
      shortId(id),
      role,
      org_id,
      ageOf(created_at),
      revoked_at ? "revoked" : "active",
      name,
    ]),
    "There is no token but the owner's. Make one with: holdfast tokens create <name> --role approver",
  );
}

export async function create(name: string, options: Reporting & { role: Role; org?: string }): Promise<void> {
  const made = await (await openClient()).tokens.create({ name, role: options.role, org_id: options.org });
  if (options.json) return printJson(made);
  print(made.token);
  note(
    `Made ${shortId(made.id)} for ${made.name}. The token is not shown again; its holder sets HOLDFAST_TOKEN to it.`,
  );
}

export async function revoke(id: string): Promise<void> {
  await (await openClient()).tokens.revoke(id);
  print(`Revoked ${visibleLine(id)}.`);
}
