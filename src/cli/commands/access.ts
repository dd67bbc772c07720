import { type Command, Option } from "commander";
import type { Role } from "../../api/access.js";
import { formatAge } from "../../client/format.js";
import { HoldfastError } from "../../domain/errors.js";
import { shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { listAll, openClient } from "../control-plane.js";
import { type JsonOptions, jsonOption } from "../options.js";
import { formatJson, note, print, printJson, printTable } from "../terminal/print.js";

// Spelled out here because the module that defines them loads the schema library.
const ROLES = Object.keys({ viewer: 0, submitter: 0, approver: 0, admin: 0 } satisfies Record<Role, 0>);

export function addAccessCommands(program: Command): void {
  program.commandsGroup("Configure:");
  const tokens = program.command("tokens").description("give people and programs named tokens");
  tokens
    .command("list", { isDefault: true })
    .description("list the tokens")
    .addOption(jsonOption("the list"))
    .action(listTokens);
  tokens
    .command("create")
    .description("make a token and print it, once")
    .argument("<name>", "who it stands for in the audit trail")
    .addOption(new Option("--role <role>", "what it may do").choices(ROLES).makeOptionMandatory())
    .option("--org <id>", "operators only: make it for this org")
    .addOption(jsonOption("the token"))
    .action(createToken);
  tokens
    .command("revoke")
    .description("stop a token from working")
    .argument("<token>", "an id from holdfast tokens list")
    .action(revokeToken);

  program
    .command("audit")
    .description("export who decided what, as JSON lines")
    .argument("[execution]", "only this execution's entries")
    .option("--since <time>", "only entries from this date or time on, such as 2026-01-31T09:00Z")
    .option("--json", "the same: the trail is always JSON lines")
    .action(exportAudit);
}

async function listTokens(options: JsonOptions): Promise<void> {
  const tokens = await listAll((await openClient()).tokens.list);
  if (options.json) return printJson(tokens);
  await printTable(
    ["TOKEN", "ROLE", "ORG", "MADE", "STATE", "NAME"],
    tokens.items.map(({ id, role, org_id, created_at, revoked_at, name }) => [
      shortId(id),
      role,
      org_id,
      formatAge(created_at),
      revoked_at ? "revoked" : "active",
      name,
    ]),
    "There is no token but the owner's. Make one with: holdfast tokens create <name> --role approver",
  );
}

async function createToken(name: string, options: JsonOptions & { role: Role; org?: string }): Promise<void> {
  const made = await (await openClient()).tokens.create({ name, role: options.role, org_id: options.org });
  if (options.json) return printJson(made);
  print(made.token);
  note(
    `Made ${shortId(made.id)} for ${made.name}. The token is not shown again; its holder sets HOLDFAST_TOKEN to it.`,
  );
}

async function revokeToken(id: string): Promise<void> {
  await (await openClient()).tokens.revoke(id);
  print(`Revoked ${visibleLine(id)}.`);
}

async function exportAudit(id: string | undefined, options: { since?: string }): Promise<void> {
  const since = options.since === undefined ? undefined : parseTime(options.since);
  for await (const entry of (await openClient()).audit({ since, execution_id: id })) print(formatJson(entry));
}

function parseTime(text: string): string {
  if (/^\d{4}-\d\d-\d\d/.test(text) && !Number.isNaN(Date.parse(text))) return new Date(text).toISOString();
  throw new HoldfastError(
    "invalid_request",
    `"${text}" is not a time; write one like 2026-01-31 or 2026-01-31T09:00Z.`,
  );
}
