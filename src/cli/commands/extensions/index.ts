import { Argument, type Command } from "commander";
import { jsonOption } from "../../options.js";

const OWNER = ["--owner <id>", "the session, or the agent (agt_…), that it belongs to"] as const;

export function register(program: Command): void {
  program.commandsGroup("Configure:");
  const extensions = program.command("extensions").description("see and control the tools that agents wrote");
  const onOne = (name: string, description: string): Command =>
    extensions
      .command(name)
      .description(description)
      .argument("<extension>", "an id from holdfast extensions")
      .option(...OWNER);

  extensions
    .command("list", { isDefault: true })
    .description("list the extensions")
    .option(...OWNER)
    .addOption(jsonOption("the list"))
    .action(async (options) => (await import("./read.js")).list(options));
  onOne("show", "print its rights and source")
    .option("--revision <hash>", "this revision, in place of the active one")
    .addOption(jsonOption("the revision"))
    .action(async (id, options) => (await import("./read.js")).show(id, options));
  for (const [verb, description] of [
    ["stop", "turn it off now, and wait until its processes are gone"],
    ["start", "turn a stopped one on again"],
    ["rollback", "go back to its previous revision, from the next run on"],
  ] as const) {
    onOne(verb, description)
      .addOption(jsonOption("the extension"))
      .action(async (id, options) => (await import("./change.js")).change(verb, id, options));
  }
  onOne("delete", "stop it and remove it").action(async (id, options) =>
    (await import("./change.js")).remove(id, options),
  );
  onOne("promote", "give it to every session of a stored agent")
    .argument("<agent>", "a name or id from holdfast agents")
    .option("--revision <hash>", "refuse unless this is the active revision")
    .addOption(jsonOption("the agent's extension"))
    .action(async (id, agent, options) => (await import("./change.js")).promote(id, agent, options));
  extensions
    .command("safe-mode")
    .description("turn every extension off, or see whether they are")
    .addArgument(new Argument("[state]").choices(["on", "off"]))
    .addOption(jsonOption("the switch"))
    .action(async (state, options) => (await import("./change.js")).safeMode(state, options));
}
