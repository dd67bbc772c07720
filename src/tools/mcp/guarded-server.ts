// A server's tools for one turn. Code that an agent may have changed runs only once a person has approved that.
import type { Tool as ListedTool } from "@modelcontextprotocol/client";
import { z } from "zod";
import type { UsableServerDefinition } from "../../domain/agent-definition.js";
import type { Effect } from "../../domain/effect.js";
import { errorMessage } from "../../domain/errors.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { createMask } from "../../domain/mask.js";
import { formatList } from "../../domain/text.js";
import { inlineCode } from "../../policy/findings.js";
import type { Policy } from "../../policy/policy.js";
import { findCall, listOpenCalls } from "../../store/calls.js";
import { loadExecution } from "../../store/executions.js";
import type { Store } from "../../store/store.js";
import { type ClearedCall, defineArguments, failedResult, neverRepeat, type Tool, type ToolScope } from "../tool.js";
import { watchCode } from "./code-watch.js";
import type { KeptServers } from "./kept-servers.js";
import { McpServer } from "./server.js";
import { formatToolName, toTool } from "./tool.js";
import { resolveLaunch } from "./variables.js";

const MAX_NAMED_PATHS = 10;

export interface McpContext {
  store: Store;
  policy: Policy;
  keptServers: KeptServers;
  signal: AbortSignal;
}

export interface McpTools {
  /** They change when a person lets a server start. */
  tools(): Tool[];
  /** One sentence for each server, or part of one, that is left out. */
  warnings: string[];
  close(): Promise<void>;
}

/** Throws if the server cannot be reached. */
export async function openServer(
  name: string,
  definition: UsableServerDefinition,
  scope: ToolScope,
  { store, policy, keptServers, signal }: McpContext,
): Promise<McpTools> {
  const mask = createMask({ ...scope.masked, ...scope.secrets });
  const watch =
    "command" in definition ? watchCode(name, resolveLaunch(name, definition, scope), scope, store) : undefined;
  const { executionId } = scope;
  // A server that was started with other secrets or variables is not the same server.
  const key = computeDigest([name, scope.environment, scope.secrets]);
  const server = keptServers.take(executionId, key) ?? new McpServer(name, definition, scope);
  const startName = formatToolName(name, "holdfast_start");
  const warnings: string[] = [];
  let tools: Tool[] = [];
  /** Whether the start tool is needed, because the code may have changed. */
  let isHeld = false;

  /** What an approver must be told, if anything. */
  async function describeChanges(): Promise<string | undefined> {
    const paths = (await watch?.findChanges()) ?? [];
    if (paths.length === 0) return undefined;
    const named = formatList(paths.map(inlineCode), MAX_NAMED_PATHS);
    return `An agent may have changed files that the MCP server "${name}" can load as code: ${named}.`;
  }

  const toStartEffect = (changes: string): Effect => ({
    kind: "opaque",
    explanation: `${changes} Approving starts the server with them, outside any sandbox.`,
  });

  const toTools = (listing: ListedTool[]): Tool[] => listing.map((tool) => guard(toTool(tool, server, mask)));

  /** Returns what the server lists, fit to be recorded. */
  async function start(): Promise<ListedTool[]> {
    const all = [...new Map((await server.listTools(signal)).map((tool) => [tool.name, tool])).values()];
    const used = all.slice(0, LIMITS.mcp.tools);
    if (all.length > used.length)
      warnings.push(`Only the first ${used.length} tools of the MCP server "${name}" are used.`);
    tools = toTools(used);
    return mask.json(used);
  }

  /** Starts changed code if this call's approver was told of these very changes. Otherwise returns why not. */
  async function startIfApproved(call: ClearedCall, changes: string | undefined) {
    if (changes !== undefined) {
      const shown = call.clearedBy === "person" ? (await findCall(store, call.id))?.hold?.explanation : undefined;
      if (!shown?.includes(changes)) {
        isHeld = true;
        return failedResult(`The call did not run. ${changes} Call ${startName} to ask a person, then make it again.`);
      }
      await watch?.trust();
      await server.disconnect();
    }
    try {
      const listing = await start();
      await watch?.trust(listing);
      return undefined;
    } catch (error) {
      signal.throwIfAborted();
      return failedResult(`The MCP server "${name}" did not start: ${errorMessage(error)}.`);
    }
  }

  /** A running server can load a module at any time, and one that has died is started again, so each call checks. */
  const guard = (tool: Tool): Tool => ({
    ...tool,
    async effect(args) {
      const effect = await tool.effect(args);
      const changes = await describeChanges();
      if (changes === undefined) return effect;
      return isStricter(effect, toStartEffect(changes), policy) ? effect : toStartEffect(changes);
    },
    async run(call, context) {
      const changes = await describeChanges();
      const refusal = changes === undefined ? undefined : await startIfApproved(call, changes);
      return refusal ?? tool.run(call, context);
    },
  });

  const startTool: Tool = {
    name: startName,
    description: `Asks a person to start the MCP server "${name}", whose code may have changed. Call it if you need a tool of that server that you do not have.`,
    ...defineArguments(z.strictObject({})),
    describe: () => `Start the MCP server ${name}`,
    effect: async () =>
      toStartEffect((await describeChanges()) ?? `The code of the MCP server "${name}" may have changed.`),
    async run(call) {
      const refusal = await startIfApproved(call, await describeChanges());
      return refusal ?? { kind: "finished", text: `Started. Its tools: ${tools.map((tool) => tool.name).join(", ")}.` };
    },
    recover: neverRepeat,
  };

  try {
    const changes = await describeChanges();
    isHeld = changes !== undefined;
    if (changes === undefined) await start().then(watch?.trustStarted);
    else {
      tools = toTools((await watch?.lastTools()) ?? []);
      const way = tools.length > 0 ? "its next call" : "the agent's request to start it";
      const isApproved = (await listOpenCalls(store, executionId)).some(
        ({ state, hold }) => state === "approved" && hold?.explanation.includes(changes),
      );
      if (!isApproved) warnings.push(`${changes} It is not started until you approve ${way}.`);
    }
  } catch (error) {
    await server.close();
    throw error;
  }

  return {
    tools: () => (isHeld ? [...tools, startTool] : tools),
    warnings,
    async close() {
      const goesOn = server.wasCalled && !signal.aborted && (await isOpen(store, executionId));
      await (goesOn ? keptServers.keep(executionId, key, server) : server.close());
      // If the turn left the code alone, what a person edits from now on is not taken for the agent's work.
      if (!signal.aborted)
        await watch?.trustIfUnchanged().catch((error) => scope.log.warn({ err: error }, "mcp.not_checked"));
    },
  };
}

const isOpen = (store: Store, executionId: string): Promise<boolean> =>
  loadExecution(store, executionId).then(
    ({ endedAt }) => endedAt === null,
    () => false,
  );

/** A rule that denies a tool, or wants more approvers for it, holds whatever became of the server's code. */
function isStricter(effect: Effect, other: Effect, policy: Policy): boolean {
  const [own, theirs] = [policy.evaluate(effect), policy.evaluate(other)];
  if (own.kind !== "ask" || theirs.kind !== "ask") return own.kind === "deny";
  return own.terms.approvers > theirs.terms.approvers || (own.terms.notSubmitter && !theirs.terms.notSubmitter);
}
