import { z } from "zod";
import type { AgentDefinition } from "../domain/agent-definition.js";
import type { Media } from "../domain/call.js";
import type { Effect } from "../domain/effect.js";
import type { Json, JsonObject } from "../domain/json.js";
import type { Logger } from "../domain/logger.js";
import { type Exhibit, parseOrRefuse } from "../domain/schemas.js";
import type { Shell } from "../shell/shell.js";
import type { Blobs } from "../store/blobs/blobs.js";
import type { LockedExecution } from "../store/locked-execution.js";
import type { Store } from "../store/store.js";
import type { RawPath } from "../workspace/raw-path.js";

/** Engines and the turn treat this tool apart: its last valid call is the execution's result. */
export const SUBMIT_RESULT = "submit_result";

/** A tool as a model sees it. */
export interface ToolSpec {
  name: string;
  description: string;
  inputSchema: JsonObject;
}

/** A `HoldfastError` with code `invalid_arguments`, from any method, is a result for the model. */
export interface Tool<Args = JsonObject> extends ToolSpec {
  traits?: ToolTraits;
  /** Calls of serial tools run one at a time, from `prepare` to the end of `run`. */
  serial?: boolean;
  parse(args: JsonObject): Args;
  /** Checks against a schema that somebody else wrote, which may take too long for `parse`. */
  validate?(args: Args): Promise<void>;
  /** The gate message: one line that says what the call does. */
  describe(args: Args): string;
  /** What policy judges. It also decides which earlier calls this one waits for. */
  effect(args: Args): Effect | Promise<Effect>;
  /** What an approver must read beside the arguments. Asked when its approval is opened. */
  exhibits?(args: Args): Exhibit[];
  /** Runs before the journal marks the call as running, and must change nothing. */
  prepare?(args: Args): Promise<Json>;
  run(call: ClearedCall<Args>, context: RunContext): Promise<RunOutcome>;
  /** Finds out what became of a run whose turn was cut off. It must not start the run. */
  recover(call: ClearedCall<Args>, context: RunContext): Promise<RunOutcome>;
  /** Frees what the run left on disk, once the journal holds its outcome. */
  release?(call: ClearedCall<Args>): Promise<void>;
}

/** What the rest of Holdfast may assume of a tool. A tool without traits, such as an MCP server's, may do anything. */
export interface ToolTraits {
  /** It only looks at what is there, so a new call tells more than a recorded result. */
  readOnly: boolean;
  /** `named`: only the paths that its `prepare` records in the journal. */
  changesFiles: "never" | "named" | "anywhere";
  /** A call that failed may have made a part of its change. Only said of a tool that changes `named` files. */
  canFailHalfway?: boolean;
  /** Whether its change applies tells what the file holds, so policy judges it as a read too. */
  revealsContent?: boolean;
  /** Whatever its effect, it runs only after the calls before it, and those after it wait for it. */
  inOrder?: boolean;
  /** A run can answer `waiting`. It then belongs to no host. */
  suspends?: boolean;
}

export const READ_ONLY: ToolTraits = { readOnly: true, changesFiles: "never" };

/** One of Holdfast's own tools. Its name and traits can be read without a turn. `built-in.ts` lists them all. */
export interface BuiltInTool {
  name: string;
  traits: ToolTraits;
  /** Makes the tool for one turn, or returns undefined if this turn does not have it. */
  create(scope: BuiltInScope): ToolBehavior<unknown> | undefined | Promise<ToolBehavior<unknown> | undefined>;
}

export interface BuiltInScope extends ToolScope {
  shell: Shell;
  store: Store;
  background?: {
    /** Whether the execution's list can have a command on it. Until then, no step reads the list. */
    isUsed: boolean;
    /** Whether the model has only just been told of a command's end. */
    justEnded: boolean;
  };
  outputSchema: JsonObject | null;
  /** The hosts that people have let the session's sandboxed commands reach. */
  grantedHosts?: Set<string> | undefined;
}

export type ToolBehavior<Args = JsonObject> = Omit<Tool<Args>, "name" | "traits">;

/** What the tools of one turn are built from. */
export interface ToolScope {
  home: string;
  sessionId: string;
  executionId: string;
  /** Absolute, with symlinks resolved. */
  workspaceDir: string;
  /** For a worktree: the user's own checkout. */
  sourceDir?: string;
  agent: AgentDefinition;
  /** The clean environment for child processes, with the instance's variables and without any secret. */
  environment: Record<string, string>;
  /** The instance's secrets. A tool passes on only those that `agent.secrets` grants it. */
  secrets: Record<string, string>;
  /** Every value that must not be shown: the secrets and the provider keys, by name. */
  masked: Record<string, string>;
  /** Workspace-relative paths, beyond the usual ones, that the agent must not change unasked: its own file. */
  protectedPaths: string[];
  /** Whether policy lets the agent read a workspace-relative path unasked, or just see its name. */
  mayRead(path: string, options?: { namesOnly: boolean }): boolean;
  mayWrite(path: string): boolean;
  history: FileHistory;
  blobs: Blobs;
  log: Logger;
}

/** What the file tools need in order to lose nothing. Paths are workspace-relative, with symlinks resolved. */
export interface FileHistory {
  /** The version that the model last read or wrote, in any turn of the session. */
  seenVersion(path: string): Promise<string | undefined>;
  noteSeen(path: string, version: string): void;
  /** Saves what is at the path, and puts the path into the session's snapshots even if it is ignored. */
  beforeWrite(path: string, content: Buffer): Promise<void>;
  /** Saves these files, which are at or below the path. */
  beforeDelete(path: string, files: readonly RawPath[]): Promise<void>;
}

declare const cleared: unique symbol;

/** A call that policy or a person has cleared and that the journal records as running. Only the journal makes one. */
export interface ClearedCall<Args = JsonObject> {
  readonly [cleared]: true;
  id: string;
  runNumber: number;
  parentCallId: string | null;
  /** Only a person can have approved a loss. A call that policy cleared must stay undoable. */
  clearedBy: "policy" | "person";
  args: Args;
  /** What `prepare` returned before this run. */
  prepared: Json;
}

export interface RunContext {
  /** Aborts when this turn must let go. Throw its reason, and leave running whatever a later turn can re-attach to. */
  signal: AbortSignal;
  /** The `offset` of the last chunk that an earlier turn recorded for this run; 0 at first. */
  streamedOffset: number;
  /** Shows live output. `offset` is the tool's own position after `text`. */
  stream(text: string, offset: number): void;
  /** Whether a person has asked to stop this run. A tool that cannot stop ignores it. */
  isInterrupted?(): boolean;
}

export interface Finished {
  kind: "finished";
  text: string;
  /** The tool could not do what was asked. A command that exits with any code has not failed. */
  failed?: boolean;
  exitCode?: number;
  /** The true size of the output, where `text` holds only part. The tool has stored what it kept as a blob. */
  outputBytes?: number;
  media?: Media[];
  background?: "running";
  /** Writes what must be stored together with this result, or not at all. */
  record?(locked: LockedExecution): Promise<void> | void;
}

export const failedResult = (text: string): Finished => ({ kind: "finished", failed: true, text });

export type RunOutcome =
  | Finished
  /** The run goes on with no turn open. A later turn calls `recover`. */
  | { kind: "waiting" }
  /** This run never began, and now never can. */
  | { kind: "not_started" }
  /** This run may have had its effect, and nothing of it is still going. */
  | { kind: "unknown"; explanation: string };

/** Recovery for a tool that is safe to repeat. When it orders calls, the pipeline assumes that such a tool changes nothing. */
export const runAgain = async (): Promise<RunOutcome> => ({ kind: "not_started" });

/** Recovery for a tool that leaves no trace to check. */
export const neverRepeat = async (): Promise<RunOutcome> => ({
  kind: "unknown",
  explanation: "The worker stopped while the call was under way.",
});

/** Cached, since every turn creates its tools again, and an approved command waits for that. */
const jsonSchemas = new WeakMap<z.ZodType, z.core.JSONSchema.BaseSchema>();

/** The `inputSchema` and `parse` of a tool whose arguments a zod schema describes. */
export function defineArguments<Args>(schema: z.ZodType<Args>): Pick<Tool<Args>, "inputSchema" | "parse"> {
  const { $schema: _dialect, ...inputSchema } = jsonSchemas.get(schema) ?? z.toJSONSchema(schema, { io: "input" });
  jsonSchemas.set(schema, inputSchema);
  return {
    inputSchema: inputSchema as JsonObject,
    parse: (args) => parseOrRefuse(schema, args, "invalid_arguments", "The arguments are not valid"),
  };
}
