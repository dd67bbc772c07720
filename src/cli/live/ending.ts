// The last lines of the live view: how things stand, and what to type next.

import { usageOf } from "../../client/format.js";
import type { Execution } from "../../client/index.js";
import type { EndedPhase } from "../../domain/phase.js";
import { counted, durationOf, shortId } from "../../domain/text.js";
import { cardOf, decisionCommandsOf, located } from "../approvals/card.js";
import { jsonOf } from "../terminal/print.js";
import { style } from "../terminal/style.js";
import { entry } from "./lines.js";

const VERDICTS: Record<EndedPhase, [mark: string, words: string]> = {
  COMPLETED: [style.green("✓"), "Completed in"],
  FAILED: [style.red("✗"), "Failed after"],
  TERMINATED: [style.red("✗"), "Stopped at a limit after"],
  CANCELLED: [style.yellow("–"), "Cancelled after"],
};

/** Never cut to the width: a command must survive being copied. */
export const hint = (label: string, command: string): string => `  ${style.dim(`${label}:`)} ${command}`;

/** The result, unless the transcript has just shown it. */
export function resultLines({ result, output }: Execution, lastMessage: string, columns: number): string[] {
  if (output !== undefined) return ["", ...entry(" ", jsonOf(output, 2), Number.POSITIVE_INFINITY)];
  return result?.trim() && !lastMessage.includes(result.trim()) ? ["", ...entry(" ", result, columns)] : [];
}

export function verdictLines(execution: Execution, phase: EndedPhase, columns: number): string[] {
  const { created_at, ended_at, error, usage } = execution;
  const [mark, words] = VERDICTS[phase];
  const took = durationOf(Date.parse(ended_at ?? created_at) - Date.parse(created_at));
  return [
    "",
    ...entry(mark, `${words} ${took} · ${usageOf(usage)}`, columns, style.bold),
    ...(error && phase !== "CANCELLED" ? entry(" ", error.message, columns, style.red) : []),
  ];
}

export function nextStepLines({ id, session_id, mode }: Execution, changedFiles: number): string[] {
  return [
    ...(changedFiles > 0
      ? [hint(`Review ${counted(changedFiles, "changed file")}`, `holdfast diff ${shortId(id)}`)]
      : []),
    hint(mode === "plan" ? "Go on planning" : "Continue", `holdfast run --session ${shortId(session_id)} "…"`),
    ...(mode === "plan" ? [hint("Carry it out", `holdfast run --session ${shortId(session_id)} --no-plan "…"`)] : []),
  ];
}

export function waitingLines({ id, workspace, pending_approvals: offers }: Execution, columns: number): string[] {
  return [
    ...offers.flatMap((offer) => [
      "",
      ...cardOf(located(offer, workspace), { columns }),
      ...decisionCommandsOf(offer).map((command) => `  ${command}`),
    ]),
    "",
    `${style.yellow("!")} Waiting for a person, with no terminal to ask in. Decide with a command above.`,
    hint("Then follow it", `holdfast watch ${id}`),
  ];
}

export function detachedLines({ id }: Execution): string[] {
  return [
    "",
    `${style.yellow("–")} Detached. The agent goes on without this terminal.`,
    hint("Follow it", `holdfast watch ${shortId(id)}`),
    hint("Stop it", `holdfast cancel ${shortId(id)}`),
  ];
}
