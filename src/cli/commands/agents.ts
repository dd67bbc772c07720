import type { Command } from "commander";
import { formatAge } from "../../client/format.js";
import { invalidRequest } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { shortId } from "../../domain/text.js";
import { listAll, openClient, removal } from "../control-plane.js";
import { readAgentFile, readStandardInput } from "../input.js";
import { addCommand, type JsonOptions, jsonOption, repeatable } from "../options.js";
import { printFields, printJson, printList, printReply } from "../terminal/print.js";

interface InstanceOptions extends JsonOptions {
  name?: string;
  var?: string[];
  secret?: string[];
  secretStdin?: string;
  unsetVar?: string[];
  unsetSecret?: string[];
}

export function addAgentCommands(program: Command): void {
  program.commandsGroup("Configure:");
  addAgentSubcommands(addCommand(program, "agents", "store agent definitions"));
  addInstanceSubcommands(addCommand(program, "instances", "bind a stored agent to variables and secrets"));
}

function addAgentSubcommands(agents: Command): void {
  addCommand(agents, "list", "list the stored agents", { isDefault: true })
    .addOption(jsonOption("the list"))
    .action(listAgents);
  addCommand(agents, "show <agent>", "print an agent's definition, which is a valid agent file")
    .addOption(jsonOption("the agent"))
    .action(async (id: string, options: JsonOptions) => {
      const agent = await (await openClient()).agents.get(id);
      printJson(options.json ? agent : agent.definition);
    });
  addCommand(agents, "create <file>", "store an agent file, and print the agent's id")
    .addOption(jsonOption("the agent"))
    .action(async (file: string, options: JsonOptions) => {
      const definition = await readAgentFile(file);
      const agent = await (await openClient()).agents.create(definition);
      printReply(options, agent, agent.id);
    });
  addCommand(agents, "update <agent> <file>", "replace an agent's definition with a file's")
    .addOption(jsonOption("the agent"))
    .action(async (id: string, file: string, options: JsonOptions) => {
      const definition = await readAgentFile(file);
      const agent = await (await openClient()).agents.update(id, definition);
      printReply(options, agent, `Updated ${shortId(agent.id)}.`);
    });
  addCommand(agents, "delete <agent>", "delete an agent").action(
    removal("Deleted", (client, id) => client.agents.delete(id)),
  );
}

async function listAgents(options: JsonOptions): Promise<void> {
  const agents = await listAll((await openClient()).agents.list);
  await printList(options, agents, "No agent is stored. Store one with: holdfast agents create <file>", (agent) => ({
    AGENT: shortId(agent.id),
    HARNESS: agent.definition.harness ?? "default",
    MODEL: agent.definition.model ?? "default",
    CHANGED: formatAge(agent.updated_at),
    NAME: agent.name,
  }));
}

function addInstanceSubcommands(instances: Command): void {
  addCommand(instances, "list", "list the instances", { isDefault: true })
    .option("-a, --agent <id>", "only this agent's")
    .addOption(jsonOption("the list"))
    .action(listInstances);
  addCommand(instances, "show <instance>", "show an instance's variables and the names of its secrets")
    .addOption(jsonOption("the instance"))
    .action(showInstance);
  const create = addCommand(instances, "create <agent>", "make an instance of an agent, and print its id");
  withInstanceOptions(create).action(createInstance);
  withInstanceOptions(addCommand(instances, "update <instance>", "change an instance's name, variables or secrets"))
    .option("--unset-var <NAME>", "remove a variable; may be repeated", repeatable)
    .option("--unset-secret <NAME>", "remove a secret; may be repeated", repeatable)
    .action(updateInstance);
  addCommand(instances, "delete <instance>", "delete an instance and its secrets").action(
    removal("Deleted", (client, id) => client.instances.delete(id)),
  );
}

const withInstanceOptions = (command: Command): Command =>
  command
    .option("--name <name>", "what to call it")
    .option("--var <NAME=value>", "a variable for its commands; may be repeated", repeatable)
    .option("--secret <NAME>", "a secret, read from the environment variable of that name; may be repeated", repeatable)
    .option("--secret-stdin <NAME>", "a secret, read from standard input")
    .addOption(jsonOption("the instance"));

async function listInstances(options: JsonOptions & { agent?: string }): Promise<void> {
  const client = await openClient();
  const instances = await listAll((query) => client.instances.list({ ...query, agent_id: options.agent }));
  const none = "There is no instance. Make one with: holdfast instances create <agent>";
  await printList(options, instances, none, (instance) => ({
    INSTANCE: shortId(instance.id),
    AGENT: shortId(instance.agent_id),
    CHANGED: formatAge(instance.updated_at),
    NAME: instance.name,
    SECRETS: instance.secret_names.join(", "),
  }));
}

async function showInstance(id: string, options: JsonOptions): Promise<void> {
  const instance = await (await openClient()).instances.get(id);
  if (options.json) return printJson(instance);
  const variables = Object.entries(instance.variables).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  printFields({
    Instance: instance.id,
    Name: instance.name,
    Agent: instance.agent_id,
    Variables: variables.join(" "),
    Secrets: instance.secret_names.join(", "),
  });
}

async function createInstance(agent: string, options: InstanceOptions): Promise<void> {
  const values = { name: options.name, variables: parseVariables(options.var), secrets: await readSecrets(options) };
  const instance = await (await openClient()).instances.create({ agent_id: agent, ...values });
  printReply(options, instance, instance.id);
}

async function updateInstance(id: string, options: InstanceOptions): Promise<void> {
  const removed = (names: string[] = []) => Object.fromEntries(names.map((name) => [name, null]));
  const change = {
    name: options.name,
    variables: { ...removed(options.unsetVar), ...parseVariables(options.var) },
    secrets: { ...removed(options.unsetSecret), ...(await readSecrets(options)) },
  };
  const instance = await (await openClient()).instances.update(id, change);
  printReply(options, instance, `Updated ${shortId(instance.id)}.`);
}

function parseVariables(pairs: string[] = []): Record<string, string> {
  const entries = pairs.map((pair) => {
    const at = pair.indexOf("=");
    if (at < 1) throw invalidRequest(`--var ${pair} has no value; write NAME=value.`);
    return [pair.slice(0, at), pair.slice(at + 1)];
  });
  return Object.fromEntries(entries);
}

/** Never from the arguments, which other users can list and shells keep in their history. */
async function readSecrets({ secret: names = [], secretStdin }: InstanceOptions): Promise<Record<string, string>> {
  // What was typed is not repeated: it may be the secret.
  if (![...names, secretStdin ?? "_"].every((name) => /^[A-Za-z_]\w*$/.test(name))) {
    throw invalidRequest("Give only a secret's name, never its value; export it, or pipe it to --secret-stdin NAME.");
  }
  const secrets: Record<string, string> = {};
  for (const name of names) {
    const value = process.env[name];
    if (!value) throw invalidRequest(`${name} is not set in this shell; export it, or pipe it to --secret-stdin.`);
    secrets[name] = value;
  }
  if (secretStdin === undefined) return secrets;
  if (process.stdin.isTTY) throw invalidRequest("A terminal would show the secret; pipe it to --secret-stdin instead.");
  const value = (await readStandardInput("The secret", LIMITS.cli.secretBytes)).replace(/\r?\n$/, "");
  if (!value) throw invalidRequest(`Standard input is empty; pipe the value of ${secretStdin} to it.`);
  return { ...secrets, [secretStdin]: value };
}
