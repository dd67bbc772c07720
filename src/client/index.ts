import type { AuditEntry, Identity, NewToken, Token, TokenRequest } from "../api/access.js";
import type { Agent, Instance, InstanceChange, InstanceRequest } from "../api/agents.js";
import type { Approval, ApprovalReport, DecidedApproval, Decision, RememberedRule } from "../api/approvals.js";
import type { Page } from "../api/common.js";
import type {
  Execution,
  ExecutionRequest,
  ExecutionSummary,
  OutputPage,
  PlanDecision,
  ToolCall,
} from "../api/executions.js";
import type { Extension, ExtensionSet, ExtensionSource, Panel, Promotion, SafeMode } from "../api/extensions.js";
import type { ApprovalFilter, ExecutionFilter } from "../api/filters.js";
import type {
  ApplyOutcome,
  ApplyRequest,
  ChangeDecision,
  ChangeOutcome,
  ChangeStatus,
  DiffPage,
  FileChange,
  FileDiff,
  Fork,
  PushRequest,
  ReviewPage,
} from "../api/review.js";
import type { Schedule, ScheduleRequest } from "../api/schedules.js";
import type { Session } from "../api/sessions.js";
import type { Health, Worker } from "../api/workers.js";
import type { AgentDefinition } from "../domain/agent-definition.js";
import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { type OnChangeProgress, withChangeProgress } from "./change-progress.js";
import { type EventOptions, followEvents } from "./events.js";
import { type ClientOptions, createTransport } from "./transport.js";

export type { Approval, ApprovalReport, DecidedApproval, Decision } from "../api/approvals.js";
export type { Page } from "../api/common.js";
export type { ExecutionEvent } from "../api/events.js";
export type { Execution, ExecutionRequest, ExecutionSummary, PlanDecision, ToolCall } from "../api/executions.js";
export type { Plan } from "../api/plans.js";
export type { AgentDefinition } from "../domain/agent-definition.js";
export { type ErrorCode, HoldfastError } from "../domain/errors.js";
export type { Phase } from "../domain/execution.js";

export interface PageQuery {
  cursor?: string | null;
  limit?: number;
}

interface RepeatOptions {
  /** A request that is sent again with the same key is carried out once. */
  idempotencyKey?: string;
}

type ExtensionAddress = Pick<Extension, "owner_id" | "id">;

export type Client = ReturnType<typeof createClient>;

/** Every id may be a unique prefix. Every failure is a `HoldfastError`. */
export function createClient(options: ClientOptions) {
  const transport = createTransport(options);
  const get = <Reply>(path: string, query?: object) => transport.json<Reply>("GET", path, { query });
  const post = <Reply>(path: string, body?: unknown) => transport.json<Reply>("POST", path, { body });
  const postOnce = <Reply>(path: string, content: { body?: unknown; query?: object }, idempotencyKey?: string) =>
    transport.json<Reply>("POST", path, {
      ...content,
      headers: idempotencyKey === undefined ? {} : { "idempotency-key": idempotencyKey },
    });
  const remove = async (path: string): Promise<void> => void (await transport.open("DELETE", path));
  const changeStatus = async (id: string) => get<ChangeStatus>(v1`executions/${id}/changes/progress`);

  return {
    /** Rejects, with the cause, unless work can get done. */
    health: () => get<Health>("/healthz"),
    me: () => get<Identity>("/v1/me"),

    executions: {
      create: (body: ExecutionRequest, options?: RepeatOptions) =>
        postOnce<Execution>("/v1/executions", { body }, options?.idempotencyKey),
      /** Newest first. */
      list: (query?: PageQuery & ExecutionFilter & { session_id?: string }) =>
        get<Page<ExecutionSummary>>("/v1/executions", query),
      get: async (id: string) => get<Execution>(v1`executions/${id}`),
      events: (id: string, eventOptions: EventOptions = {}) =>
        followEvents(transport, v1`executions/${id}/events`, eventOptions),
      /** Oldest first. */
      toolCalls: async (id: string, query?: PageQuery) => get<Page<ToolCall>>(v1`executions/${id}/tool_calls`, query),
      output: async (id: string, callId: string, query?: { offset?: number; limit?: number }) =>
        get<OutputPage>(v1`executions/${id}/tool_calls/${callId}/output`, query),
      steer: async (id: string, message: string, options?: RepeatOptions) =>
        postOnce<Execution>(v1`executions/${id}/messages`, { body: { message } }, options?.idempotencyKey),
      interrupt: async (id: string, body: { call_id?: string } = {}) =>
        post<Execution>(v1`executions/${id}/interrupt`, body),
      /** Gives the execution that the decision starts. */
      decidePlan: async (id: string, decision: PlanDecision) =>
        post<Execution>(v1`executions/${id}/plan/decision`, decision),
      pause: async (id: string) => post<Execution>(v1`executions/${id}/pause`),
      resume: async (id: string) => post<Execution>(v1`executions/${id}/resume`),
      cancel: async (id: string) => post<Execution>(v1`executions/${id}/cancel`),
      changes: async (id: string) => get<ReviewPage<FileChange>>(v1`executions/${id}/changes`),
      diff: async (id: string, { paths, ...page }: PageQuery & { paths?: readonly string[] } = {}) =>
        get<DiffPage>(v1`executions/${id}/diff`, { ...page, path: paths }),
      changeStatus,
      async decideChanges(id: string, body: ChangeDecision, { onProgress }: { onProgress?: OnChangeProgress } = {}) {
        const request = { body, timeoutMs: LIMITS.review.decisionMs };
        const outcome = transport.json<ChangeOutcome>("POST", v1`executions/${id}/changes/decision`, request);
        const read = async () => (await changeStatus(id)).progress;
        return onProgress ? withChangeProgress(outcome, read, onProgress) : outcome;
      },
      /** Merges a worktree's result into the checkout that it was started from, or takes that back. */
      async apply(id: string, body: ApplyRequest = {}) {
        const request = { body, timeoutMs: LIMITS.review.decisionMs };
        return transport.json<ApplyOutcome>("POST", v1`executions/${id}/apply`, request);
      },
      /** The session's work up to this execution, for `git apply`. */
      patch: async (id: string) => transport.bytes(v1`executions/${id}/patch`),
      fork: async (id: string, { worktree, idempotencyKey }: { worktree?: boolean } & RepeatOptions = {}) =>
        postOnce<Fork>(v1`executions/${id}/fork`, { query: { worktree } }, idempotencyKey),
      push: async (id: string, request: PushRequest) => post<Execution>(v1`executions/${id}/push`, request),
    },

    approvals: {
      /** The pending ones, oldest first. */
      list: (query?: PageQuery & ApprovalFilter & { execution_id?: string }) =>
        get<Page<Approval>>("/v1/approvals", query),
      get: async (id: string) => get<ApprovalReport>(v1`approvals/${id}`),
      /** From the start of its execution to the files that it is bound to. */
      diff: async (id: string, query?: PageQuery) => get<Page<FileDiff>>(v1`approvals/${id}/diff`, query),
      decide: async (id: string, decision: Decision) => post<DecidedApproval>(v1`approvals/${id}/decision`, decision),
    },

    sessions: {
      get: async (id: string) => get<Session>(v1`sessions/${id}`),
      /** With all that Holdfast keeps of it. A user's own directory is never touched. Unapplied work takes `force`. */
      delete: async (id: string, query: { force?: boolean } = {}) =>
        void (await transport.open("DELETE", v1`sessions/${id}`, { query })),
    },

    /** A schedule also goes by its name. */
    schedules: {
      create: (body: ScheduleRequest) => post<Schedule>("/v1/schedules", body),
      list: (query?: PageQuery) => get<Page<Schedule>>("/v1/schedules", query),
      get: async (id: string) => get<Schedule>(v1`schedules/${id}`),
      pause: async (id: string) => post<Schedule>(v1`schedules/${id}/pause`),
      resume: async (id: string) => post<Schedule>(v1`schedules/${id}/resume`),
      trigger: async (id: string) => post<Schedule>(v1`schedules/${id}/trigger`),
      delete: async (id: string) => remove(v1`schedules/${id}`),
    },

    workers: {
      list: () => get<Page<Worker>>("/v1/workers"),
    },

    rules: {
      list: (query?: PageQuery) => get<Page<RememberedRule>>("/v1/rules", query),
      delete: async (id: string) => remove(v1`rules/${id}`),
    },

    agents: {
      create: (definition: AgentDefinition) => post<Agent>("/v1/agents", { definition }),
      list: (query?: PageQuery) => get<Page<Agent>>("/v1/agents", query),
      get: async (id: string) => get<Agent>(v1`agents/${id}`),
      /** Replaces the whole definition. */
      update: async (id: string, definition: AgentDefinition) =>
        transport.json<Agent>("PUT", v1`agents/${id}`, { body: { definition } }),
      delete: async (id: string) => remove(v1`agents/${id}`),
    },

    instances: {
      create: (body: InstanceRequest) => post<Instance>("/v1/instances", body),
      list: (query?: PageQuery & { agent_id?: string }) => get<Page<Instance>>("/v1/instances", query),
      get: async (id: string) => get<Instance>(v1`instances/${id}`),
      update: async (id: string, body: InstanceChange) =>
        transport.json<Instance>("PATCH", v1`instances/${id}`, { body }),
      delete: async (id: string) => remove(v1`instances/${id}`),
    },

    extensions: {
      list: (query?: PageQuery & { owner_id?: string }) => get<Page<Extension>>("/v1/extensions", query),
      source: async ({ owner_id, id }: ExtensionAddress, revision: string) =>
        get<ExtensionSource>(v1`extensions/${owner_id}/${id}/revisions/${revision}`),
      /** Resolves once its processes are gone. */
      stop: async (extension: ExtensionAddress) => post<Extension>(`${extensionPath(extension)}/stop`),
      start: async (extension: ExtensionAddress) => post<Extension>(`${extensionPath(extension)}/start`),
      /** With `to`, only if that is still the previous revision, so that a repeat does not roll forward again. */
      rollback: async (extension: ExtensionAddress, query?: { to?: string }) =>
        transport.json<Extension>("POST", `${extensionPath(extension)}/rollback`, { query }),
      delete: async (extension: ExtensionAddress) => remove(extensionPath(extension)),
      promote: async (extension: ExtensionAddress, body: Promotion) =>
        post<Extension>(`${extensionPath(extension)}/promote`, body),
      /** The sets of revisions that an execution has used, oldest first. */
      sets: async (executionId: string) => get<Page<ExtensionSet>>(v1`executions/${executionId}/extension_sets`),
      panels: async (executionId: string) => get<Page<Panel>>(v1`executions/${executionId}/panels`),
      safeMode: () => get<SafeMode>("/v1/safe_mode"),
      setSafeMode: (on: boolean) => transport.json<SafeMode>("PUT", "/v1/safe_mode", { body: { on } }),
    },

    tokens: {
      create: (body: TokenRequest) => post<NewToken>("/v1/tokens", body),
      list: (query?: PageQuery & { org_id?: string }) => get<Page<Token>>("/v1/tokens", query),
      revoke: async (id: string) => remove(v1`tokens/${id}`),
    },

    /** The audit trail, oldest first. */
    async *audit(query?: { since?: string; execution_id?: string }): AsyncGenerator<AuditEntry, void> {
      let unfinished = "";
      for await (const text of transport.read(await transport.open("GET", "/v1/audit", { query }))) {
        const lines = text.split("\n");
        lines[0] = unfinished + lines[0];
        unfinished = lines.pop() ?? "";
        for (const line of lines) yield JSON.parse(line);
      }
    },
  };
}

/** Walks every page of a list: `for await (const agent of everyItem(client.agents.list))`. */
export async function* everyItem<Item>(list: (query: PageQuery) => Promise<Page<Item>>): AsyncGenerator<Item, void> {
  let cursor: string | null = null;
  do {
    const page: Page<Item> = await list({ cursor });
    yield* page.items;
    cursor = page.next_cursor;
  } while (cursor !== null);
}

function v1(parts: TemplateStringsArray, ...ids: string[]): string {
  // URL parsers drop these segments even when they are escaped, which would reach another route.
  const dropped = ids.find((id) => /^\.{0,2}$/.test(id));
  if (dropped !== undefined) throw new HoldfastError("not_found", `"${dropped}" is not an id; copy one from a list.`);
  return `/v1/${String.raw(parts, ...ids.map(encodeURIComponent))}`;
}

const extensionPath = ({ owner_id, id }: ExtensionAddress): string => v1`extensions/${owner_id}/${id}`;
