// A control plane in this process, on a real store and a real Temporal. The tests play the worker's part in the store.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import type { Role } from "../../src/api/access.js";
import type { EventBody } from "../../src/api/events.js";
import { createClient, type ExecutionRequest } from "../../src/client/index.js";
import type { OperatorFile } from "../../src/config/operator-file.js";
import { resolveConfig } from "../../src/config/runner-config.js";
import { ONE_PERSON } from "../../src/domain/approval.js";
import { admitCall } from "../../src/domain/call.js";
import type { ApprovalTerms } from "../../src/domain/effect.js";
import { computeDigest } from "../../src/domain/ids.js";
import type { Exhibit } from "../../src/domain/schemas.js";
import { loadCatalog } from "../../src/harness/catalog.js";
import { linkTemporal } from "../../src/server/background/temporal.js";
import { startControlPlane } from "../../src/server/control-plane.js";
import { insertApproval } from "../../src/store/approvals.js";
import { insertCall } from "../../src/store/calls.js";
import { type LockedExecution, toExecutionRef, writeExecution } from "../../src/store/locked-execution.js";
import { openStore } from "../../src/store/open.js";
import { enqueueNotice } from "../../src/store/outbox.js";
import { recordEnding, settlePhase } from "../../src/store/phases.js";
import { createLogger } from "../../src/telemetry/log.js";
import { afterThisTest, startTemporal, type TestTemporal, tempDir } from "../support/index.js";

export const OWNER_TOKEN = "hf_owner-token-of-the-tests";

interface PlaneOptions {
  operator?: OperatorFile;
  environment?: Record<string, string>;
  /** Another plane's home, to share its store. */
  home?: string;
  url?: string;
  page?: Record<string, string>;
}

type Extras = { ttlSeconds?: number; exhibits?: Exhibit[] };

export type Plane = Awaited<ReturnType<typeof startPlaneOn>>;

/** Starts one Temporal for the calling file. */
export function withTemporal() {
  let temporal: TestTemporal;
  beforeAll(async () => {
    temporal = await startTemporal();
  });
  afterAll(() => temporal.close());
  return { temporal: () => temporal, startPlane: (options?: PlaneOptions) => startPlaneOn(temporal.address, options) };
}

export async function startPlaneOn(temporalAddress: string, options: PlaneOptions = {}) {
  const config = resolveConfig({ home: options.home ?? tempDir() });
  const clock = { aheadMs: 0 };
  const storeOptions = { ...config, clock: () => new Date(Date.now() + clock.aheadMs) };
  const [store, workersStore] = [await openStore(storeOptions), await openStore(storeOptions)];
  const taskQueue = randomUUID();
  const temporal = linkTemporal({ connection: { address: temporalAddress }, namespace: "default" }, taskQueue);
  const logged: string[] = [];
  const running = await startControlPlane({
    control: { store, home: config.home, harnesses: await loadCatalog(config.home, []) },
    temporal,
    address: new URL(options.url ?? "http://127.0.0.1:0"),
    ownerTokens: [OWNER_TOKEN],
    operator: options.operator ?? {},
    environment: options.environment,
    pageDir: options.page ? tempDir(options.page) : join(config.home, "no-page"),
    log: createLogger("server", { HOLDFAST_LOG_LEVEL: "debug" }, { write: (line) => logged.push(line) }),
  });
  let stopping: Promise<unknown> | undefined;
  const stop = () => (stopping ??= running.stop().then(() => Promise.all([temporal.close(), store.close()])));
  afterThisTest(() => stop().then(() => workersStore.close()));

  const { url } = running;
  const owner = createClient({ url, token: OWNER_TOKEN });
  type Started = { id: string; session_id: string };
  const asWorker = <Result>({ id, session_id }: Started, work: (locked: LockedExecution) => Result | Promise<Result>) =>
    writeExecution(workersStore, toExecutionRef({ id, sessionId: session_id }), work, { synced: false });

  return {
    ...{ url, owner, home: config.home, store: workersStore, taskQueue, clock, logged, stop, asWorker },
    submit: (request: Partial<ExecutionRequest> = {}) => owner.executions.create({ message: "Fix it", ...request }),
    async person(name: string, role: Role, org_id?: string) {
      const { id, token } = await owner.tokens.create({ name, role, org_id });
      return { ...createClient({ url, token }), tokenId: id, token };
    },
    request: (path: string, { headers, ...init }: RequestInit = {}) =>
      fetch(url + path, {
        ...init,
        headers: { authorization: `Bearer ${OWNER_TOKEN}`, "content-type": "application/json", ...headers },
      }),
    emit: (execution: Started, events: EventBody[]) =>
      asWorker(execution, (locked) => {
        for (const event of events) locked.emit(event);
      }),
    complete: (execution: Started) =>
      asWorker(execution, (locked) => recordEnding(locked, { phase: "COMPLETED", result: "Done." })),
    /** Leaves the execution waiting on one command. */
    async hold(execution: Started, command: string, more: Partial<ApprovalTerms> & Extras = {}) {
      const { ttlSeconds, exhibits, ...terms } = more;
      const id = await asWorker(execution, (locked) =>
        offer(locked, command, { ...ONE_PERSON, ...terms }, ttlSeconds, exhibits),
      );
      const found = await workersStore.db
        .selectFrom("offers")
        .selectAll()
        .where("id", "=", id)
        .executeTakeFirstOrThrow();
      return { id, binding: found.binding, callId: found.callId };
    },
    count: async (table: "executions" | "sessions" | "agents" | "instances" | "outbox" | "decisions" | "tokens") =>
      (await workersStore.db.selectFrom(table).select("id").execute()).length,
  };
}

export async function offer(
  locked: LockedExecution,
  command: string,
  terms: ApprovalTerms,
  ttlSeconds?: number,
  exhibits?: Exhibit[],
) {
  const { execution, now } = locked;
  const position = execution.lastCallPosition + 1;
  const hold = { explanation: "No rule allows it.", terms };
  const call = {
    ...admitCall("hold"),
    ...{
      id: `call_${computeDigest([execution.id, position]).slice(0, 20)}`,
      requestKey: `${execution.id}/${position}`,
    },
    ...{ sessionId: execution.sessionId, executionId: execution.id, position, createdAt: now, updatedAt: now },
    ...{ tool: "execute", args: { command }, message: `Execute command: ${command}`, hold, approvers: [] },
    ...{ parentCallId: null, editedArgs: null, rationale: null, comment: null, hostId: null, prepared: null },
    ...{ inEngine: false, streamedOffset: 0, outcome: null, delivered: false },
  };
  await insertCall(locked, call);
  const id = await insertApproval(locked, call, hold, {
    snapshot: "0".repeat(40),
    workspaceDir: "/project",
    ttlSeconds,
    findExhibits: () => exhibits,
  });
  locked.update({ startedAt: now });
  await settlePhase(locked);
  await enqueueNotice(locked, "waiting", [id]);
  return id;
}

export async function collect<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const all: Item[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** The error code that a call fails with, or "ok". */
export const outcomeOf = (call: Promise<unknown>): Promise<string> =>
  call.then(
    () => "ok",
    (error) => error.code ?? String(error),
  );
