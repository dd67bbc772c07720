import { resolve } from "node:path";
import type { AgentDefinition, Client, ExecutionRequest } from "../../../client/index.js";
import { resolveHome as homeOf } from "../../../config/addresses.js";
import { HoldfastError } from "../../../domain/errors.js";
import { findOtherServer } from "../../../local/index.js";
import { resolveModel } from "../../../models/spec.js";
import { storedDefinitionOf } from "../../agent-option.js";
import { openClient, persistently } from "../../control-plane.js";
import { readLaunchEnvironment, readModelConfig } from "../../launch-environment.js";
import { note } from "../../terminal/print.js";
import { directoryOf, type RequestOptions, requestOf } from "./request.js";

/** The background stack calls models with this shell's keys, so a missing one is known before anything exists. */
async function checkModel(agent: AgentDefinition | undefined, requested: string | undefined): Promise<void> {
  const model = requested ?? agent?.model;
  const config = await readModelConfig();
  try {
    const proxied = Boolean(process.env.HOLDFAST_PROXY_ENDPOINT);
    const spec = resolveModel({ requested: model, providers: process.env, config, proxied });
    if (agent?.limits?.max_cost_usd !== undefined) {
      const { checkPriced, loadPrices } = await import("../../../models/prices.js");
      checkPriced(await loadPrices(homeOf(process.env)), spec);
    }
  } catch (error) {
    // Other engines bring their own models. Asked last, because reading the plugins takes longer than all the rest.
    if ((await harnessOf(agent, model ?? process.env.HOLDFAST_MODEL)) === "deep-agent") throw error;
  }
}

async function harnessOf(agent: AgentDefinition | undefined, model: string | undefined): Promise<string> {
  const [{ loadOperatorFile }, { chooseHarness, loadCatalog }] = await Promise.all([
    import("../../../config/operator-file.js"),
    import("../../../harness/catalog.js"),
  ]);
  const home = homeOf(process.env);
  return chooseHarness(await loadCatalog(home, (await loadOperatorFile(home)).plugins), { ...agent, model });
}

/** A session goes on with its harness, and with the model that it last ran with. */
async function lastRunOf(client: Client, sessionId: string): Promise<AgentDefinition | undefined> {
  const [latest] = (await client.executions.list({ session_id: sessionId, limit: 1 })).items;
  if (!latest) return undefined;
  const { harness, model } = await client.executions.get(latest.id);
  return { harness, model: model ?? undefined };
}

/** What a run takes from this machine. Only an operator may name its paths and programs. */
async function surroundingsOf(client: Client, request: ExecutionRequest, options: RequestOptions) {
  if (!(await persistently(client.me)).operator) return {};
  const fromFile = typeof request.agent === "object" && options.agent !== undefined;
  return {
    environment: await readLaunchEnvironment(),
    workspace:
      request.workspace ?? (options.session === undefined && !options.empty ? { path: directoryOf(".") } : undefined),
    agent_file: fromFile ? resolve(options.agent ?? "") : undefined,
  } satisfies Partial<ExecutionRequest>;
}

/** Whoever types a task in a repository means its files, and this run could not have them. */
async function announceEmptyWorkspace(kind: string): Promise<void> {
  const cause = kind === "remote" ? "The control plane is on another machine" : "Your token is not an operator's";
  const fact = `${cause}, so the agent gets an empty workspace and not this directory`;
  const { findEnclosingRepository } = await import("../../../workspace/repositories.js");
  if (!(await findEnclosingRepository(process.cwd()))) return note(`${fact}.`);
  const message = `${fact}; push your work and give --repo <https address>, or give --empty if the task needs no files.`;
  throw new HoldfastError("invalid_workspace", message);
}

/** The whole request, for a run now or on a schedule, and the control plane to send it to. */
export async function prepareRequest(task: string[], options: RequestOptions) {
  const kind = (await findOtherServer(process.env))?.kind ?? "managed";
  const asked = await requestOf(task, options, kind === "remote");
  const { agent } = asked;
  const agentIsKnown = typeof agent === "object" || (agent === undefined && options.session === undefined);
  if (kind === "managed" && agentIsKnown) await checkModel(agent, options.model);

  const client = await openClient();
  if (kind === "managed" && !agentIsKnown) {
    const stored = await (agent ? storedDefinitionOf(client, agent) : lastRunOf(client, options.session ?? ""));
    if (stored) await checkModel(stored, options.model);
  }
  const request = kind === "remote" ? asked : { ...asked, ...(await surroundingsOf(client, asked, options)) };
  if (!request.workspace && options.session === undefined && !options.empty) await announceEmptyWorkspace(kind);
  return { client, request, kind };
}
