import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { parseInline } from "../../config/validation.js";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { withTimeout } from "../../domain/time.js";
import type { HarnessCapabilities } from "../../harness/port.js";
import { formatReason } from "../../harness/registry.js";
import { type Check, createCheckContext } from "./check-context.js";
import { CHECKS } from "./checks.js";
import { type ContractSubject, openTestBed, type TestBed } from "./test-bed.js";

export type ContractCheck = keyof typeof CHECKS;

const CHECK_NAMES = Object.keys(CHECKS) as ContractCheck[];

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
  checks: z.array(z.enum(CHECK_NAMES)).min(1).default(CHECK_NAMES),
  deadlineMs: z.int().positive().max(LIMITS.plugins.checkMs).default(LIMITS.plugins.defaultCheckMs),
});

/** Runs an adapter through real turns, commands and crashes. Rejects only if it cannot be loaded and booted at all. */
export async function runContractKit(options: ContractOptions): Promise<ContractReport> {
  const { checks, deadlineMs } = parseInline(optionsSchema, options, { code: "invalid_config", subject: "An option" });
  const bed = await openTestBed(options, deadlineMs);
  try {
    const { capabilities } = await withTimeout(Math.max(deadlineMs, 120_000), bed.worker()).catch((error: unknown) => {
      if (error instanceof HoldfastError) throw error;
      throw new HoldfastError("plugin_load_failed", `${options.module} failed to load: ${formatReason(error)}.`);
    });
    const results: ContractResult[] = [];
    for (const check of checks) results.push({ check, ...(await runCheck(bed, CHECKS[check], deadlineMs)) });
    return { passed: results.every(({ status }) => status !== "failed"), capabilities, results };
  } finally {
    await bed.close();
  }
}

async function runCheck(bed: TestBed, check: Check, deadlineMs: number): Promise<Omit<ContractResult, "check">> {
  const over = new AbortController();
  const context = createCheckContext(bed, over.signal);
  const overdue = sleep(deadlineMs, undefined, { signal: over.signal }).then(() => {
    throw new Error(`After ${deadlineMs / 1000} s the kit was still waiting for ${context.awaited()}.`);
  });
  const outcome = await Promise.race([check(context), overdue]).catch((error: unknown) => ({
    failed: errorMessage(error),
  }));
  over.abort();

  const problems = [...new Set(bed.breaches.splice(0))].map((breach) => `The adapter ${breach}.`);
  if (outcome && "failed" in outcome) problems.push(outcome.failed);
  const refusals = bed.model.refusals.splice(0, Infinity).slice(0, 1);
  // Whatever state the adapter is now in must not fail the next check too.
  if (problems.length > 0) await bed.killWorker();
  for (const { id } of context.runs) await bed.end(id);

  if (problems.length > 0) {
    const reason = [...problems, ...refusals.map((refused) => `The model refused a request: ${refused}`)].join(" ");
    return { status: "failed", reason };
  }
  return outcome && "skipped" in outcome ? { status: "skipped", reason: outcome.skipped } : { status: "passed" };
}
