// The first stages of the pipeline: validate a call, ask policy, and decide whether it runs. Nothing here writes.
import { askedAfresh, ONE_PERSON, stricterTerms, termsAreMet } from "../../domain/approval.js";
import { findArgumentExcess } from "../../domain/call-arguments.js";
import type { ApprovalTerms, Effect, Judgement } from "../../domain/effect.js";
import { toFailure } from "../../domain/errors.js";
import { computeDigest } from "../../domain/ids.js";
import type { JsonObject } from "../../domain/json.js";
import { ASK_USER, QUESTION_TERMS } from "../../domain/question.js";
import { argsToRun, type CallRecord, type Hold, type Person } from "../../domain/records.js";
import { firstChars } from "../../domain/text.js";
import type { Policy } from "../../policy/policy.js";
import type { Tool } from "../tool.js";

/** A call whose arguments are valid, with what it would do and what policy says of that. */
export interface ValidCall {
  kind: "valid";
  tool: Tool;
  /** As they were given. `parsed` is what the tool's `parse` made of them. */
  args: JsonObject;
  parsed: JsonObject;
  message: string;
  effect: Effect;
  judgement: Judgement;
}

export type Examination = ValidCall | { kind: "refuse"; reason: string };

export type Verdict = { kind: "allow" } | { kind: "hold"; hold: Hold } | { kind: "deny" | "refuse"; reason: string };

/** What people have said so far in this execution. It changes only between turns. */
export interface Consent {
  grantedTools: readonly string[];
  /** The fingerprints of the calls that were rejected. */
  rejected: ReadonlySet<string>;
  submitter: Person;
  /** Set when a restore took the execution back in time: what to tell whoever decides its further calls. */
  rewindWarning?: string;
}

const refuse = (reason: string): Examination => ({ kind: "refuse", reason });
const hold = (explanation: string, terms: ApprovalTerms): Verdict => ({ kind: "hold", hold: { explanation, terms } });

/** Validates a call, then asks policy about its effect. */
export async function examine(
  tools: readonly Tool[],
  policy: Policy,
  toolName: string,
  args: JsonObject,
): Promise<Examination> {
  const tool = tools.find(({ name }) => name === toolName);
  if (!tool) {
    const names = tools.map(({ name }) => name).join(", ");
    return refuse(`There is no tool named ${JSON.stringify(firstChars(toolName, 100))}. Use one of: ${names}.`);
  }
  const excess = findArgumentExcess(args);
  if (excess) return refuse(excess);
  try {
    const parsed = tool.parse(args);
    await tool.validate?.(parsed);
    const effect = withFileArgument(await tool.effect(parsed), tool, parsed);
    const message = tool.describe(parsed);
    return { kind: "valid", tool, args, parsed, message, effect, judgement: await policy.inspect(effect) };
  } catch (error) {
    // Fail closed: a call that cannot be judged does not run.
    return refuse(toFailure(error).message);
  }
}

/** A link may be the only name that marks a file as secret, and whether an edit applies tells what a file holds. */
function withFileArgument(effect: Effect, { traits }: Tool, { file_path, path }: JsonObject): Effect {
  const named = file_path ?? path;
  if (typeof named !== "string") return effect;
  if (effect.kind === "write") return { ...effect, named, reads: traits?.revealsContent ?? false };
  return effect.kind === "read" ? { ...effect, named } : effect;
}

/** The verdict on a call that an engine has just made. */
export const verdictOnRequest = (examined: ValidCall, consent: Consent): Verdict =>
  examined.tool.name === ASK_USER
    ? hold("The agent waits for an answer.", QUESTION_TERMS)
    : withLoss(verdictAfterRewind(examined, consent), examined);

/** The last check before a call that was cleared earlier starts. Its arguments, or the files, may have changed since. */
export function verdictOnCleared(call: CallRecord, examined: ValidCall, consent: Consent): Verdict {
  if (call.clearedBy !== "person") return verdictOnRequest(examined, consent);
  const { judgement } = examined;
  if (judgement.kind === "deny") return { kind: "deny", reason: judgement.explanation };
  const shown: ApprovalTerms = call.hold?.terms ?? ONE_PERSON;
  const terms = judgement.kind === "ask" ? stricterTerms(shown, judgement.terms) : shown;
  const lossIsNew = irreversibleLoss(examined) !== undefined && !call.hold?.irreversible;
  if (!lossIsNew && termsAreMet(terms, call.approvers, consent.submitter)) return { kind: "allow" };
  const explanation =
    judgement.kind === "ask" ? judgement.explanation : (call.hold?.explanation ?? judgement.explanation);
  return withLoss(hold(`${call.editedArgs ? "The call was edited. " : ""}${explanation}`, terms), examined);
}

function verdictAfterRewind(examined: ValidCall, consent: Consent): Verdict {
  const verdict = verdictByPolicy(examined, consent);
  const { rewindWarning, grantedTools } = consent;
  if (rewindWarning === undefined || examined.effect.kind === "none" || examined.effect.kind === "read") return verdict;
  if (verdict.kind === "hold") {
    const { suggestedRule: _wouldNotHelp, ...terms } = verdict.hold.terms;
    return hold(`${rewindWarning} ${verdict.hold.explanation}`, terms);
  }
  // A restore clears the grants, so whoever gave this one had read the warning.
  if (verdict.kind !== "allow" || grantedTools.includes(examined.tool.name)) return verdict;
  return hold(rewindWarning, ONE_PERSON);
}

function verdictByPolicy({ tool, args, judgement }: ValidCall, consent: Consent): Verdict {
  if (judgement.kind === "deny") return { kind: "deny", reason: judgement.explanation };
  if (consent.rejected.has(computeFingerprint(tool.name, args))) {
    const terms = askedAfresh(judgement.kind === "ask" ? judgement.terms : ONE_PERSON);
    return hold("This very call was rejected earlier, and the agent asks again.", terms);
  }
  if (judgement.kind === "allow") return { kind: "allow" };
  if (judgement.terms.grantable && consent.grantedTools.includes(tool.name)) return { kind: "allow" };
  return hold(judgement.explanation, judgement.terms);
}

const computeFingerprint = (tool: string, args: JsonObject): string => computeDigest([tool, args]);

const irreversibleLoss = ({ effect }: ValidCall): string | undefined =>
  "irreversible" in effect ? effect.irreversible : undefined;

/** Whatever else a call is held for, its approver is told of a loss. */
function withLoss(verdict: Verdict, examined: ValidCall): Verdict {
  const irreversible = irreversibleLoss(examined);
  if (verdict.kind !== "hold" || !irreversible) return verdict;
  const { explanation: said } = verdict.hold;
  const explanation = said.includes(irreversible) ? said : `${said} ${irreversible}`;
  return { kind: "hold", hold: { ...verdict.hold, explanation, irreversible } };
}

export const rejectedFingerprints = (calls: Pick<CallRecord, "tool" | "args" | "editedArgs">[]): Set<string> =>
  new Set(calls.map((call) => computeFingerprint(call.tool, argsToRun(call))));
