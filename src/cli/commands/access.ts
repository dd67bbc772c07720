import { type Command, Option } from "commander";
import type { Role, Token } from "../../api/access.js";
import { formatAge } from "../../client/format.js";
import { invalidRequest } from "../../domain/errors.js";
import { shortId } from "../../domain/text.js";
import { listAll, openClient, removal } from "../control-plane.js";
import { addCommand, type JsonOptions, jsonOption } from "../options.js";
import { formatJson, note, print, printJson, printList } from "../terminal/print.js";

// Spelled out here because the module that defines them loads the schema library.
const ROLES = Object.keys({ viewer: 0, submitter: 0, approver: 0, admin: 0 } satisfies Record<Role, 0>);

export function addAccessCommands(program: Command): void {
  program.commandsGroup("Configure:");
  const tokens = addCommand(program, "tokens", "give people and programs named tokens");
  addCommand(tokens, "list", "list the tokens", { isDefault: true })
    .addOption(jsonOption("the list"))
    .action(listTokens);
  addCommand(tokens, "create", "make a token and print it, once")
    .argument("<name>", "who it stands for in the audit trail")
    .addOption(new Option("--role <role>", "what it may do").choices(ROLES).makeOptionMandatory())
    .option("--org <id>", "operators only: make it for this org")
    .addOption(jsonOption("the token"))
    .action(createToken);
  addCommand(tokens, "revoke", "stop a token from working")
    .argument("<token>", "a name or an id from holdfast tokens list")
    .action(removal("Revoked", (client, id) => client.tokens.revoke(id)));

  addCommand(program, "audit", "export who decided what, as JSON lines")
    .argument("[execution]", "only this execution's entries")
    .option("--since <time>", "only entries from this date or time on, such as 2026-01-31T09:00Z")
    .option("--json", "the same: the trail is always JSON lines")
    .action(async (id: string | undefined, options: { since?: string }) => {
      const since = options.since === undefined ? undefined : parseTime(options.since);
      for await (const entry of (await openClient()).audit({ since, execution_id: id })) print(formatJson(entry));
    });
}

async function listTokens(options: JsonOptions): Promise<void> {
  const tokens = await listAll((await openClient()).tokens.list);
  const none = "There is no token but the owner's. Make one with: holdfast tokens create <name> --role approver";
  await printList(options, tokens, none, (token) => ({
    TOKEN: shortId(token.id),
    ROLE: token.role,
    ORG: token.org_id,
    MADE: formatAge(token.created_at),
    STATE: describeState(token),
    NAME: token.name,
  }));
}

function describeState({ revoked_at, expires_at }: Token): string {
  if (revoked_at) return "revoked";
  if (!expires_at) return "active";
  return Date.parse(expires_at) > Date.now() ? "signed in" : "signed out";
}

async function createToken(name: string, options: JsonOptions & { role: Role; org?: string }): Promise<void> {
  const made = await (await openClient()).tokens.create({ name, role: options.role, org_id: options.org });
  if (options.json) return printJson(made);
  print(made.token);
  note(
    `Made ${shortId(made.id)} for ${made.name}. The token is not shown again; its holder sets HOLDFAST_TOKEN to it.`,
  );
}

function parseTime(text: string): string {
  if (/^\d{4}-\d\d-\d\d/.test(text) && !Number.isNaN(Date.parse(text))) return new Date(text).toISOString();
  throw invalidRequest(`"${text}" is not a time; write one like 2026-01-31 or 2026-01-31T09:00Z.`);
}
