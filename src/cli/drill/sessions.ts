// The drill's users: each submits one execution after another and decides its offers, through the HTTP API.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Approval, Decision } from "../../api/executions.js";
import type { Client } from "../../client/index.js";
import { type ErrorCode, failureOf } from "../../domain/errors.js";
import { commandOf, editedTagOf, type Scenario, scenarioOf, tagIn, tagToRun } from "./scenario.js";
import type { Run } from "./verdict.js";
import { SCRIPTS, type Witness } from "./witness.js";

const POLL_MS = 150;
const PASSING_CODES: ErrorCode[] = ["unreachable", "temporal_unreachable", "store_busy", "internal"];
const AGENT = { policy: { allow: [`sh ${SCRIPTS.allowed}`] } };

interface Users {
  seed: number;
  client: Client;
  witness: Witness;
  /** Undefined where sessions must be able to move, and so have managed workspaces. */
  workspacesDir: string | undefined;
  /** Every execution so far, as it was last seen. */
  runs: Run[];
  wantsMore(): boolean;
  signal: AbortSignal;
}

export async function keepWorking(users: Users, user: number): Promise<void> {
  const { seed, client, signal } = users;
  const path = users.workspacesDir && join(users.workspacesDir, `user-${user}`);
  if (path) mkdirSync(path);
  for (let count = 1; users.wantsMore(); count++) {
    const scenario = scenarioOf(seed, `u${user}e${count}`);
    const request = { message: scenario.name, workspace: path ? { path } : undefined, agent: AGENT };
    const { id, ...created } = await persist(
      () => client.executions.create(request, { idempotencyKey: scenario.name }),
      signal,
    );
    const run: Run = { scenario, execution: { id, ...created } };
    users.runs.push(run);
    for (let ended = false; !ended; await sleep(POLL_MS, undefined, { signal })) {
      const execution = await persist(() => client.executions.get(id), signal);
      run.execution = execution;
      ended = execution.ended_at !== null;
      for (const offer of execution.pending_approvals) await decide(users, scenario, offer);
    }
  }
}

async function decide({ client, witness, signal }: Users, scenario: Scenario, offer: Approval): Promise<void> {
  const shown = tagIn(offer.args.command);
  const call = scenario.messages.flat().find((planned) => shown === planned.tag || shown === editedTagOf(planned));
  // Running a call again because its outcome is unknown would be a repeat by choice, and would hide a real one.
  const tag = call && offer.reason !== "outcome_unknown" ? tagToRun(call) : undefined;
  let answer: Omit<Decision, "binding"> = { action: call?.fate === "reject" ? "reject" : "skip" };
  if (call && tag) {
    witness.approve(tag);
    answer = { action: "approve", args: { command: commandOf(call, tag) } };
  }
  // Sent twice, as by a client that never saw the first reply.
  for (let sent = 0; sent < 2; sent++)
    await persist(() => client.approvals.decide(offer.id, { ...answer, binding: offer.binding }), signal);
}

/** Tries until the control plane is back. */
async function persist<Reply>(request: () => Promise<Reply>, signal: AbortSignal): Promise<Reply> {
  for (; ; await sleep(POLL_MS, undefined, { signal })) {
    try {
      return await request();
    } catch (error) {
      if (!PASSING_CODES.includes(failureOf(error).code)) throw error;
    }
  }
}
