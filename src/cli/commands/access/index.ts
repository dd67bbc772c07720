import { type Command, Option } from "commander";
import type { Role } from "../../../api/admin.js";
import { jsonOption } from "../../options.js";

// Spelled out here because the module that defines them loads the schema library.
const ROLES = Object.keys({ viewer: 0, submitter: 0, approver: 0, admin: 0 } satisfies Record<Role, 0>);

export function register(program: Command): void {
  program.commandsGroup("Configure:");
  const tokens = program.command("tokens").description("give people and programs named tokens");
  tokens
    .command("list", { isDefault: true })
    .description("list the tokens")
    .addOption(jsonOption("the list"))
    .action(async (options) => (await import("./tokens.js")).list(options));
  tokens
    .command("create")
    .description("make a token and print it, once")
    .argument("<name>", "who it stands for in the audit trail")
    .addOption(new Option("--role <role>", "what it may do").choices(ROLES).makeOptionMandatory())
    .option("--org <id>", "operators only: make it for this org")
    .addOption(jsonOption("the token"))
    .action(async (name, options) => (await import("./tokens.js")).create(name, options));
  tokens
    .command("revoke")
    .description("stop a token from working")
    .argument("<token>", "an id from holdfast tokens list")
    .action(async (id) => (await import("./tokens.js")).revoke(id));

  program
    .command("audit")
    .description("export who decided what, as JSON lines")
    .argument("[execution]", "only this execution's entries")
    .option("--since <time>", "only entries from this date or time on, such as 2026-01-31T09:00Z")
    .option("--json", "the same: the trail is always JSON lines")
    .action(async (id, options) => (await import("./audit.js")).audit(id, options));
}
