import type { Command } from "commander";
import { formatAge } from "../../client/format.js";
import { shortId } from "../../domain/text.js";
import { listAll, openClient, removal } from "../control-plane.js";
import { addCommand, type JsonOptions, jsonOption, presetOption } from "../options.js";
import { printList } from "../terminal/print.js";

export function addPolicyCommands(program: Command): void {
  program.commandsGroup("Configure:");
  const policy = addCommand(program, "policy", "explain a verdict; list and revoke stored rules");
  addCommand(policy, "check", "say whether a shell command would be allowed, held or denied, and why")
    .argument("<command>", "the command, in quotes")
    .option("-a, --agent <file or id>", "with this agent's policy (default: as for run)")
    .addOption(presetOption("as for run"))
    .option("--plan", "in plan mode")
    .option("--json", "print the verdict as JSON")
    .action(async (command, options) => (await import("../diagnostics/policy-check.js")).checkPolicy(command, options));
  addCommand(policy, "list", 'list the rules stored by "always allow"')
    .addOption(jsonOption("the list"))
    .action(listRules);
  addCommand(policy, "revoke", "remove a stored rule")
    .argument("<rule>", "an id from holdfast policy list")
    .action(removal("Revoked", (client, id) => client.rules.delete(id)));
}

async function listRules(options: JsonOptions): Promise<void> {
  const rules = await listAll((await openClient()).rules.list);
  await printList(options, rules, 'No rule is stored. "Always allow" at a prompt stores one.', (stored) => ({
    RULE: shortId(stored.id),
    ALLOWS: stored.rule,
    BY: stored.created_by,
    STORED: formatAge(stored.created_at),
    IN: stored.scope,
  }));
}
