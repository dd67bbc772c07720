import { z } from "zod";
import { jsonObjectSchema } from "../api/common.js";
import { EXTENSION_TOOLS, extensionIdSchema, listToolNames, revisionSchema } from "../api/extension-manifest.js";
import type { JsonObject } from "../domain/json.js";
import {
  activateRevision,
  findActivation,
  listExtensionSets,
  markExtensionStopped,
  removeActivation,
} from "../store/extensions.js";
import { toolError } from "../tools/files/errors.js";
import { defineArguments, type Finished, failedResult, runAgain, type Tool } from "../tools/tool.js";
import { describeRevision, listTexts } from "./exhibits.js";
import type { ConfiguredRevision, Revision } from "./revisions.js";
import { type ExtensionRun, runExtension } from "./run.js";
import { recordSet, type TurnExtensions } from "./turn-extensions.js";

const DESCRIPTION = `Manages this session's extensions. They last for the session.
- activate (id, revision, config?): checks the revision's health and turns it on, in place of any other.
- configure (id, config): changes the active revision's configuration.
- rollback (id): goes back to the revision and configuration before the last change.
- stop (id): turns it off until it is activated again. delete (id): removes it.
- inspect (id?, revision?): lists them, or shows one with its source.
A person approves the first three. If one fails, what was active stays so.`;

const UNCHANGED = "nothing changed, and whatever was active still is";

export const configArgument = jsonObjectSchema
  .optional()
  .describe("The whole configuration, which the code gets as `config`. By default, the active one.");

const manageArguments = defineArguments(
  z.strictObject({
    action: z.enum(["activate", "configure", "rollback", "stop", "delete", "inspect"]),
    id: extensionIdSchema.optional(),
    revision: revisionSchema.optional(),
    config: configArgument,
  }),
);

const ACTIONS = {
  activate: { verb: "Activate", takes: ["revision", "config"] },
  configure: { verb: "Configure", takes: ["config"] },
  rollback: { verb: "Roll back", takes: [] },
  stop: { verb: "Stop", takes: [] },
  delete: { verb: "Delete", takes: [] },
  inspect: { verb: "Inspect", takes: ["revision"] },
};

type Plan =
  | { action: "activate" | "configure" | "rollback"; id: string; target: ConfiguredRevision }
  | { action: "stop" | "delete"; id: string; target?: undefined }
  | { action: "inspect"; id?: string; revision?: string; target?: undefined };

export function manageTool(extensions: TurnExtensions): Tool<Plan> {
  return {
    name: EXTENSION_TOOLS.manage,
    description: DESCRIPTION,
    inputSchema: manageArguments.inputSchema,
    serial: true,
    parse: (args) => parsePlan(extensions, args),
    describe: ({ action, id, target }) =>
      `${ACTIONS[action].verb} ${id ? `extension ${id}` : "extensions"}${target ? ` at ${target.revision.slice(0, 12)}` : ""}`,
    effect: ({ target }) => (target ? extensions.toEffect(target) : { kind: "none" }),
    exhibits: ({ target }) => (target ? describeRevision(extensions, target) : []),
    async run(call, { signal }) {
      const plan = call.args;
      if (plan.target) return activate(extensions, { call, extension: plan.target, signal });
      if (plan.action === "inspect") return { kind: "finished", text: inspect(extensions, plan) };
      // There is no process to wait for, since the tools that start one are serial too.
      const activation = extensions.requireActivation(plan.id);
      const isStop = plan.action === "stop";
      await extensions.change((locked) => (isStop ? markExtensionStopped : removeActivation)(locked, activation));
      return { kind: "finished", text: `${plan.id} is ${isStop ? "stopped" : "deleted"}.` };
    },
    async recover({ id, args }) {
      if (!args.target) return runAgain();
      // The transaction either happened or did not. The health check is not run again without another approval.
      const text = `The worker stopped during the activation, so ${UNCHANGED}. Its health check may have run. Ask again.`;
      return (await findCommittedResult(extensions, id)) ?? failedResult(text);
    },
  };
}

function parsePlan(extensions: TurnExtensions, json: JsonObject): Plan {
  const args = manageArguments.parse(json);
  const { action, id, revision, config } = args;
  const takes: string[] = ACTIONS[action].takes;
  const stray = (["revision", "config"] as const).find((name) => args[name] && !takes.includes(name));
  if (stray) throw toolError(`${action} takes no ${stray}; leave it out, or use activate.`);
  if (action === "inspect") return { action, id, revision };
  if (!id) throw toolError(`${action} needs the extension's id.`);
  if (action === "stop" || action === "delete") return { action, id };

  const { latest, active, previous, previousConfig } = extensions.requireActivation(id);
  if (action === "configure" && !config) throw toolError("configure needs the whole new config.");
  const { wanted, ifAbsent } = {
    activate: { wanted: revision, ifAbsent: `activate needs a revision; the latest of ${id} is ${latest}.` },
    configure: { wanted: active, ifAbsent: `${id} has no active revision; give the config to activate instead.` },
    rollback: { wanted: previous, ifAbsent: `${id} has nothing to go back to.` },
  }[action];
  if (!wanted) throw toolError(ifAbsent);
  const target = extensions.configure(id, wanted, action === "rollback" ? previousConfig : config);
  const names = listToolNames(target.content.manifest);
  for (const { declaration, extension } of extensions.listActiveTools()) {
    if (extension.extensionId !== id && names.includes(declaration.name))
      throw toolError(`The active extension ${extension.extensionId} has a tool ${declaration.name}; rename yours.`);
  }
  return { action, id, target };
}

/** Checks the revision's health, then changes the activation and the execution's set in one transaction. */
async function activate(extensions: TurnExtensions, run: Omit<ExtensionRun, "task">): Promise<Finished> {
  const { call, extension } = run;
  // A call that was cut off on another host may be approved again.
  const earlier = await findCommittedResult(extensions, call.id);
  if (earlier) return earlier;
  const { ownerId, extensionId, revision, config, content } = extension;
  const panels = content.manifest.panels?.map(({ file }) => file) ?? [];
  const task = { kind: "health", tools: listToolNames(content.manifest), panels } as const;
  const health = await runExtension(extensions, { ...run, task });
  if (health.failed) return failedResult(`The health check failed, so ${UNCHANGED}.\n${health.text}`);

  await extensions.change(async (locked, turn) => {
    const activation = await findActivation(locked, extension);
    if (!activation) throw toolError(`${extensionId} has been deleted, so it was not activated.`);
    await activateRevision(locked, activation, extension);
    const sets = await listExtensionSets(turn, turn.execution.id);
    const others = sets.at(-1)?.members.filter((member) => member.extensionId !== extensionId) ?? [];
    const members = [{ ownerId, extensionId, revision, config }, ...others];
    await recordSet(turn, { position: sets.length, callId: call.id, members });
  });
  return toActivatedResult(extension);
}

async function findCommittedResult(
  { context, reserved }: TurnExtensions,
  callId: string,
): Promise<Finished | undefined> {
  const sets = await listExtensionSets(context.store, context.executionId);
  const [member] = sets.find((set) => set.callId === callId)?.members ?? [];
  const activated = reserved.find(({ revision }) => revision === member?.revision);
  return activated && toActivatedResult(activated);
}

function toActivatedResult({ extensionId, revision, content }: Revision): Finished {
  const names = listToolNames(content.manifest).join(", ");
  const tools = names && ` Call its tools by name, or with invoke_tool: ${names}.`;
  return { kind: "finished", text: `Revision ${revision} of ${extensionId} is active.${tools}` };
}

/** Every extension in brief, or one with the source of a revision. */
function inspect(extensions: TurnExtensions, { id, revision }: { id?: string; revision?: string }): string {
  const { activations, members, reserved } = extensions;
  const ids = [...new Set([...activations, ...members].map(({ extensionId }) => extensionId))];
  const summaries = ids.flatMap((extensionId) => {
    const own = activations.find((it) => it.extensionId === extensionId);
    const used = members.find((it) => it.extensionId === extensionId && !it.stopped);
    if ((id && id !== extensionId) || (!own && !used)) return [];
    const inUse = used && { revision: used.revision, config: used.config, tools: listToolNames(used.content.manifest) };
    const owner = own ? "this session" : "the agent";
    return [{ id: extensionId, owner, in_use: inUse ?? null, latest: own?.latest, previous: own?.previous }];
  });
  const listing = summaries.map((summary) => JSON.stringify(summary)).join("\n");
  if (!id) return listing || "This session has no extensions.";

  const [summary] = summaries;
  if (!summary) throw toolError(`This session has no extension ${id}; inspect without an id to see those that it has.`);
  const wanted = revision ?? summary.latest ?? summary.in_use?.revision;
  const content = reserved.find((it) => it.extensionId === id && it.revision === wanted)?.content;
  if (!content) throw toolError(`The extension ${id} has no revision ${wanted}.`);
  const files = [...listTexts(content)].map(([name, text]) => `--- ${name}\n${text}`);
  return [listing, `Revision ${wanted}:`, ...files].join("\n");
}
