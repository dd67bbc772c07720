// The drill's users: each submits one execution after another and decides its approvals, through the HTTP API.

import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pRetry from "p-retry";
import type { Approval, Decision } from "../../api/approvals.js";
import { type ErrorCode, toFailure } from "../../domain/errors.js";
import { type EventLog, SCRIPTS } from "./event-log.js";
import { editedTag, formatCommand, generateScenario, parseTag, type Scenario, tagToRun } from "./scenario.js";
import type { DrillStack } from "./stack.js";
import type { DrillRun } from "./verdict.js";

const POLL_MS = 150;
const RETRYABLE_CODES: ErrorCode[] = ["unreachable", "temporal_unreachable", "store_busy", "internal"];
const AGENT = { policy: { allow: [`sh ${SCRIPTS.allowed}`] } };

interface UserContext {
  seed: number;
  stack: DrillStack;
  eventLog: EventLog;
  /** Undefined where sessions must be able to move, and so have managed workspaces. */
  workspacesDir: string | undefined;
  /** Every execution so far, as it was last seen. */
  runs: DrillRun[];
  wantsMore(): boolean;
  signal: AbortSignal;
}

export async function simulateUser(users: UserContext, user: number): Promise<void> {
  const { seed, stack, signal } = users;
  const { executions } = stack.client;
  const path = users.workspacesDir && join(users.workspacesDir, `user-${user}`);
  if (path) mkdirSync(path);
  for (let count = 1; users.wantsMore(); count++) {
    const scenario = generateScenario(seed, `u${user}e${count}`);
    const request = { message: scenario.name, workspace: path ? { path } : undefined, agent: AGENT };
    const created = await retryUntilServed(() => executions.create(request, { idempotencyKey: scenario.name }), signal);
    const run: DrillRun = { scenario, execution: created };
    users.runs.push(run);
    for (let ended = false; !ended; await sleep(POLL_MS, undefined, { signal })) {
      const execution = await retryUntilServed(() => executions.get(created.id), signal);
      run.execution = execution;
      ended = execution.ended_at !== null;
      for (const approval of execution.pending_approvals) await decide(users, scenario, approval);
    }
  }
}

async function decide({ stack, eventLog, signal }: UserContext, scenario: Scenario, approval: Approval): Promise<void> {
  const shown = parseTag(approval.args.command);
  const call = scenario.messages.flat().find((planned) => shown === planned.tag || shown === editedTag(planned));
  // Running a call again because its outcome is unknown would be a repeat by choice, and would hide a real one.
  const tag = call && approval.reason !== "outcome_unknown" ? tagToRun(call) : undefined;
  let answer: Omit<Decision, "binding"> = { action: call?.fate === "reject" ? "reject" : "skip" };
  if (call && tag) {
    eventLog.approve(tag);
    answer = { action: "approve", args: { command: formatCommand(call, tag) } };
  }
  const send = () => stack.client.approvals.decide(approval.id, { ...answer, binding: approval.binding });
  // Sent twice, as by a client that never saw the first reply.
  for (let sent = 0; sent < 2; sent++) await retryUntilServed(send, signal);
}

/** Tries until the control plane is back. */
const retryUntilServed = <Reply>(request: () => Promise<Reply>, signal: AbortSignal): Promise<Reply> =>
  pRetry(request, {
    retries: Number.POSITIVE_INFINITY,
    minTimeout: POLL_MS,
    factor: 1,
    signal,
    shouldRetry: ({ error }) => RETRYABLE_CODES.includes(toFailure(error).code),
  });
