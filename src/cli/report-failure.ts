import { ERROR_STATUS, failureOf } from "../domain/errors.js";
import { visibleProse } from "../domain/visible.js";
import { EXIT } from "./exit-status.js";
import { note } from "./terminal/print.js";

/** The statuses of errors that lie in what the user typed or pointed at. */
const USAGE_STATUSES = new Set([400, 404, 413]);

export function reportFailure(error: unknown): void {
  const { code, message } = failureOf(error);
  note(`holdfast: ${visibleProse(message)}`);
  if (process.env.HOLDFAST_DEBUG) console.error(error);
  process.exitCode = USAGE_STATUSES.has(ERROR_STATUS[code]) ? EXIT.usage : EXIT.failed;
}
