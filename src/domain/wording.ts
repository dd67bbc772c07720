// How numbers, ids and phases are put into words.
import type { Phase } from "./phase.js";
import type { ExecutionSummary, Usage } from "./wire.js";

/** Enough of an id to be unique in practice. Every command takes a prefix. */
export const shortId = (id: string): string => id.replace(/^([a-z]+_[0-9a-f]{8})[0-9a-f]+$/, "$1");

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const listed = (items: readonly string[], most: number): string =>
  items.slice(0, most).join(", ") + (items.length > most ? ` and ${items.length - most} more` : "");

/** A word as it must be typed in a shell. */
export const quoted = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`;

export function durationOf(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds}s`;
  if (hours === 0) return `${minutes}m ${seconds % 60}s`;
  return hours < 24 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

export const ageOf = (time: string): string => `${durationOf(Date.now() - Date.parse(time)).split(" ")[0]} ago`;

/** A cost that leaves out requests without a price never reads as the whole. */
export function costOf({ cost_usd, unpriced_steps, steps }: Usage): string {
  if (steps > 0 && unpriced_steps >= steps) return "no price";
  return `$${cost_usd.toFixed(cost_usd > 0 && cost_usd < 0.1 ? 4 : 2)}${unpriced_steps > 0 ? "+" : ""}`;
}

function tokensOf(count: number): string {
  if (count < 1000) return String(count);
  return count < 1e6 ? `${(count / 1000).toFixed(1)}k` : `${(count / 1e6).toFixed(1)}M`;
}

export function usageOf(usage: Usage): string {
  const tokens = tokensOf(usage.input_tokens + usage.output_tokens);
  return `${counted(usage.steps, "step")} · ${tokens} tokens · ${costOf(usage)}`;
}

export const PHASE_WORDS: Record<Phase, string> = {
  PENDING: "pending",
  IN_PROGRESS: "running",
  WAITING_FOR_APPROVAL: "waiting",
  PAUSED: "paused",
  COMPLETED: "completed",
  FAILED: "failed",
  CANCELLED: "cancelled",
  TERMINATED: "hit a limit",
};

export function stateOf({ phase, requested, ended_at }: ExecutionSummary): string {
  if (!ended_at && requested === "cancel") return "cancelling";
  return !ended_at && requested === "pause" && phase !== "PAUSED" ? "pausing" : PHASE_WORDS[phase];
}

/** A size in the largest unit that states it exactly: `3.75 MiB`, `36,000 bytes`. */
export function formatBytes(bytes: number): string {
  for (const [unit, size] of Object.entries({ GiB: 2 ** 30, MiB: 2 ** 20, KiB: 2 ** 10 })) {
    if (bytes >= size && bytes % (size / 4) === 0) return `${bytes / size} ${unit}`;
  }
  return `${bytes.toLocaleString("en")} bytes`;
}
