export const OPEN_PHASES = ["PENDING", "IN_PROGRESS", "WAITING_FOR_APPROVAL", "PAUSED"] as const;
export const ENDED_PHASES = ["COMPLETED", "FAILED", "CANCELLED", "TERMINATED"] as const;

export type EndedPhase = (typeof ENDED_PHASES)[number];
export type Phase = (typeof OPEN_PHASES)[number] | EndedPhase;

export function hasEnded(phase: Phase): phase is EndedPhase {
  return ENDED_PHASES.some((ended) => ended === phase);
}
