import { suggestEntry } from "../../domain/hosts.js";
import { LIMITS } from "../../domain/limits.js";
import type { ConnectionCount, ConnectionVerdict } from "./files.js";

type Place = NonNullable<ConnectionCount["target"]>;

/** Adds one connection. Each verdict has room of its own, so a flood of refusals cannot hide where data went. */
export function countConnection(
  counts: ConnectionCount[],
  place: Place,
  verdict: ConnectionVerdict,
  now: number,
): void {
  const alike = counts.filter((entry) => entry.verdict === verdict);
  const hasRoom = alike.length < LIMITS.sandbox.auditedHosts;
  const entry = alike.find(({ target }) => (target ? target.host === place.host && target.port === place.port : true));
  if (entry) Object.assign(entry, { count: entry.count + 1, lastAt: now });
  else counts.push({ target: hasRoom ? place : null, verdict, count: 1, firstAt: now, lastAt: now });
}

/** For the model, which reads it in the proxy's reply and after the command's output. */
export function describeRefusal({ host, port }: Place, verdict: Exclude<ConnectionVerdict, "allowed">): string {
  const cause =
    verdict === "private"
      ? "it leads to a private address, which only a host that is named exactly may"
      : "it is not among the allowed hosts";
  return `The sandbox refused a connection to ${host}:${port}: ${cause}. If the task needs it, ask for it with the allow_host tool and the host "${suggestEntry(host, port)}".`;
}
