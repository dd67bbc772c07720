import { z } from "zod";
import { extensionIdSchema, revisionSchema } from "../../api/extension-manifest.js";
import { markExtensionStopped, removeActivation } from "../../store/extensions.js";
import { defineArguments, type Finished, runAgain, type Tool } from "../../tools/tool.js";
import { fault } from "../fault.js";
import { type Configured, type Holdings, ownBinding } from "../holdings.js";
import { configOf } from "../records/bindings.js";
import { effectOf, reviewOf, type Workshop } from "../workshop.js";
import { activate, checkNamesAreFree, recoverActivation } from "./activation.js";
import { configArgument, configured } from "./configuration.js";
import { inspect } from "./inspection.js";

const DESCRIPTION = `Manages this session's extensions. They last for the session.
- activate (id, revision, config?): checks the revision's health and turns it on, in place of any other.
- configure (id, config): changes the active revision's configuration.
- rollback (id): goes back to the revision and configuration before the last change.
- stop (id): turns it off until it is activated again. delete (id): removes it.
- inspect (id?, revision?): lists them, or shows one with its source.
A person approves the first three. If one fails, what was active stays so.`;

const argumentsSchema = z.strictObject({
  action: z.enum(["activate", "configure", "rollback", "stop", "delete", "inspect"]),
  id: extensionIdSchema.optional(),
  revision: revisionSchema.optional(),
  config: configArgument,
});
const manageArguments = defineArguments(argumentsSchema);

type Arguments = z.infer<typeof argumentsSchema>;

type Plan =
  | { action: "activate" | "configure" | "rollback"; id: string; target: Configured }
  | { action: "stop" | "delete"; id: string; target?: undefined }
  | { action: "inspect"; id?: string; revision?: string; target?: undefined };

const TAKES: Record<Arguments["action"], ("revision" | "config")[]> = {
  activate: ["revision", "config"],
  configure: ["config"],
  rollback: [],
  stop: [],
  delete: [],
  inspect: ["revision"],
};

const VERBS = {
  activate: "Activate",
  configure: "Configure",
  rollback: "Roll back",
  stop: "Stop",
  delete: "Delete",
  inspect: "Inspect",
};

function planOf(holdings: Holdings, args: Arguments): Plan {
  const { action, id, revision, config } = args;
  const stray = (["revision", "config"] as const).find((name) => args[name] && !TAKES[action].includes(name));
  if (stray) throw fault(`${action} takes no ${stray}; leave it out, or use activate.`);
  if (action === "inspect") return { action, id, revision };
  if (!id) throw fault(`${action} needs the extension's id.`);
  if (action === "stop" || action === "delete") return { action, id };

  const { latest, active, previous, previousConfigJson } = ownBinding(holdings, id);
  const aimAt = (wanted: string | null | undefined, lack: string, given = config): Plan => {
    if (!wanted) throw fault(lack);
    const target = configured(holdings, id, wanted, given);
    checkNamesAreFree(holdings, target);
    return { action, id, target };
  };
  if (action === "activate") return aimAt(revision, `activate needs a revision; the latest of ${id} is ${latest}.`);
  if (action === "rollback") return aimAt(previous, `${id} has nothing to go back to.`, configOf(previousConfigJson));
  if (!config) throw fault("configure needs the whole new config.");
  return aimAt(active, `${id} has no active revision; give the config to activate instead.`);
}

/** The extension has no process to wait for, since the calls of a turn take turns. */
async function turnOff(workshop: Workshop, action: "stop" | "delete", id: string): Promise<Finished> {
  const binding = ownBinding(workshop.holdings, id);
  await workshop.change((locked) => (action === "stop" ? markExtensionStopped : removeActivation)(locked, binding));
  return { kind: "finished", text: `${id} is ${action === "stop" ? "stopped" : "deleted"}.` };
}

export function manageTool(workshop: Workshop): Tool<Plan> {
  return {
    name: "manage_extension",
    description: DESCRIPTION,
    inputSchema: manageArguments.inputSchema,
    serial: true,
    parse: (args) => planOf(workshop.holdings, manageArguments.parse(args)),
    describe: ({ action, id, target }) =>
      `${VERBS[action]} ${id ? `extension ${id}` : "extensions"}${target ? ` at ${target.revision.slice(0, 12)}` : ""}`,
    effect: ({ target }) => (target ? effectOf(workshop, target) : { kind: "none" }),
    exhibits: ({ target }) => (target ? reviewOf(workshop, target) : []),
    async run(call, { signal }) {
      const plan = call.args;
      if (plan.target) return activate(workshop, { call, extension: plan.target, signal });
      if (plan.action === "inspect") return { kind: "finished", text: inspect(workshop.holdings, plan) };
      return turnOff(workshop, plan.action, plan.id);
    },
    recover: ({ id, args }) => (args.target ? recoverActivation(workshop, id) : runAgain()),
  };
}
