// Everything here happens before anything is started or created.
import { realpathSync, statSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import type { WorkspaceRequest } from "../../../api/executions.js";
import type { ExecutionRequest } from "../../../client/index.js";
import { HoldfastError } from "../../../domain/errors.js";
import { isJsonObject, type JsonObject } from "../../../domain/json.js";
import { isStoredAgent, readAgentFile } from "../../agent-option.js";
import { messageFrom } from "../../input.js";
import { readAttachments } from "./attachments.js";

export interface RequestOptions {
  model?: string;
  agent?: string;
  session?: string;
  workspace?: string;
  repo?: string;
  ref?: string;
  empty?: boolean;
  attach?: string[];
  plan?: boolean;
  outputSchema?: string;
}

const isDirectory = (path: string): boolean => {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
};

export function directoryOf(path: string): string {
  if (isDirectory(path)) return realpathSync(path);
  throw new HoldfastError("invalid_workspace", `The workspace ${path} is not a directory; create it, or name another.`);
}

function workspaceOf({ workspace, repo, ref }: RequestOptions, remote: boolean): WorkspaceRequest | undefined {
  if (ref !== undefined && repo === undefined) {
    throw new HoldfastError("invalid_request", "--ref names a revision of a clone; give --repo too.");
  }
  // The worker has another working directory, so a repository on this machine goes by its full path.
  if (repo !== undefined) return { repo: !remote && isDirectory(repo) ? resolve(repo) : repo, ref };
  if (workspace === undefined) return undefined;
  if (!remote) return { path: directoryOf(workspace) };
  if (isAbsolute(workspace)) return { path: workspace };
  throw new HoldfastError(
    "invalid_workspace",
    "The control plane is on another machine; give --repo, or the full path of a directory on its workers.",
  );
}

// Not read like an agent file, which drops keys without a value: `"const": null` means something in a schema.
async function readOutputSchema(path: string): Promise<JsonObject> {
  const { formatLineColumn, readUserText } = await import("../../../config/user-file-text.js");
  const { parseUserText } = await import("../../../config/user-file-syntax.js");
  const text = await readUserText(path, "invalid_request");
  const parsed = parseUserText(text, path);
  if ("message" in parsed) {
    throw new HoldfastError("invalid_request", `${path}:${formatLineColumn(text, parsed.offset)}: ${parsed.message}.`);
  }
  if (isJsonObject(parsed.value)) return parsed.value;
  throw new HoldfastError("invalid_request", `${path} is not a JSON Schema; write one like {"type": "object"}.`);
}

/** What the options themselves ask for. */
export async function requestOf(task: string[], options: RequestOptions, remote: boolean): Promise<ExecutionRequest> {
  const { agent, attach, outputSchema } = options;
  return {
    workspace: workspaceOf(options, remote),
    agent: agent === undefined || isStoredAgent(agent) ? agent : await readAgentFile(agent),
    attachments: attach && (await readAttachments(attach)),
    output_schema: outputSchema === undefined ? undefined : await readOutputSchema(outputSchema),
    message: await messageFrom(task, "The task"),
    session_id: options.session,
    model: options.model,
    mode: options.plan === undefined ? undefined : options.plan ? "plan" : "work",
  };
}
