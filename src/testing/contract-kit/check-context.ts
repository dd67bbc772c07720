// The operations in which a check is written.
import assert from "node:assert";
import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Approval, Decision } from "../../api/approvals.js";
import type { Execution } from "../../api/executions.js";
import type { AgentDefinition } from "../../domain/agent-definition.js";
import type { ModelRequest, ScriptedReply } from "../scripted-model/server.js";
import { findShellTool, newCommand, newMarker, replyToTask, requestText, type ScriptedTask } from "./scripted-task.js";
import type { TestBed } from "./test-bed.js";
import type { AbortPoint } from "./worker-process.js";

const POLL_MS = 20;

export interface TaskOptions {
  /** Whether policy lets the command run unasked. */
  allowed?: boolean;
  /** Whether the command waits for its `release`. */
  slow?: boolean;
  /** The run whose session this one continues. */
  after?: ScriptedTask;
  agent?: AgentDefinition;
  respond?(request: ModelRequest, task: ScriptedTask): ScriptedReply | Promise<ScriptedReply>;
}

export type CheckContext = ReturnType<typeof createCheckContext>;

/** A check passes unless it throws or returns `skipped`. */
export type Check = (context: CheckContext) => Promise<void> | Promise<{ skipped: string } | undefined>;

const formatState = ({ phase, error, result }: Execution): string =>
  `${phase}${error || result ? ` (${error?.message ?? result})` : ""}`;

export function createCheckContext(bed: TestBed, signal: AbortSignal) {
  const { executions } = bed;
  const runs: (ScriptedTask & Pick<TaskOptions, "respond">)[] = [];
  let awaited = "the adapter to boot";

  bed.setResponder((request) => {
    const heard = requestText(request);
    const run = runs.findLast(({ task, subtask }) => heard.includes(task) || heard.includes(subtask));
    // Engines also ask for titles and summaries, without tools.
    if (!run || request.tools.length === 0) return "No tools are on offer.";
    run.requests.push(request);
    return (run.respond ?? replyToTask)(request, run);
  });

  const worker: TestBed["worker"] = (more) => {
    signal.throwIfAborted();
    return bed.worker(more);
  };

  async function submit({ allowed, slow, after, agent, respond }: TaskOptions = {}): Promise<ScriptedTask> {
    const workspace = after?.workspace ?? (await mkdtemp(join(bed.root, "workspace-")));
    const task = newMarker("task");
    const { id, session_id: sessionId } = await executions.create({
      message: `Carry out ${task}.`,
      agent: { ...bed.agent(), ...agent, policy: { default: allowed ? "allow" : "ask" } },
      ...(after ? { session_id: after.sessionId } : { workspace: { path: workspace } }),
    });
    const command = newCommand(workspace, { slow });
    const markers = { task, subtask: newMarker("part"), comment: newMarker("comment"), answer: newMarker("answer") };
    const run = { id, sessionId, ...markers, workspace, command, requests: [], respond };
    runs.push(run);
    return run;
  }

  /** One attempt. Its `error` is also set where the attempt failed and another should follow. */
  async function turn({ id }: ScriptedTask, abortAt?: AbortPoint): Promise<Execution> {
    const { send } = await worker();
    awaited = "a turn to return";
    const { failure = null } = await send({ kind: "turn", executionId: id, abortAt });
    const execution = await executions.get(id);
    return { ...execution, error: execution.error ?? failure };
  }

  /** Runs turns, as the workflow would, until the execution ends or waits for a person. */
  async function settle(run: ScriptedTask): Promise<Execution> {
    for (;;) {
      const execution = await turn(run);
      if (execution.phase !== "IN_PROGRESS" && execution.phase !== "PENDING") return execution;
    }
  }

  return {
    bed,
    worker,
    submit,
    turn,
    settle,
    runs,
    awaited: () => awaited,

    /** Waits for a condition that `running`, a turn, has to bring about before it returns. */
    async until(what: string, holds: () => unknown, running?: Promise<Execution>): Promise<void> {
      let early: string | undefined;
      running?.then(formatState, String).then((state) => {
        early = state;
      });
      while (!holds()) {
        awaited = what;
        assert(early === undefined, `The kit was waiting for ${what}, and the turn came back as ${early}.`);
        await sleep(POLL_MS, undefined, { signal });
      }
      awaited = "a turn to return";
    },

    /** Runs until the task's command is held, just as the model wrote it and not yet run. */
    async hold(run: ScriptedTask): Promise<Approval> {
      const execution = await settle(run);
      const tool = run.requests.map(findShellTool).at(-1);
      assert(run.command.runs() === 0, `The model's call to ${tool} ran without approval.`);
      const [approval, ...others] = execution.pending_approvals;
      assert(approval, `The model's command was not held: the execution is ${formatState(execution)}.`);
      assert(others.length === 0, `One call of the model's was offered ${others.length + 1} times.`);
      const { args } = approval;
      assert(args.command === run.command.text, `The approval shows another call: ${JSON.stringify(args)}.`);
      return approval;
    },

    decide: ({ id, binding }: Approval, decision: Omit<Decision, "binding">) =>
      executions.decide(id, { ...decision, binding }),

    /** Runs to the model's answer, by which time the task's command must have run `times` times. */
    async finish(run: ScriptedTask, times: number): Promise<Execution> {
      const execution = await settle(run);
      const ran = run.command.runs();
      assert(ran <= times, `The command ran ${ran} times, and should have run ${times}.`);
      const isAnswered = execution.phase === "COMPLETED" && execution.result?.includes(run.answer);
      assert(isAnswered, `The execution should have ended with the model's answer, and is ${formatState(execution)}.`);
      assert(ran === times, `The command ran ${ran} times, and should have run ${times}.`);
      return execution;
    },
  };
}
