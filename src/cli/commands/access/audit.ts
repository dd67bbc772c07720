import { HoldfastError } from "../../../domain/errors.js";
import { openClient } from "../../control-plane.js";
import { jsonOf, print } from "../../terminal/print.js";

function timeOf(text: string): string {
  if (/^\d{4}-\d\d-\d\d/.test(text) && !Number.isNaN(Date.parse(text))) return new Date(text).toISOString();
  throw new HoldfastError(
    "invalid_request",
    `"${text}" is not a time; write one like 2026-01-31 or 2026-01-31T09:00Z.`,
  );
}

export async function audit(id: string | undefined, options: { since?: string }): Promise<void> {
  const since = options.since === undefined ? undefined : timeOf(options.since);
  for await (const entry of (await openClient()).audit({ since, execution_id: id })) print(jsonOf(entry));
}
