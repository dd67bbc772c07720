// How the terminal and the page both put times, costs, phases and extensions into words.

import type { ExecutionSummary } from "../api/executions.js";
import type { Extension } from "../api/extensions.js";
import type { Phase } from "../domain/execution.js";
import type { Usage } from "../domain/schemas.js";
import { formatCount, formatDuration } from "../domain/text.js";
import { visibleLine } from "../domain/visible.js";

export const PHASE_LABELS: Record<Phase, string> = {
  PENDING: "pending",
  IN_PROGRESS: "running",
  WAITING_FOR_APPROVAL: "waiting",
  PAUSED: "paused",
  COMPLETED: "completed",
  FAILED: "failed",
  CANCELLED: "cancelled",
  TERMINATED: "hit a limit",
};

type Manifest = Extension["manifest"];

export const formatAge = (time: string): string => `${formatDuration(Date.now() - Date.parse(time)).split(" ")[0]} ago`;

/** A cost that leaves out requests without a price never reads as the whole. */
export function formatCost({ cost_usd, unpriced_steps, steps }: Omit<Usage, `${string}_tokens`>): string {
  if (steps > 0 && unpriced_steps >= steps) return "no price";
  return `$${cost_usd.toFixed(cost_usd > 0 && cost_usd < 0.1 ? 4 : 2)}${unpriced_steps > 0 ? "+" : ""}`;
}

export function formatTokens(count: number): string {
  if (count < 1000) return String(count);
  return count < 1e6 ? `${(count / 1000).toFixed(1)}k` : `${(count / 1e6).toFixed(1)}M`;
}

export function formatUsage(usage: Usage): string {
  const tokens = formatTokens(usage.input_tokens + usage.output_tokens);
  return `${formatCount(usage.steps, "step")} · ${tokens} tokens · ${formatCost(usage)}`;
}

/** Leaves out the wait for a worker, with which every turn begins. */
export const formatWait = ({ waiting_for }: ExecutionSummary): string | undefined =>
  waiting_for && waiting_for.reason !== "worker" ? visibleLine(waiting_for.message) : undefined;

export function formatState(execution: ExecutionSummary): string {
  const { phase, requested, ended_at } = execution;
  const reason = execution.waiting_for?.reason;
  if (formatWait(execution) && !requested) return reason === "agent" || reason === "model" ? "sleeping" : "queued";
  if (!ended_at && requested === "cancel") return "cancelling";
  return !ended_at && requested === "pause" && phase !== "PAUSED" ? "pausing" : PHASE_LABELS[phase];
}

export const shortRevision = (revision: string): string => revision.slice(0, 12);

export function formatRights({ rights: { workspace = "none", network } = {} }: Manifest): string {
  return [workspace !== "none" && `${workspace} workspace`, network && "network"].filter(Boolean).join(", ") || "none";
}

export function formatToolsAndPanels({ tools = [], panels = [] }: Manifest): string {
  return [...tools.map(({ name }) => name), ...panels.map(({ slot }) => `${slot} panel`)].join(", ");
}

type Checkout = Pick<ExecutionSummary, "repository" | "branch">;

/** The end of a repository's address or path, which is what people call it. */
export function formatRepository({ repository }: Checkout): string {
  if (repository === null) return "A new workspace";
  const parts = repository.replace(/\/*(\.git)?\/*$/, "").split(/[/:]+/);
  const isPath = /^(\/|file:)/.test(repository);
  return visibleLine(parts.slice(isPath || parts.length < 3 ? -1 : -2).join("/") || repository);
}

export const formatCheckout = (checkout: Checkout): string =>
  `${formatRepository(checkout)}${checkout.branch === null ? "" : ` on ${visibleLine(checkout.branch)}`}`;

/** Whether it works in this directory, or in a worktree that was started there. */
export const belongsTo = ({ workspace }: ExecutionSummary, directory: string): boolean =>
  [workspace.path, workspace.worktree?.source].includes(directory);

export const formatWorkspace = ({ workspace }: ExecutionSummary): string =>
  visibleLine(workspace.repo ?? workspace.path ?? "A new workspace");
