import type { Extension } from "../../../api/extensions.js";
import { offeringsOf, rightsOf, shortRevision } from "../../../client/format.js";
import { type Client, HoldfastError } from "../../../client/index.js";
import { shortId } from "../../../domain/text.js";
import { visible, visibleLine } from "../../../domain/visible.js";
import { collect } from "../../candidates.js";
import { openClient } from "../../control-plane.js";
import type { Reporting } from "../../options.js";
import { note, print, printJson } from "../../terminal/print.js";
import { style } from "../../terminal/style.js";
import { printFields, printTable } from "../../terminal/table.js";

export interface Naming extends Reporting {
  owner?: string;
  revision?: string;
}

const listOf = (client: Client, { owner }: Naming) =>
  collect((page) => client.extensions.list({ ...page, owner_id: owner }));

/** The one extension of that id. */
export async function find(client: Client, id: string, options: Naming): Promise<Extension> {
  const [match, ...others] = (await listOf(client, options)).items.filter((extension) => extension.id === id);
  if (!match) {
    throw new HoldfastError("not_found", `There is no extension "${visibleLine(id)}"; holdfast extensions lists them.`);
  }
  if (others.length === 0) return match;
  const owners = [match, ...others.slice(0, 4)].map(({ owner_id }) => shortId(owner_id)).join(", ");
  throw new HoldfastError("ambiguous_id", `More than one owner has ${id}; add --owner with one such as ${owners}.`);
}

/** Completes the start of a hash, as lists show it. */
export function revisionOf({ revision, previous_revision, latest_revision }: Extension, typed?: string): string {
  if (!typed) return revision ?? latest_revision;
  return [revision, previous_revision, latest_revision].find((known) => known?.startsWith(typed)) ?? typed;
}

export async function list(options: Naming): Promise<void> {
  const client = await openClient();
  const extensions = await listOf(client, options);
  if (options.json) return printJson(extensions);
  printTable(
    ["EXTENSION", "OWNER", "STATE", "REVISION", "RIGHTS", "ADDS"],
    extensions.items.map((extension) => [
      extension.id,
      shortId(extension.owner_id),
      extension.state,
      shortRevision(revisionOf(extension)),
      rightsOf(extension.manifest),
      offeringsOf(extension.manifest),
    ]),
    "There are no extensions. An agent can write its own once its file says: extensions: true",
  );
  if ((await client.extensions.safeMode()).on) note("Safe mode is on, so none of them runs.");
}

export async function show(id: string, options: Naming): Promise<void> {
  const client = await openClient();
  const extension = await find(client, id, options);
  const source = await client.extensions.source(extension, revisionOf(extension, options.revision));
  if (options.json) return printJson(source);
  const isActivated = source.revision === extension.revision;
  printFields({
    Extension: extension.id,
    Owner: extension.owner_id,
    State: isActivated ? extension.state : "this revision is not in use",
    Revision: source.revision,
    Previous: extension.previous_revision,
    Latest: extension.latest_revision === source.revision ? null : extension.latest_revision,
    Rights: rightsOf(source.manifest),
    Config: isActivated ? JSON.stringify(extension.config) : null,
  });
  for (const [name, text] of Object.entries({ manifest: JSON.stringify(source.manifest, null, 2), ...source.files })) {
    // Indented, so that no file can pass for the start of another.
    print(`\n${style.bold(visibleLine(name))}\n${visible(text).replace(/\n$/, "").replace(/^/gm, "  ")}`);
  }
}
