import { resolve } from "node:path";
import type { AgentDefinition, Client, ExecutionRequest } from "../../../client/index.js";
import { launchEnvironmentOf } from "../../../domain/environment.js";
import { findOtherServer } from "../../../local/index.js";
import { resolveModel } from "../../../models/spec.js";
import { storedDefinitionOf } from "../../agent-option.js";
import { openClient, persistently } from "../../control-plane.js";
import { directoryOf, type RequestOptions, requestOf } from "./request.js";

/** The background stack calls models with this shell's keys, so a missing one is known before anything exists. */
function checkModel(agent: AgentDefinition | undefined, requested: string | undefined): void {
  // Other engines bring their own models.
  if ((agent?.harness ?? "deep-agent") !== "deep-agent") return;
  resolveModel({
    requested: requested ?? agent?.model,
    providers: launchEnvironmentOf(process.env),
    proxied: Boolean(process.env.HOLDFAST_PROXY_ENDPOINT),
  });
}

/** What a run takes from this machine. Only an operator may name its paths and programs. */
async function surroundingsOf(client: Client, request: ExecutionRequest, options: RequestOptions) {
  if (!(await persistently(client.me)).operator) return {};
  const fromFile = typeof request.agent === "object" && options.agent !== undefined;
  return {
    environment: launchEnvironmentOf(process.env),
    workspace: request.workspace ?? (options.session === undefined ? { path: directoryOf(".") } : undefined),
    agent_file: fromFile ? resolve(options.agent ?? "") : undefined,
  } satisfies Partial<ExecutionRequest>;
}

/** The whole request, for a run now or on a schedule, and the control plane to send it to. */
export async function prepareRequest(task: string[], options: RequestOptions) {
  const kind = (await findOtherServer(process.env))?.kind ?? "managed";
  const asked = await requestOf(task, options, kind === "remote");
  const { agent } = asked;
  // A session that goes on with its own agent is checked by the worker, which alone knows that agent's model.
  const agentIsKnown = typeof agent === "object" || (agent === undefined && options.session === undefined);
  if (kind === "managed" && agentIsKnown) checkModel(agent, options.model);

  const client = await openClient();
  if (kind === "managed" && typeof agent === "string")
    checkModel(await storedDefinitionOf(client, agent), options.model);
  const request = kind === "remote" ? asked : { ...asked, ...(await surroundingsOf(client, asked, options)) };
  return { client, request, kind };
}
