import type { Environment } from "../domain/environment.js";
import type { Failure } from "../domain/errors.js";

/** Set for a control plane or worker that a keeper started, and so has a message channel to it. */
export const KEPT_VARIABLE = "HOLDFAST_KEPT";

/** From the keeper to a piece that has loaded its code: Temporal is up, and this is the environment to run with. */
export interface GoAhead {
  environment: Environment;
}

/** From a piece to its keeper, and from the keeper to the command that started it. */
export type Report = { kind: "loaded" } | { kind: "ready"; url?: string } | { kind: "failed"; failure: Failure };

/** Resolves once the report is on its way, or at once if nobody listens any more. */
export function report(message: Report): Promise<void> {
  return new Promise((resolve) => {
    if (process.connected && process.send) process.send(message, () => resolve());
    else resolve();
  });
}
