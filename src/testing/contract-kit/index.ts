import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { parseInline } from "../../config/user-file-faults.js";
import { within } from "../../domain/deadline.js";
import { HoldfastError, messageOf } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import type { HarnessCapabilities } from "../../harness/port.js";
import { reasonOf } from "../../harness/registry-guard.js";
import { cancel, isolation, neverRejects, shutdown, stall, stallTimeout } from "./conduct-checks.js";
import { approve, approveAll, edit, gate, refusal, steer, subagents } from "./gate-checks.js";
import type { ContractSubject } from "./options.js";
import { crashAllowed, crashApproved, resume } from "./recovery-checks.js";
import { type Check, openScene } from "./scene.js";
import { openStage, type Stage } from "./stage.js";

const CHECK_NAMES = [
  "gate",
  "approve",
  "edit",
  "skip",
  "reject",
  "approve-all",
  "steer",
  "subagents",
  "resume",
  "crash-approved",
  "crash-allowed",
  "cancel",
  "stall",
  "never-rejects",
  "isolation",
  "shutdown",
  "stall-timeout",
] as const;

export type ContractCheck = (typeof CHECK_NAMES)[number];

const CHECKS: Record<ContractCheck, Check> = {
  ...{ gate, approve, edit, steer, subagents, resume, cancel, stall, isolation, shutdown },
  skip: refusal("skip"),
  reject: refusal("reject"),
  "approve-all": approveAll,
  "crash-approved": crashApproved,
  "crash-allowed": crashAllowed,
  "never-rejects": neverRejects,
  "stall-timeout": stallTimeout,
};

export interface ContractOptions extends ContractSubject {
  /** Default: all. */
  checks?: readonly ContractCheck[];
  /** How long each check may take. Default 60000. */
  deadlineMs?: number;
}

export interface ContractResult {
  check: ContractCheck;
  status: "passed" | "failed" | "skipped";
  /** Why it failed or was skipped. */
  reason?: string;
}

export interface ContractReport {
  /** Whether no check failed. */
  passed: boolean;
  capabilities: HarnessCapabilities;
  results: ContractResult[];
}

const optionsSchema = z.object({
  module: z.union([z.string().min(1), z.instanceof(URL)]),
  checks: z
    .array(z.enum(CHECK_NAMES))
    .min(1)
    .default([...CHECK_NAMES]),
  deadlineMs: z.int().positive().max(LIMITS.plugins.checkMs).default(LIMITS.plugins.defaultCheckMs),
});

/** Runs an adapter through real turns, commands and crashes. Rejects only if it cannot be loaded and booted at all. */
export async function runContractKit(options: ContractOptions): Promise<ContractReport> {
  const { checks, deadlineMs } = parseInline(optionsSchema, options, { code: "invalid_config", subject: "An option" });
  const stage = await openStage(options, deadlineMs);
  try {
    const { capabilities } = await within(Math.max(deadlineMs, 120_000), stage.worker()).catch((error: unknown) => {
      if (error instanceof HoldfastError) throw error;
      throw new HoldfastError("plugin_load_failed", `${options.module} failed to load: ${reasonOf(error)}.`);
    });
    const results: ContractResult[] = [];
    for (const check of checks) results.push({ check, ...(await runCheck(stage, CHECKS[check], deadlineMs)) });
    return { passed: results.every(({ status }) => status !== "failed"), capabilities, results };
  } finally {
    await stage.close();
  }
}

async function runCheck(stage: Stage, check: Check, deadlineMs: number): Promise<Omit<ContractResult, "check">> {
  const over = new AbortController();
  const scene = openScene(stage, over.signal);
  const overdue = sleep(deadlineMs, undefined, { signal: over.signal }).then(() => {
    throw new Error(`After ${deadlineMs / 1000} s the kit was still waiting for ${scene.awaited()}.`);
  });
  const outcome = await Promise.race([check(scene), overdue]).catch((error: unknown) => ({ failed: messageOf(error) }));
  over.abort();

  const faults = [...new Set(stage.breaches.splice(0))].map((breach) => `The adapter ${breach}.`);
  if (outcome && "failed" in outcome) faults.push(outcome.failed);
  const refusals = stage.model.refusals.splice(0, Infinity).slice(0, 1);
  // Whatever state the adapter is now in must not fail the next check too.
  if (faults.length > 0) await stage.killWorker();
  for (const { id } of scene.runs) await stage.end(id);

  if (faults.length > 0) {
    const reason = [...faults, ...refusals.map((refused) => `The model refused a request: ${refused}`)].join(" ");
    return { status: "failed", reason };
  }
  return outcome && "skipped" in outcome ? { status: "skipped", reason: outcome.skipped } : { status: "passed" };
}
