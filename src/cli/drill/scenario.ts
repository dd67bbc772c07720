// What the scripted model asks for in each execution, and how the drill's approver answers.

import { computeDigest } from "../../domain/ids.js";
import type { ModelRequest, ScriptedReply } from "../../testing/scripted-model/server.js";
import { SCRIPTS } from "./event-log.js";

export interface PlannedCall {
  tag: string;
  /** `allow` is a command that policy lets through. */
  fate: "allow" | "approve" | "edit" | "skip" | "reject";
  seconds: number;
  exitCode: number;
}

export interface Scenario {
  name: string;
  /** The calls of each model message. */
  messages: PlannedCall[][];
  /** Whether a sub-agent makes them. */
  delegated: boolean;
}

const DELEGATED = "delegated:";

export function generateScenario(seed: number, name: string): Scenario {
  const random = createRandom(seed, name);
  const call = (tag: string): PlannedCall => ({
    tag,
    fate: random.pick(["allow", "allow", "approve", "approve", "approve", "approve", "edit", "skip", "reject"]),
    seconds: random.pick([0, 0.3, 0.8, 1.5, 3]),
    exitCode: random.pick([0, 0, 1, 7]),
  });
  const messages = Array.from({ length: random.between(2, 4) }, (_, message) =>
    Array.from({ length: random.between(1, 2) }, (_, position) => call(`${name}.${message}.${position}`)),
  );
  return { name, messages, delegated: random.between(1, 4) === 1 };
}

export const editedTag = (call: PlannedCall): string => `${call.tag}.edited`;

/** The tag under which the call should run, or undefined if it should not. */
export function tagToRun(call: PlannedCall): string | undefined {
  if (call.fate === "skip" || call.fate === "reject") return undefined;
  return call.fate === "edit" ? editedTag(call) : call.tag;
}

export function formatCommand(call: PlannedCall, tag = call.tag): string {
  return `sh ${call.fate === "allow" ? SCRIPTS.allowed : SCRIPTS.gated} ${tag} ${call.seconds} ${call.exitCode}`;
}

export const parseTag = (command: unknown): string => String(command).split(" ")[2] ?? "";

export function scriptedReply(seed: number, { task, step }: ModelRequest): ScriptedReply {
  const { name, messages, delegated } = generateScenario(seed, task.replace(DELEGATED, ""));
  if (delegated && task === name) {
    const delegation = { name: "task", args: { description: DELEGATED + name, subagent_type: "general-purpose" } };
    return step === 0 ? { calls: [delegation] } : { text: "Done." };
  }
  // Real providers reuse call ids from one message to the next.
  const calls = messages[step]?.map((call, index) => ({
    id: `call_${index}`,
    name: "execute",
    args: { command: formatCommand(call) },
  }));
  return { text: calls ? "Running the next commands." : "Done.", calls, paceMs: 20 };
}

/** A stream of its own for each name, so that what one part draws does not depend on the timing of another. */
export function createRandom(seed: number, name: string) {
  let draws = 0;
  /** From `least` up to and including `most`. */
  const between = (least: number, most: number): number =>
    least + (Number.parseInt(computeDigest([seed, name, draws++]).slice(0, 8), 16) % (most - least + 1));
  const pick = <const Choice>(choices: readonly [Choice, ...Choice[]]): Choice =>
    choices[between(0, choices.length - 1)] ?? choices[0];
  return { between, pick };
}
