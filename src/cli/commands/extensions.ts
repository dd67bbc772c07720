import { Argument, type Command } from "commander";
import type { Extension } from "../../api/extensions.js";
import { formatRights, formatToolsAndPanels, shortRevision } from "../../client/format.js";
import { type Client, HoldfastError } from "../../client/index.js";
import { shortId } from "../../domain/text.js";
import { visible, visibleLine } from "../../domain/visible.js";
import { listAll, openClient } from "../control-plane.js";
import { addCommand, type JsonOptions, jsonOption } from "../options.js";
import { note, print, printFields, printJson, printList, printReply } from "../terminal/print.js";
import { style } from "../terminal/style.js";

const OWNER_OPTION = ["--owner <id>", "the session, or the agent (agt_…), that it belongs to"] as const;

interface ExtensionOptions extends JsonOptions {
  owner?: string;
  revision?: string;
}

export function addExtensionCommands(program: Command): void {
  program.commandsGroup("Configure:");
  const extensions = addCommand(program, "extensions", "see and control the tools that agents wrote");
  const extensionCommand = (name: string, description: string): Command =>
    addCommand(extensions, name, description)
      .argument("<extension>", "an id from holdfast extensions")
      .option(...OWNER_OPTION);

  addCommand(extensions, "list", "list the extensions", { isDefault: true })
    .option(...OWNER_OPTION)
    .addOption(jsonOption("the list"))
    .action(listExtensions);
  extensionCommand("show", "print its rights and source")
    .option("--revision <hash>", "this revision, in place of the active one")
    .addOption(jsonOption("the revision"))
    .action(showExtension);
  for (const [verb, description] of [
    ["stop", "turn it off now, and wait until its processes are gone"],
    ["start", "turn a stopped one on again"],
    ["rollback", "go back to its previous revision, from the next run on"],
  ] as const) {
    extensionCommand(verb, description)
      .addOption(jsonOption("the extension"))
      .action((id, options) => changeExtension(verb, id, options));
  }
  extensionCommand("delete", "stop it and remove it").action(async (id: string, options: ExtensionOptions) => {
    const client = await openClient();
    await client.extensions.delete(await findExtension(client, id, options));
    print(`Deleted ${id}.`);
  });
  extensionCommand("promote", "give it to every session of a stored agent")
    .argument("<agent>", "a name or id from holdfast agents")
    .option("--revision <hash>", "refuse unless this is the active revision")
    .addOption(jsonOption("the agent's extension"))
    .action(promoteExtension);
  addCommand(extensions, "safe-mode", "turn every extension off, or see whether they are")
    .addArgument(new Argument("[state]").choices(["on", "off"]))
    .addOption(jsonOption("the switch"))
    .action(async (state: "on" | "off" | undefined, options: JsonOptions) => {
      const { extensions } = await openClient();
      const mode = await (state ? extensions.setSafeMode(state === "on") : extensions.safeMode());
      const on = `Safe mode is on, set by ${visibleLine(mode.set_by ?? "")}: no extension runs.`;
      printReply(options, mode, mode.on ? on : "Safe mode is off.");
    });
}

async function listExtensions(options: ExtensionOptions): Promise<void> {
  const client = await openClient();
  const extensions = await fetchExtensions(client, options);
  const none = "There are no extensions. An agent can write its own once its file says: extensions: true";
  await printList(options, extensions, none, (extension) => ({
    EXTENSION: extension.id,
    OWNER: shortId(extension.owner_id),
    STATE: extension.state,
    REVISION: shortRevision(resolveRevision(extension)),
    RIGHTS: formatRights(extension.manifest),
    ADDS: formatToolsAndPanels(extension.manifest),
  }));
  if (!options.json && (await client.extensions.safeMode()).on) note("Safe mode is on, so none of them runs.");
}

async function showExtension(id: string, options: ExtensionOptions): Promise<void> {
  const client = await openClient();
  const extension = await findExtension(client, id, options);
  const source = await client.extensions.source(extension, resolveRevision(extension, options.revision));
  if (options.json) return printJson(source);
  const isActivated = source.revision === extension.revision;
  printFields({
    Extension: extension.id,
    Owner: extension.owner_id,
    State: isActivated ? extension.state : "this revision is not in use",
    Revision: source.revision,
    Previous: extension.previous_revision,
    Latest: extension.latest_revision === source.revision ? null : extension.latest_revision,
    Rights: formatRights(source.manifest),
    Config: isActivated ? JSON.stringify(extension.config) : null,
  });
  for (const [name, text] of Object.entries({ manifest: JSON.stringify(source.manifest, null, 2), ...source.files })) {
    // Indented, so that no file can pass for the start of another.
    print(`\n${style.bold(visibleLine(name))}\n${visible(text).replace(/\n$/, "").replace(/^/gm, "  ")}`);
  }
}

async function changeExtension(
  verb: "stop" | "start" | "rollback",
  id: string,
  options: ExtensionOptions,
): Promise<void> {
  const client = await openClient();
  const changed = await client.extensions[verb](await findExtension(client, id, options));
  const revision = shortRevision(resolveRevision(changed));
  const reports = {
    stop: `Stopped ${id}; none of its processes is left.`,
    start: `Started ${id} at ${revision}.`,
    rollback: `Rolled ${id} back to ${revision}. A run that is under way keeps the revision that it has.`,
  };
  printReply(options, changed, reports[verb]);
}

async function promoteExtension(id: string, agent: string, options: ExtensionOptions): Promise<void> {
  const client = await openClient();
  const extension = await findExtension(client, id, options);
  const revision = resolveRevision(extension, options.revision);
  const promoted = await client.extensions.promote(extension, { agent, revision });
  const text = `Promoted ${id} at ${shortRevision(revision)} to ${shortId(promoted.owner_id)}, for its runs from now on.`;
  printReply(options, promoted, text);
}

const fetchExtensions = (client: Client, { owner }: ExtensionOptions) =>
  listAll((page) => client.extensions.list({ ...page, owner_id: owner }));

/** The one extension of that id. */
async function findExtension(client: Client, id: string, options: ExtensionOptions): Promise<Extension> {
  const [match, ...others] = (await fetchExtensions(client, options)).items.filter((extension) => extension.id === id);
  if (!match) {
    throw new HoldfastError("not_found", `There is no extension "${visibleLine(id)}"; holdfast extensions lists them.`);
  }
  if (others.length === 0) return match;
  const owners = [match, ...others.slice(0, 4)].map(({ owner_id }) => shortId(owner_id)).join(", ");
  throw new HoldfastError("ambiguous_id", `More than one owner has ${id}; add --owner with one such as ${owners}.`);
}

/** Completes the start of a hash, as lists show it. */
function resolveRevision({ revision, previous_revision, latest_revision }: Extension, typed?: string): string {
  if (!typed) return revision ?? latest_revision;
  return [revision, previous_revision, latest_revision].find((known) => known?.startsWith(typed)) ?? typed;
}
