import { randomUUID } from "node:crypto";
import { openSync } from "node:fs";
import { resolve } from "node:path";
import { ReadStream } from "node:tty";
import type { AgentDefinition, Client, ExecutionRequest } from "../../../client/index.js";
import { launchEnvironmentOf, PROVIDER_VARIABLES, pickVariables } from "../../../domain/environment.js";
import { findOtherServer } from "../../../local/index.js";
import { resolveModel } from "../../../models/spec.js";
import { storedDefinitionOf } from "../../agent-option.js";
import { openClient, persistently } from "../../control-plane.js";
import type { FollowOptions } from "../../live/follow.js";
import { note, print, printJson } from "../../terminal/print.js";
import { shortId } from "../../wording.js";
import { directoryOf, type RequestOptions, requestOf } from "./request.js";
import { followAndExit } from "./watch.js";

type RunOptions = RequestOptions & FollowOptions & { detach?: boolean };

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

/** Only the worker knows the model that a session goes on with, but every model needs a key or an address. */
async function checkSessionModel(client: Client, sessionId: string, requested: string | undefined): Promise<void> {
  const {
    HOLDFAST_MODEL: _outranked,
    CURSOR_API_KEY: _unrelated,
    ...access
  } = pickVariables(process.env, PROVIDER_VARIABLES);
  if (requested === undefined && Object.keys(access).length > 0) return;
  const [latest] = (await client.executions.list({ session_id: sessionId, limit: 1 })).items;
  if (latest) checkModel({ harness: latest.harness }, requested);
}

/** What a run takes from this machine. Only an operator may name its paths and programs. */
async function surroundingsOf(client: Client, request: ExecutionRequest, options: RunOptions) {
  if (!(await persistently(client.me)).operator) return {};
  const fromFile = typeof request.agent === "object" && options.agent !== undefined;
  return {
    environment: launchEnvironmentOf(process.env),
    workspace: request.workspace ?? (options.session === undefined ? { path: directoryOf(".") } : undefined),
    agent_file: fromFile ? resolve(options.agent ?? "") : undefined,
  } satisfies Partial<ExecutionRequest>;
}

/** The task came through a pipe, but the person may still be at a terminal. */
function terminalBesidePipe(): FollowOptions["terminal"] {
  if (process.stdin.isTTY || !process.stdout.isTTY) return undefined;
  try {
    const fd = openSync("/dev/tty", "r");
    return Object.assign(new ReadStream(fd), { fd });
  } catch {
    return undefined;
  }
}

export async function run(task: string[], options: RunOptions): Promise<void> {
  const kind = (await findOtherServer(process.env))?.kind ?? "managed";
  const asked = await requestOf(task, options, kind === "remote");
  const { agent } = asked;
  const agentIsKnown = typeof agent === "object" || (agent === undefined && options.session === undefined);
  if (kind === "managed" && agentIsKnown) checkModel(agent, options.model);

  const client = await openClient();
  if (kind === "managed" && typeof agent === "string")
    checkModel(await storedDefinitionOf(client, agent), options.model);
  if (kind === "managed" && agent === undefined && options.session !== undefined)
    await checkSessionModel(client, options.session, options.model);
  const request = kind === "remote" ? asked : { ...asked, ...(await surroundingsOf(client, asked, options)) };
  const idempotencyKey = randomUUID();
  const execution = await persistently(() => client.executions.create(request, { idempotencyKey }));

  if (!options.detach) {
    const terminal = task[0] === "-" ? terminalBesidePipe() : undefined;
    return followAndExit(client, execution.id, { ...options, terminal });
  }
  if (options.json) return printJson(execution);
  print(execution.id);
  if (process.stderr.isTTY) note(`Follow it: holdfast watch ${shortId(execution.id)}`);
}
