import type { Command } from "commander";
import { each, jsonOption } from "../../options.js";

function registerAgents(agents: Command): void {
  const body = () => import("./agents.js");
  agents
    .command("list", { isDefault: true })
    .description("list the stored agents")
    .addOption(jsonOption("the list"))
    .action(async (options) => (await body()).list(options));
  agents
    .command("show")
    .description("print an agent's definition, which is a valid agent file")
    .argument("<agent>")
    .addOption(jsonOption("the agent"))
    .action(async (id, options) => (await body()).show(id, options));
  agents
    .command("create")
    .description("store an agent file, and print the agent's id")
    .argument("<file>")
    .addOption(jsonOption("the agent"))
    .action(async (file, options) => (await body()).create(file, options));
  agents
    .command("update")
    .description("replace an agent's definition with a file's")
    .argument("<agent>")
    .argument("<file>")
    .addOption(jsonOption("the agent"))
    .action(async (id, file, options) => (await body()).update(id, file, options));
  agents
    .command("delete")
    .description("delete an agent")
    .argument("<agent>")
    .action(async (id) => (await body()).remove(id));
}

const withValues = (command: Command): Command =>
  command
    .option("--name <name>", "what to call it")
    .option("--var <NAME=value>", "a variable for its commands; may be repeated", each)
    .option("--secret <NAME>", "a secret, read from the environment variable of that name; may be repeated", each)
    .option("--secret-stdin <NAME>", "a secret, read from standard input")
    .addOption(jsonOption("the instance"));

function registerInstances(instances: Command): void {
  const body = () => import("./instances.js");
  instances
    .command("list", { isDefault: true })
    .description("list the instances")
    .option("-a, --agent <id>", "only this agent's")
    .addOption(jsonOption("the list"))
    .action(async (options) => (await body()).list(options));
  instances
    .command("show")
    .description("show an instance's variables and the names of its secrets")
    .argument("<instance>")
    .addOption(jsonOption("the instance"))
    .action(async (id, options) => (await body()).show(id, options));
  withValues(instances.command("create"))
    .description("make an instance of an agent, and print its id")
    .argument("<agent>")
    .action(async (agent, options) => (await body()).create(agent, options));
  withValues(instances.command("update"))
    .description("change an instance's name, variables or secrets")
    .argument("<instance>")
    .option("--unset-var <NAME>", "remove a variable; may be repeated", each)
    .option("--unset-secret <NAME>", "remove a secret; may be repeated", each)
    .action(async (id, options) => (await body()).update(id, options));
  instances
    .command("delete")
    .description("delete an instance and its secrets")
    .argument("<instance>")
    .action(async (id) => (await body()).remove(id));
}

export function register(program: Command): void {
  program.commandsGroup("Configure:");
  registerAgents(program.command("agents").description("store agent definitions"));
  registerInstances(program.command("instances").description("bind a stored agent to variables and secrets"));
}
