// Builds the request of `run` and `schedule create` from their options, files and shell.

import { existsSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import type { WorkspaceRequest } from "../api/executions.js";
import { belongsTo } from "../client/format.js";
import { type AgentDefinition, type Client, type ExecutionRequest, everyItem } from "../client/index.js";
import { resolveHome } from "../config/home.js";
import { pickLaunchEnvironment } from "../domain/environment.js";
import { HoldfastError, invalidRequest, toFailure } from "../domain/errors.js";
import { isJsonObject, type JsonObject } from "../domain/json.js";
import type { Preset } from "../domain/presets.js";
import type { ModelConfig } from "../domain/providers.js";
import { formatModelId, resolveModel } from "../models/spec.js";
import { tryOrUndefined } from "../os/files.js";
import { adviseOnMissingPath, findNearPath } from "../os/near-path.js";
import { findControlPlaneKind, openClient, retryWhileUnavailable } from "./control-plane.js";
import { readAgentFile, readAttachments } from "./input.js";
import { chooseDefaultPreset, loadProjectAgent, type Presence, type ProjectAgent } from "./setup/default-agent.js";
import { note } from "./terminal/print.js";

export interface TaskOptions {
  model?: string;
  agent?: string;
  preset?: Preset;
  session?: string;
  workspace?: string;
  repo?: string;
  ref?: string;
  empty?: boolean;
  worktree?: boolean;
  attach?: string[];
  plan?: boolean;
  questions?: boolean;
  outputSchema?: string;
}

type RequestFields = Omit<ExecutionRequest, "message">;

/**
 * All of a request but its message, for a run now or on a schedule, and the control plane to send it to. Given `presence`, a request
 * that names no agent takes the project's file and the person's preset.
 */
export async function prepareRequest(options: TaskOptions, presence?: Presence) {
  const kind = await findControlPlaneKind();
  const named = await readRequest(options, kind === "remote");
  const isNew = options.session === undefined;
  const takesDefaults = presence && isNew && named.agent === undefined && (await mayLoosenPolicy(kind));
  const project = takesDefaults ? await loadDirectoryAgent(options, presence) : undefined;
  const agent = named.agent ?? project?.agent;
  const agentIsKnown = typeof agent === "object" || (agent === undefined && isNew);
  let model = kind === "managed" && agentIsKnown ? await checkModel(agent, options.model) : undefined;
  const preset = options.preset ?? (project && presence && (await chooseDefaultPreset(project.agent, presence)));
  const isByPerson = presence && (presence.terminal || !process.env.CI);
  const questions = options.questions ?? (isByPerson ? true : undefined);
  const asked = { ...named, agent, preset, questions };

  const client = await openClient();
  if (kind === "managed" && !agentIsKnown) {
    const stored = await (agent ? fetchAgentDefinition(client, agent) : fetchLastAgent(client, options.session ?? ""));
    if (stored) model = await checkModel(stored, options.model);
  }
  const agentFile = typeof named.agent === "object" ? resolve(options.agent ?? "") : project?.trustedPath;
  const request =
    kind === "remote" ? asked : { ...asked, ...(await readLocalFields(client, asked, options, agentFile)) };
  if (!request.workspace && isNew && !options.empty) await announceEmptyWorkspace(kind);
  return { client, request, kind, model };
}

/** Others than the operator would be refused a policy that they never asked for. The home's own token is one's. */
async function mayLoosenPolicy(kind: string): Promise<boolean> {
  if (kind === "remote") return false;
  return !process.env.HOLDFAST_TOKEN || (await retryWhileUnavailable((await openClient()).me)).operator;
}

/** A file inside a fresh clone is never read: nobody could have seen it. */
async function loadDirectoryAgent({ workspace, repo, empty }: TaskOptions, presence: Presence): Promise<ProjectAgent> {
  return repo !== undefined || empty ? { agent: {} } : loadProjectAgent(resolveDirectory(workspace ?? "."), presence);
}

/** What the options themselves ask for. It is read before anything is started or created. */
async function readRequest(options: TaskOptions, remote: boolean): Promise<RequestFields> {
  const { agent, attach, outputSchema, workspace } = options;
  const near = workspace !== undefined && !remote && (await findNearPath(workspace));
  if (near)
    throw new HoldfastError("invalid_workspace", `The workspace ${workspace} does not exist; did you mean ${near}?`);
  return {
    workspace: toWorkspaceRequest(options, remote),
    agent: agent === undefined || isStoredAgent(agent) ? agent : await readAgentFile(agent),
    attachments: attach && (await readAttachments(attach)),
    output_schema: outputSchema === undefined ? undefined : await readOutputSchema(outputSchema),
    session_id: options.session,
    model: options.model,
    mode: options.plan === undefined ? undefined : options.plan ? "plan" : "work",
  };
}

function toWorkspaceRequest(
  { workspace, repo, ref, worktree }: TaskOptions,
  remote: boolean,
): WorkspaceRequest | undefined {
  if (ref !== undefined && repo === undefined) {
    throw invalidRequest("--ref names a revision of a clone; give --repo too.");
  }
  // The worker has another working directory, so a repository on this machine goes by its full path.
  if (repo !== undefined) return { repo: !remote && isDirectory(repo) ? resolve(repo) : repo, ref };
  if (workspace === undefined && !worktree) return undefined;
  if (!remote) return { path: resolveDirectory(workspace ?? "."), worktree };
  if (workspace && isAbsolute(workspace)) return { path: workspace, worktree };
  throw new HoldfastError(
    "invalid_workspace",
    "The control plane is on another machine; give --repo, or the full path of a directory on its workers.",
  );
}

function resolveDirectory(path: string): string {
  if (isDirectory(path)) return realpathSync(path);
  throw new HoldfastError("invalid_workspace", `The workspace ${path} is not a directory; create it, or name another.`);
}

const isDirectory = (path: string): boolean => tryOrUndefined(() => statSync(path).isDirectory()) ?? false;

// Not read like an agent file, which drops keys without a value: `"const": null` means something in a schema.
async function readOutputSchema(path: string): Promise<JsonObject> {
  const { parseUserFile } = await import("../config/user-file.js");
  const { value } = await parseUserFile(path, "invalid_request");
  if (isJsonObject(value)) return value;
  throw invalidRequest(`${path} is not a JSON Schema; write one like {"type": "object"}.`);
}

/** What a run takes from this machine. Only an operator may name its paths and programs. */
async function readLocalFields(client: Client, request: RequestFields, options: TaskOptions, agentFile?: string) {
  if (!(await retryWhileUnavailable(client.me)).operator) return {};
  return {
    environment: await readLaunchEnvironment(),
    workspace:
      request.workspace ??
      (options.session === undefined && !options.empty ? { path: resolveDirectory(".") } : undefined),
    agent_file: agentFile,
  } satisfies Partial<ExecutionRequest>;
}

/** Whoever types a task in a repository means its files, and this run could not have them. */
async function announceEmptyWorkspace(kind: string): Promise<void> {
  const cause = kind === "remote" ? "The control plane is on another machine" : "Your token is not an operator's";
  const fact = `${cause}, so the agent gets an empty workspace and not this directory`;
  const { findEnclosingRepository } = await import("../workspace/repositories.js");
  if (!(await findEnclosingRepository(process.cwd()))) return note(`${fact}.`);
  const message = `${fact}; push your work and give --repo <https address>, or give --empty if the task needs no files.`;
  throw new HoldfastError("invalid_workspace", message);
}

/** The background stack calls models with this shell's keys, so a missing one is known before anything exists. Returns the model's full name. */
export async function checkModel(
  agent: AgentDefinition | undefined,
  requested: string | undefined,
): Promise<string | undefined> {
  const model = requested ?? agent?.model;
  const config = await readModelConfig();
  try {
    const proxied = Boolean(process.env.HOLDFAST_PROXY_ENDPOINT);
    const spec = resolveModel({ requested: model, providers: process.env, config, proxied });
    if (agent?.limits?.max_cost_usd !== undefined) {
      const { checkPriced, loadPrices } = await import("../models/prices.js");
      checkPriced(await loadPrices(resolveHome(process.env)), spec);
    }
    return formatModelId(spec);
  } catch (error) {
    // Other engines bring their own models. Asked last, because reading the plugins takes longer than all the rest.
    if ((await resolveHarness(agent, model ?? process.env.HOLDFAST_MODEL)) === "deep-agent") throw error;
    return model;
  }
}

async function resolveHarness(agent: AgentDefinition | undefined, model: string | undefined): Promise<string> {
  const { loadOperatorFile } = await import("../config/operator-file.js");
  const { chooseHarness, loadCatalog } = await import("../harness/catalog.js");
  const home = resolveHome(process.env);
  return chooseHarness(await loadCatalog(home, (await loadOperatorFile(home)).plugins), { ...agent, model });
}

/** A session goes on with its harness, and with the model that it last ran with. */
async function fetchLastAgent(client: Client, sessionId: string): Promise<AgentDefinition | undefined> {
  const [latest] = (await client.executions.list({ session_id: sessionId, limit: 1 })).items;
  if (!latest) return undefined;
  const { harness, model } = await client.executions.get(latest.id);
  return { harness, model: model ?? undefined };
}

/** The session in which this person last worked in this directory. */
export async function findLastSession(directory = "."): Promise<string> {
  const path = resolveDirectory(directory);
  const client = await openClient();
  const { name } = await retryWhileUnavailable(client.me);
  for await (const execution of everyItem(client.executions.list)) {
    if (belongsTo(execution, path) && execution.submitted_by === name) return execution.session_id;
  }
  throw new HoldfastError("not_found", "You have no conversation in this directory yet; leave out -c to start one.");
}

/** Whether `--agent` gives an id or a name. A file of that name comes first. */
export const isStoredAgent = (word: string): boolean =>
  !/\/|\.(?:ya?ml|jsonc?)$/i.test(word) && (!existsSync(word) || isDirectory(word));

/** The definition behind an agent's or an instance's id or name. */
export async function fetchAgentDefinition(client: Client, word: string): Promise<AgentDefinition> {
  const unlessMissing = (error: unknown) => (toFailure(error).code === "not_found" ? undefined : Promise.reject(error));
  const agent = await client.agents.get(word).catch(unlessMissing);
  if (agent) return agent.definition;
  const instance = await client.instances.get(word).catch(unlessMissing);
  if (instance) return (await client.agents.get(instance.agent_id)).definition;
  const advice = await adviseOnMissingPath(word, "see holdfast agents list and holdfast instances list.");
  throw new HoldfastError("not_found", `There is no file, agent or instance ${word}; ${advice}`);
}

/** Most homes have no `config.yaml`, and loading its reader would slow every run's start. */
async function readModelConfig(): Promise<ModelConfig> {
  const home = resolveHome(process.env);
  if (!["yaml", "yml", "json"].some((ending) => existsSync(join(home, `config.${ending}`)))) return {};
  return (await import("../config/operator-file.js")).loadOperatorFile(home);
}

/** The launch environment for a request that adds to a session. Only an operator on this machine may send one. */
export async function readOwnEnvironment(client: Client): Promise<Record<string, string> | undefined> {
  const fromHere = (await findControlPlaneKind()) !== "remote" && (await retryWhileUnavailable(client.me)).operator;
  return fromHere ? readLaunchEnvironment() : undefined;
}

/** What a run takes along from this shell, the keys of the providers in `config.yaml` included. */
const readLaunchEnvironment = async (): Promise<Record<string, string>> =>
  pickLaunchEnvironment(process.env, await readModelConfig());
