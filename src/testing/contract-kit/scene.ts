// The verbs in which a check is written.
import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Approval, Decision, Execution } from "../../api/executions.js";
import type { AgentDefinition } from "../../domain/agent-definition.js";
import type { ModelRequest, ScriptedReply } from "../scripted-model/index.js";
import { type Errand, heardIn, newCommand, newMark, pursue, shellIn } from "./errand.js";
import type { Trip } from "./messages.js";
import type { Stage } from "./stage.js";

const POLL_MS = 20;

/** An errand that has been submitted. */
export interface Run extends Errand {
  id: string;
  sessionId: string;
}

export interface RunOptions {
  /** Whether policy lets the command run unasked. */
  allowed?: boolean;
  /** Whether the command waits for its `release`. */
  slow?: boolean;
  /** The run whose session this one continues. */
  after?: Run;
  agent?: AgentDefinition;
  respond?(request: ModelRequest, errand: Errand): ScriptedReply | Promise<ScriptedReply>;
}

export type Scene = ReturnType<typeof openScene>;

/** A check passes unless it throws or returns `skipped`. */
export type Check = (scene: Scene) => Promise<void> | Promise<{ skipped: string } | undefined>;

export function demand(holds: unknown, otherwise: string): asserts holds {
  if (!holds) throw new Error(otherwise);
}

const stateOf = ({ phase, error, result }: Execution): string =>
  `${phase}${error || result ? ` (${error?.message ?? result})` : ""}`;

export function openScene(stage: Stage, signal: AbortSignal) {
  const { executions } = stage;
  const runs: (Run & Pick<RunOptions, "respond">)[] = [];
  let awaited = "the adapter to boot";

  stage.play((request) => {
    const heard = heardIn(request);
    const run = runs.findLast(({ task, subtask }) => heard.includes(task) || heard.includes(subtask));
    // Engines also ask for titles and summaries, without tools.
    if (!run || request.tools.length === 0) return "No tools are on offer.";
    run.requests.push(request);
    return (run.respond ?? pursue)(request, run);
  });

  const worker: Stage["worker"] = (more) => {
    signal.throwIfAborted();
    return stage.worker(more);
  };

  async function submit({ allowed, slow, after, agent, respond }: RunOptions = {}): Promise<Run> {
    const workspace = after?.workspace ?? (await mkdtemp(join(stage.root, "workspace-")));
    const [task, subtask, comment, answer] = [newMark("task"), newMark("part"), newMark("comment"), newMark("answer")];
    const { id, session_id: sessionId } = await executions.create({
      message: `Carry out ${task}.`,
      agent: { ...stage.agent(), ...agent, policy: { default: allowed ? "allow" : "ask" } },
      ...(after ? { session_id: after.sessionId } : { workspace: { path: workspace } }),
    });
    const command = newCommand(workspace, { slow });
    const run = { id, sessionId, task, subtask, comment, answer, workspace, command, requests: [], respond };
    runs.push(run);
    return run;
  }

  /** One attempt. Its `error` is also set where the attempt failed and another should follow. */
  async function turn({ id }: Run, trip?: Trip): Promise<Execution> {
    const { send } = await worker();
    awaited = "a turn to return";
    const { failure = null } = await send({ kind: "turn", executionId: id, trip });
    const execution = await executions.get(id);
    return { ...execution, error: execution.error ?? failure };
  }

  /** Runs turns, as the workflow would, until the execution ends or waits for a person. */
  async function settle(run: Run): Promise<Execution> {
    for (;;) {
      const execution = await turn(run);
      if (execution.phase !== "IN_PROGRESS" && execution.phase !== "PENDING") return execution;
    }
  }

  return {
    ...{ stage, worker, submit, turn, settle, runs: runs as readonly Run[] },
    awaited: () => awaited,

    /** Waits for a condition that `going`, a turn, has to bring about before it returns. */
    async until(what: string, holds: () => unknown, going?: Promise<Execution>): Promise<void> {
      let early: string | undefined;
      going?.then(stateOf, String).then((state) => {
        early = state;
      });
      while (!holds()) {
        awaited = what;
        demand(early === undefined, `The kit was waiting for ${what}, and the turn came back as ${early}.`);
        await sleep(POLL_MS, undefined, { signal });
      }
      awaited = "a turn to return";
    },

    /** Runs until the errand's command is held, just as the model wrote it and not yet run. */
    async hold(run: Run): Promise<Approval> {
      const execution = await settle(run);
      const tool = run.requests.map(shellIn).at(-1);
      demand(run.command.runs() === 0, `The model's call to ${tool} ran without approval.`);
      const [offer, ...others] = execution.pending_approvals;
      demand(offer, `The model's command was not held: the execution is ${stateOf(execution)}.`);
      demand(others.length === 0, `One call of the model's was offered ${others.length + 1} times.`);
      demand(offer.args.command === run.command.text, `The offer shows another call: ${JSON.stringify(offer.args)}.`);
      return offer;
    },

    decide: ({ id, binding }: Approval, decision: Omit<Decision, "binding">) =>
      executions.decide(id, { ...decision, binding }),

    /** Runs to the model's answer, by which time the errand's command must have run `times` times. */
    async finish(run: Run, times: number): Promise<Execution> {
      const execution = await settle(run);
      const ran = run.command.runs();
      demand(ran <= times, `The command ran ${ran} times, and should have run ${times}.`);
      const isAnswered = execution.phase === "COMPLETED" && execution.result?.includes(run.answer);
      demand(isAnswered, `The execution should have ended with the model's answer, and is ${stateOf(execution)}.`);
      demand(ran === times, `The command ran ${ran} times, and should have run ${times}.`);
      return execution;
    },
  };
}
