import { ageOf } from "../../../client/format.js";
import { HoldfastError } from "../../../domain/errors.js";
import { LIMITS } from "../../../domain/limits.js";
import { shortId } from "../../../domain/text.js";
import { visibleLine } from "../../../domain/visible.js";
import { collect } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import { readStandardInput } from "../../input.js";
import type { Reporting } from "../../options.js";
import { print, printJson } from "../../terminal/print.js";
import { printFields, printTable } from "../../terminal/table.js";

interface ValueOptions extends Reporting {
  name?: string;
  var?: string[];
  secret?: string[];
  secretStdin?: string;
  unsetVar?: string[];
  unsetSecret?: string[];
}

const refusal = (message: string): HoldfastError => new HoldfastError("invalid_request", message);

function variablesOf(pairs: string[] = []): Record<string, string> {
  const entries = pairs.map((pair) => {
    const at = pair.indexOf("=");
    if (at < 1) throw refusal(`--var ${pair} has no value; write NAME=value.`);
    return [pair.slice(0, at), pair.slice(at + 1)];
  });
  return Object.fromEntries(entries);
}

/** Never from the arguments, which other users can list and shells keep in their history. */
async function secretsOf({ secret: names = [], secretStdin }: ValueOptions): Promise<Record<string, string>> {
  // What was typed is not repeated: it may be the secret.
  if (![...names, secretStdin ?? "_"].every((name) => /^[A-Za-z_]\w*$/.test(name))) {
    throw refusal("Give only a secret's name, never its value; export it, or pipe it to --secret-stdin NAME.");
  }
  const secrets: Record<string, string> = {};
  for (const name of names) {
    const value = process.env[name];
    if (!value) throw refusal(`${name} is not set in this shell; export it, or pipe it to --secret-stdin.`);
    secrets[name] = value;
  }
  if (secretStdin === undefined) return secrets;
  if (process.stdin.isTTY) throw refusal("A terminal would show the secret; pipe it to --secret-stdin instead.");
  const value = (await readStandardInput("The secret", LIMITS.cli.secretBytes)).replace(/\r?\n$/, "");
  if (!value) throw refusal(`Standard input is empty; pipe the value of ${secretStdin} to it.`);
  return { ...secrets, [secretStdin]: value };
}

export async function list(options: Reporting & { agent?: string }): Promise<void> {
  const client = await openClient();
  const instances = await collect((query) => client.instances.list({ ...query, agent_id: options.agent }));
  if (options.json) return printJson(instances);
  printTable(
    ["INSTANCE", "AGENT", "CHANGED", "NAME", "SECRETS"],
    instances.items.map(({ id, agent_id, updated_at, name, secret_names }) => [
      shortId(id),
      shortId(agent_id),
      ageOf(updated_at),
      name,
      secret_names.join(", "),
    ]),
    "There is no instance. Make one with: holdfast instances create <agent>",
  );
}

export async function show(id: string, options: Reporting): Promise<void> {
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

export async function create(agent: string, options: ValueOptions): Promise<void> {
  const values = { name: options.name, variables: variablesOf(options.var), secrets: await secretsOf(options) };
  const instance = await (await openClient()).instances.create({ agent_id: agent, ...values });
  if (options.json) printJson(instance);
  else print(instance.id);
}

export async function update(id: string, options: ValueOptions): Promise<void> {
  const removed = (names: string[] = []) => Object.fromEntries(names.map((name) => [name, null]));
  const change = {
    name: options.name,
    variables: { ...removed(options.unsetVar), ...variablesOf(options.var) },
    secrets: { ...removed(options.unsetSecret), ...(await secretsOf(options)) },
  };
  const instance = await (await openClient()).instances.update(id, change);
  if (options.json) printJson(instance);
  else print(`Updated ${shortId(instance.id)}.`);
}

export async function remove(id: string): Promise<void> {
  await (await openClient()).instances.delete(id);
  print(`Deleted ${visibleLine(id)}.`);
}
