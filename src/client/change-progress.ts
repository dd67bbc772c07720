import type { ChangeProgress } from "../api/review.js";

const POLL_MS = 400;

const STAGE_LABELS = { checking: "Checking", preparing: "Preparing", changing: "Changing" };

/** Null until the work is counted in files. */
export type OnChangeProgress = (progress: ChangeProgress | null) => void;

export function formatChangeProgress(progress: ChangeProgress | null): string {
  if (!progress?.total) return "Working out what to change…";
  const { stage, done, total } = progress;
  if (stage === "clearing") return "Clearing up…";
  return `${STAGE_LABELS[stage]} files: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}`;
}

/** Reports progress for as long as `work` lasts. Quick work is over before the first report. */
export async function withChangeProgress<Result>(
  work: Promise<Result>,
  read: () => Promise<ChangeProgress | null>,
  onProgress: OnChangeProgress,
): Promise<Result> {
  let isOver = false;
  let latest: ChangeProgress | null = null;
  async function poll(): Promise<void> {
    // The work has its own answer, so a failure here only leaves the last report standing.
    latest = (await read().catch(() => null)) ?? latest;
    if (isOver) return;
    onProgress(latest);
    timer = setTimeout(poll, POLL_MS);
  }
  let timer = setTimeout(poll, POLL_MS);
  try {
    return await work;
  } finally {
    isOver = true;
    clearTimeout(timer);
  }
}
