// Lets a person approve, edit or send back a plan that is on the screen.
import { setTimeout as sleep } from "node:timers/promises";
import type { Client, Execution, PlanDecision } from "../../client/index.js";
import { HoldfastError } from "../../domain/errors.js";
import { retryWhileUnavailable } from "../control-plane.js";
import { checkModel, readOwnEnvironment } from "../execution-request.js";
import {
  choose,
  dropTypedKeys,
  editInEditor,
  type PromptContext,
  readLine,
  waitForTypingPause,
} from "../terminal/prompts.js";
import { style } from "../terminal/style.js";
import { markedLines } from "./lines.js";

const POLL_MS = 1000;

export type PlanChoice = Omit<PlanDecision, "binding" | "environment">;

export const planLines = (text: string, columns: number): string[] => ["", ...markedLines(" ", text, columns)];

/** The next execution takes this shell's keys and PATH. From a shell with no key for the model, it keeps the plan's. */
export async function sendPlanDecision(
  client: Client,
  { id, harness, model }: Execution,
  decision: PlanDecision,
): Promise<Execution> {
  const environment = await checkModel({ harness, model: model ?? undefined }, decision.model).then(
    () => readOwnEnvironment(client),
    () => undefined,
  );
  return retryWhileUnavailable(() => client.executions.decidePlan(id, { ...decision, environment }));
}

/**
 * Gives the execution that follows the plan, whether it was started here or elsewhere. Undefined if the person leaves
 * the plan for later.
 */
export async function reviewPlan(
  context: PromptContext,
  client: Client,
  execution: Execution,
  ask: (context: PromptContext, text: string) => Promise<PlanChoice | undefined> = askAboutPlan,
): Promise<Execution | undefined> {
  const { id, plan, result } = execution;
  if (plan?.state !== "open") return undefined;
  const over = new AbortController();
  const signal = AbortSignal.any([context.signal, over.signal]);
  const { screen } = context;

  async function decideHere(binding: string): Promise<Execution | undefined> {
    for (;;) {
      try {
        const choice = await ask({ ...context, signal }, result ?? "");
        return choice && (await sendPlanDecision(client, execution, { ...choice, binding }));
      } catch (error) {
        if (!(error instanceof HoldfastError)) throw error;
        screen.write(markedLines(style.red("✗"), error.message, screen.columns, style.red));
      }
    }
  }
  return Promise.race([decideHere(plan.binding), waitForNext(client, id, signal)]).finally(() => over.abort());
}

async function waitForNext(client: Client, id: string, signal: AbortSignal): Promise<Execution> {
  const read = (wanted: string) =>
    retryWhileUnavailable(() => client.executions.get(wanted), { signal, forMs: Number.POSITIVE_INFINITY });
  for (;;) {
    await sleep(POLL_MS, undefined, { signal });
    const nextId = (await read(id)).plan?.next_execution_id;
    if (nextId) return read(nextId);
  }
}

export async function askAboutPlan(context: PromptContext, text: string): Promise<PlanChoice | undefined> {
  await dropTypedKeys(context);
  for (;;) {
    await waitForTypingPause(context);
    const pick = await choose(context, "\nCarry out this plan?", [
      { key: "y", label: "approve and start", value: "approve" },
      { key: "e", label: "edit", value: "edit" },
      { key: "r", label: "send back", value: "send_back" },
      { key: "n", label: "not now", value: undefined, also: ["escape"] },
    ]);
    if (pick === undefined) return undefined;
    if (pick === "approve") return { action: "approve" };
    const choice = pick === "edit" ? await editPlan(context, text) : await askWhatToChange(context);
    if (choice) return choice;
  }
}

async function askWhatToChange(context: PromptContext): Promise<PlanChoice | undefined> {
  const comment = await readLine(context, "What should change? Enter sends the plan back, Esc goes back.");
  return comment?.trim() ? { action: "send_back", comment } : undefined;
}

async function editPlan(context: PromptContext, original: string): Promise<PlanChoice | undefined> {
  const { screen, keyboard } = context;
  for (let text = original; ; ) {
    text = await editInEditor(keyboard, text, "plan.md");
    if (!text.trim() || text.trim() === original.trim()) return undefined;
    screen.write(["", style.bold("Your edit:"), ...planLines(text, screen.columns)]);
    await dropTypedKeys(context);
    await waitForTypingPause(context);
    const pick = await choose(context, "\nCarry out your edit instead?", [
      { key: "y", label: "approve the edit and start", value: "approve" },
      { key: "e", label: "edit again", value: "edit" },
      { key: "n", label: "drop the edit", value: "drop" },
    ]);
    if (pick === "approve") return { action: "approve", text };
    if (pick === "edit") continue;
    // Keys always answer the last plan on the screen.
    screen.write(["", style.bold("The agent's plan:"), ...planLines(original, screen.columns)]);
    return undefined;
  }
}

/** For a choice that the command line has made already. */
export async function confirmPlanChoice(context: PromptContext, choice: PlanChoice): Promise<PlanChoice | undefined> {
  await dropTypedKeys(context);
  await waitForTypingPause(context);
  return choose(context, "", [
    { key: "y", label: choice.action === "approve" ? "approve and start" : "send it back", value: choice },
    { key: "n", label: "not now", value: undefined, also: ["escape"] },
  ]);
}
