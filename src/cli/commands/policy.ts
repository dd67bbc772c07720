import type { Command } from "commander";
import { formatAge } from "../../client/format.js";
import { shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { listAll, openClient } from "../control-plane.js";
import { type JsonOptions, jsonOption } from "../options.js";
import { print, printJson, printTable } from "../terminal/print.js";

export function addPolicyCommands(program: Command): void {
  const policy = program
    .command("policy")
    .helpGroup("Configure:")
    .description("explain a verdict; list and revoke stored rules");
  policy
    .command("check")
    .description("say whether a shell command would be allowed, held or denied, and why")
    .argument("<command>", "the command, in quotes")
    .option("-a, --agent <file or id>", "with this agent's policy")
    .option("--plan", "in plan mode")
    .option("--json", "print the verdict as JSON")
    .action(async (command, options) => (await import("../diagnostics/policy-check.js")).checkPolicy(command, options));
  policy
    .command("list")
    .description('list the rules stored by "always allow"')
    .addOption(jsonOption("the list"))
    .action(listRules);
  policy
    .command("revoke")
    .description("remove a stored rule")
    .argument("<rule>", "an id from holdfast policy list")
    .action(revokeRule);
}

async function listRules(options: JsonOptions): Promise<void> {
  const rules = await listAll((await openClient()).rules.list);
  if (options.json) return printJson(rules);
  await printTable(
    ["RULE", "ALLOWS", "BY", "STORED", "IN"],
    rules.items.map(({ id, rule, created_by, created_at, scope }) => [
      shortId(id),
      rule,
      created_by,
      formatAge(created_at),
      scope,
    ]),
    'No rule is stored. "Always allow" at a prompt stores one.',
  );
}

async function revokeRule(id: string): Promise<void> {
  await (await openClient()).rules.delete(id);
  print(`Revoked ${visibleLine(id)}.`);
}
