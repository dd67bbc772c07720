import { askedAfresh, ONE_PERSON, stricterTerms, termsAreMet } from "../../domain/approval.js";
import type { ApprovalTerms, Effect, Judgement } from "../../domain/effect.js";
import { failureOf } from "../../domain/errors.js";
import { digestOf } from "../../domain/ids.js";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { argsToRun, type CallRecord, type Hold, type Person } from "../../domain/records.js";
import { headOf } from "../../domain/text.js";
import type { Policy } from "../../policy/index.js";
import type { Tool } from "../tool.js";

export type Examination =
  | ({ kind: "valid"; implementation: Tool; parsed: JsonObject; message: string } & Examined)
  | { kind: "refuse"; reason: string };

/** The first two stages of the pipeline: validate, then ask policy. */
export async function examine(
  tools: readonly Tool[],
  policy: Policy,
  tool: string,
  args: JsonObject,
): Promise<Examination> {
  const implementation = tools.find(({ name }) => name === tool);
  if (!implementation) {
    const names = tools.map(({ name }) => name).join(", ");
    return {
      kind: "refuse",
      reason: `There is no tool named ${JSON.stringify(headOf(tool, 100))}. Use one of: ${names}.`,
    };
  }
  if (JSON.stringify(args).length > LIMITS.executions.argumentChars) {
    return {
      kind: "refuse",
      reason: `Its arguments are over ${LIMITS.executions.argumentChars} characters long; do the work in smaller calls.`,
    };
  }
  try {
    const parsed = implementation.parse(args);
    const effect = withFileArgument(await implementation.effect(parsed), implementation, parsed);
    const message = implementation.describe(parsed);
    return {
      kind: "valid",
      implementation,
      parsed,
      message,
      tool,
      args,
      effect,
      judgement: await policy.inspect(effect),
    };
  } catch (error) {
    // Fail closed: a call that cannot be judged does not run.
    return { kind: "refuse", reason: failureOf(error).message };
  }
}

/** A link may be the only name that marks a file as secret, and whether an edit applies tells what a file holds. */
function withFileArgument(effect: Effect, { traits }: Tool, { file_path, path }: JsonObject): Effect {
  const named = file_path ?? path;
  if (typeof named !== "string") return effect;
  if (effect.kind === "write") return { ...effect, named, reads: traits?.revealsContent ?? false };
  return effect.kind === "read" ? { ...effect, named } : effect;
}

// Decides whether a call runs. Nothing here acts or writes.

export type Verdict = { kind: "allow" } | { kind: "hold"; hold: Hold } | { kind: "deny" | "refuse"; reason: string };

/** What people have said so far in this execution. It changes only between turns. */
export interface Consent {
  grantedTools: readonly string[];
  /** `computeFingerprint` each call that was rejected. */
  rejected: ReadonlySet<string>;
  submitter: Person;
  /** Set when a restore took the execution back in time: what to tell whoever decides its further calls. */
  rewindWarning?: string;
}

export interface Examined {
  tool: string;
  args: JsonObject;
  effect: Effect;
  judgement: Judgement;
}

const computeFingerprint = (tool: string, args: JsonObject): string => digestOf([tool, args]);

const irreversibleLoss = ({ effect }: Examined): string | undefined =>
  "irreversible" in effect ? effect.irreversible : undefined;

/** Whatever else a call is held for, its approver is told of a loss. */
function withLoss(verdict: Verdict, examined: Examined): Verdict {
  const irreversible = irreversibleLoss(examined);
  if (verdict.kind !== "hold" || !irreversible) return verdict;
  const { explanation: said } = verdict.hold;
  const explanation = said.includes(irreversible) ? said : `${said} ${irreversible}`;
  return { kind: "hold", hold: { ...verdict.hold, explanation, irreversible } };
}

export const verdictOnRequest = (examined: Examined, consent: Consent): Verdict =>
  withLoss(verdictAfterRewind(examined, consent), examined);

function verdictAfterRewind(examined: Examined, consent: Consent): Verdict {
  const verdict = usualVerdict(examined, consent);
  const { rewindWarning, grantedTools } = consent;
  if (rewindWarning === undefined || examined.effect.kind === "none" || examined.effect.kind === "read") return verdict;
  if (verdict.kind === "hold") {
    const { suggestedRule: _wouldNotHelp, ...terms } = verdict.hold.terms;
    return { kind: "hold", hold: { explanation: `${rewindWarning} ${verdict.hold.explanation}`, terms } };
  }
  // A restore clears the grants, so whoever gave this one had read the warning.
  if (verdict.kind !== "allow" || grantedTools.includes(examined.tool)) return verdict;
  return { kind: "hold", hold: { explanation: rewindWarning, terms: ONE_PERSON } };
}

function usualVerdict({ tool, args, judgement }: Examined, consent: Consent): Verdict {
  if (judgement.kind === "deny") return { kind: "deny", reason: judgement.explanation };
  if (consent.rejected.has(computeFingerprint(tool, args))) {
    const terms = askedAfresh(judgement.kind === "ask" ? judgement.terms : ONE_PERSON);
    return {
      kind: "hold",
      hold: { explanation: "This very call was rejected earlier, and the agent asks again.", terms },
    };
  }
  if (judgement.kind === "allow") return { kind: "allow" };
  if (judgement.terms.grantable && consent.grantedTools.includes(tool)) return { kind: "allow" };
  return { kind: "hold", hold: { explanation: judgement.explanation, terms: judgement.terms } };
}

/** The last look before a call that was cleared earlier starts. Its arguments, or the files, may have changed since. */
export function verdictOnCleared(call: CallRecord, examined: Examined, consent: Consent): Verdict {
  if (call.clearedBy !== "person") return verdictOnRequest(examined, consent);
  const { judgement } = examined;
  if (judgement.kind === "deny") return { kind: "deny", reason: judgement.explanation };
  const offered: ApprovalTerms = call.hold?.terms ?? ONE_PERSON;
  const terms = judgement.kind === "ask" ? stricterTerms(offered, judgement.terms) : offered;
  const lossIsNew = irreversibleLoss(examined) !== undefined && !call.hold?.irreversible;
  if (!lossIsNew && termsAreMet(terms, call.approvers, consent.submitter)) return { kind: "allow" };
  const explanation =
    judgement.kind === "ask" ? judgement.explanation : (call.hold?.explanation ?? judgement.explanation);
  const hold = { explanation: `${call.editedArgs ? "The call was edited. " : ""}${explanation}`, terms };
  return withLoss({ kind: "hold", hold }, examined);
}

export const rejectedFingerprints = (calls: Pick<CallRecord, "tool" | "args" | "editedArgs">[]): Set<string> =>
  new Set(calls.map((call) => computeFingerprint(call.tool, argsToRun(call))));
