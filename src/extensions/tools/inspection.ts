import { listToolNames as toolNamesOf } from "../../api/extension-manifest.js";
import { textsOf } from "../exhibits.js";
import { fault } from "../fault.js";
import type { Holdings } from "../holdings.js";

/** Every extension in brief, or one with the source of a revision. */
export function inspect(holdings: Holdings, { id, revision }: { id?: string; revision?: string }): string {
  const { bindings, pinned, leased } = holdings;
  const ids = [...new Set([...bindings, ...pinned].map(({ extensionId }) => extensionId))];
  const summaries = ids.flatMap((extensionId) => {
    const own = bindings.find((binding) => binding.extensionId === extensionId);
    const member = pinned.find((one) => one.extensionId === extensionId && !one.stopped);
    if ((id && id !== extensionId) || (!own && !member)) return [];
    const inUse = member && {
      revision: member.revision,
      config: member.config,
      tools: toolNamesOf(member.content.manifest),
    };
    const owner = own ? "this session" : "the agent";
    return [{ id: extensionId, owner, in_use: inUse ?? null, latest: own?.latest, previous: own?.previous }];
  });
  const listing = summaries.map((summary) => JSON.stringify(summary)).join("\n");
  if (!id) return listing || "This session has no extensions.";

  const [summary] = summaries;
  if (!summary) throw fault(`This session has no extension ${id}; inspect without an id to see those that it has.`);
  const wanted = revision ?? summary.latest ?? summary.in_use?.revision;
  const content = leased.find((one) => one.extensionId === id && one.revision === wanted)?.content;
  if (!content) throw fault(`The extension ${id} has no revision ${wanted}.`);
  const files = [...textsOf(content)].map(([name, text]) => `--- ${name}\n${text}`);
  return [listing, `Revision ${wanted}:`, ...files].join("\n");
}
