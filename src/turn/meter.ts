import type { AgentDefinition } from "../domain/agent-definition.js";
import type { Failure } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import type { ModelUsage, Usage } from "../domain/schemas.js";
import type { Turn } from "../harness/port.js";
import { noteFact } from "../telemetry/observer.js";
import { type Attempt, MustEnd } from "./attempt.js";
import { standingOf } from "./watch.js";

type Limits = NonNullable<AgentDefinition["limits"]>;

function limitReached(
  usage: Usage,
  { max_steps = LIMITS.executions.defaultSteps, max_cost_usd }: Limits,
): Failure | undefined {
  const advice = "raise that limit and continue the session to go on.";
  if (usage.steps >= max_steps) {
    return { code: "step_limit", message: `The execution took its ${max_steps} steps (limits.max_steps); ${advice}` };
  }
  if (max_cost_usd !== undefined && usage.cost_usd >= max_cost_usd) {
    const message = `The execution cost $${usage.cost_usd.toFixed(4)} of its $${max_cost_usd} (limits.max_cost_usd); ${advice}`;
    return { code: "cost_limit", message };
  }
  if (max_cost_usd !== undefined && usage.cost_usd === 0 && usage.unpriced_steps >= LIMITS.models.unpricedSteps) {
    const message = `The engine reported no cost for ${usage.unpriced_steps} steps, so limits.max_cost_usd cannot be kept; remove that limit and continue the session to go on.`;
    return { code: "cost_limit", message };
  }
  return undefined;
}

function added(usage: Usage, more: ModelUsage): Usage {
  return {
    steps: usage.steps,
    input_tokens: usage.input_tokens + more.inputTokens,
    output_tokens: usage.output_tokens + more.outputTokens,
    cache_read_tokens: usage.cache_read_tokens + more.cacheReadTokens,
    cache_write_tokens: usage.cache_write_tokens + more.cacheWriteTokens,
    cost_usd: Number((usage.cost_usd + (more.costUsd ?? 0)).toFixed(9)),
    unpriced_steps: usage.unpriced_steps + (more.costUsd === undefined ? 1 : 0),
  };
}

const UNPRICED_NOTICE = "The engine reported no cost for a step, so limits.max_cost_usd has not counted it.";

/** Goes on from the store's count, so that limits hold across sub-agents, approvals and crashes. */
export function createMeter(attempt: Attempt, limits: Limits = {}): Pick<Turn, "beginStep" | "recordUsage"> {
  const { write, defer, emit, stop } = attempt;
  // Nobody else counts while the attempt has the lease.
  let { usage } = attempt.execution;
  return {
    async beginStep() {
      if ((await standingOf(attempt)).requested) return "suspended";
      const error = limitReached(usage, limits);
      if (error) {
        stop(new MustEnd({ phase: "TERMINATED", error }));
        return "suspended";
      }
      usage = { ...usage, steps: usage.steps + 1 };
      defer((locked) => locked.update({ usage }));
      return "go";
    },

    async recordUsage(more) {
      noteFact({ kind: "usage", usage: more });
      const total = added(usage, more);
      usage = total;
      defer((locked) => {
        locked.update({ usage });
        locked.emit({ type: "usage.updated", usage: total });
      });
      if (limits.max_cost_usd === undefined) return;
      if (more.costUsd === undefined && total.unpriced_steps === 1) emit({ type: "notice", text: UNPRICED_NOTICE });
      // A cost that is held to a limit is stored before its reply can be.
      await write(() => {}, { synced: false });
    },
  };
}
