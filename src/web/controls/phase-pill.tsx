import { formatState } from "../../client/format.js";
import type { ExecutionSummary, Phase } from "../../client/index.js";

const TONES: Record<Phase, string> = {
  PENDING: "",
  IN_PROGRESS: "live",
  WAITING_FOR_APPROVAL: "warn",
  PAUSED: "",
  COMPLETED: "good",
  FAILED: "bad",
  CANCELLED: "",
  TERMINATED: "bad",
};

export function PhasePill({ execution }: { execution: ExecutionSummary }) {
  const state = formatState(execution);
  return <span class={`pill phase ${TONES[execution.phase]}`}>{state.replace(/^./, (it) => it.toUpperCase())}</span>;
}
