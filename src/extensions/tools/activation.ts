import { listToolNames as toolNamesOf } from "../../api/extension-manifest.js";
import { listExtensionSets } from "../../store/extension-use.js";
import { activateRevision, findActivation } from "../../store/extensions.js";
import { toExtensionAddress } from "../../store/records.js";
import type { ClearedCall, Finished } from "../../tools/tool.js";
import { fault } from "../fault.js";
import { activeToolsOf, type Configured, type Holdings } from "../holdings.js";
import { repin } from "../records/pins.js";
import { runCode } from "../run-code.js";
import type { Workshop } from "../workshop.js";

const UNCHANGED = "nothing changed, and whatever was active still is";

export function checkNamesAreFree(holdings: Holdings, { extensionId, content }: Configured): void {
  const names = toolNamesOf(content.manifest);
  for (const { declaration, extension } of activeToolsOf(holdings)) {
    if (extension.extensionId === extensionId || !names.includes(declaration.name)) continue;
    throw fault(`The active extension ${extension.extensionId} has a tool ${declaration.name}; rename yours.`);
  }
}

/** The report of this call's activation, if that was committed. */
async function committed({ store, scope, holdings }: Workshop, callId: string): Promise<Finished | undefined> {
  const sets = await listExtensionSets(store, scope.executionId);
  const [member] = sets.find((set) => set.callId === callId)?.members ?? [];
  const leased = holdings.leased.find(({ revision }) => revision === member?.revision);
  return leased && reportOf(leased);
}

function reportOf({
  extensionId,
  revision,
  content,
}: Pick<Configured, "extensionId" | "revision" | "content">): Finished {
  const names = toolNamesOf(content.manifest).join(", ");
  const tools = names && ` Call its tools by name, or with invoke_tool: ${names}.`;
  return { kind: "finished", text: `Revision ${revision} of ${extensionId} is active.${tools}` };
}

/** Checks the revision's health, and then changes the binding, the configuration and the set in one transaction. */
export async function activate(
  workshop: Workshop,
  { call, extension, signal }: { call: ClearedCall<unknown>; extension: Configured; signal: AbortSignal },
): Promise<Finished> {
  // A call that was cut off on another host may be approved again.
  const earlier = await committed(workshop, call.id);
  if (earlier) return earlier;
  const { content, revision, config } = extension;
  const panels = content.manifest.panels?.map(({ file }) => file) ?? [];
  const task = { kind: "health", tools: toolNamesOf(content.manifest), panels } as const;
  const health = await runCode(workshop, { call, extension, task, signal });
  if (health.failed) return { ...health, text: `The health check failed, so ${UNCHANGED}.\n${health.text}` };

  await workshop.change(async (locked, turn) => {
    const binding = await findActivation(locked, extension);
    if (!binding) throw fault(`${extension.extensionId} has been deleted, so it was not activated.`);
    await activateRevision(locked, binding, extension);
    await repin(turn, { ...toExtensionAddress(extension), revision, config }, call.id);
  });
  return reportOf(extension);
}

/** The transaction either happened or did not. The health check is not run again without another approval. */
export async function recoverActivation(workshop: Workshop, callId: string): Promise<Finished> {
  const text = `The worker stopped during the activation, so ${UNCHANGED}. Its health check may have run. Ask again.`;
  return (await committed(workshop, callId)) ?? { kind: "finished", failed: true, text };
}
