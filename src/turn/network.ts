// Joins the sandbox's network to the store: granted hosts come from the journal, and connections go to the audit trail.
import { LIMITS } from "../domain/limits.js";
import { argsToRun } from "../domain/records.js";
import { networkDirectory, networkFiles } from "../shell/network/files.js";
import { listAuditDetails, recordAudit } from "../store/audit.js";
import { listApprovedCallsInSession } from "../store/calls.js";
import { ALLOW_HOST, allowHostArguments } from "../tools/shell/allow-host.js";
import type { Tool } from "../tools/tool.js";
import type { LeasedTurn } from "./context.js";

const ACTION = "connect";

const findDirectory = ({ config, session, execution }: LeasedTurn): string =>
  networkDirectory(config.home, session.id, execution.id);

export async function loadGrantedHosts({ store, session }: LeasedTurn): Promise<Set<string>> {
  const calls = await listApprovedCallsInSession(store, session.id, ALLOW_HOST);
  return new Set(calls.flatMap((call) => allowHostArguments.safeParse(argsToRun(call)).data?.host ?? []));
}

/** Adds what the proxy has counted and the trail does not have yet, so a repeat after a crash adds nothing. */
export async function auditConnections(turn: LeasedTurn, unlessOver = Number.POSITIVE_INFINITY): Promise<void> {
  const counts = networkFiles(findDirectory(turn)).connections.read();
  if (!counts) return;
  const { orgId, id: executionId } = turn.execution;
  await turn.write(async (locked) => {
    const entries = await listAuditDetails(locked, executionId, ACTION);
    if (entries.length > unlessOver) return;
    const audited = new Map<string, number>();
    for (const { host, port, verdict, first_at, connections } of entries) {
      const key = `${host} ${port} ${verdict} ${first_at}`;
      audited.set(key, (audited.get(key) ?? 0) + Number(connections));
    }
    for (const { target, verdict, count, firstAt, lastAt } of counts) {
      const [first_at, last_at] = [new Date(firstAt).toISOString(), new Date(lastAt).toISOString()];
      const { host = null, port = null } = target ?? {};
      const connections = count - (audited.get(`${host} ${port} ${verdict} ${first_at}`) ?? 0);
      if (connections <= 0) continue;
      const detail = { host, port, allowed: verdict === "allowed", verdict, connections, first_at, last_at };
      await recordAudit(locked, { orgId, executionId, actorName: "sandbox", action: ACTION, detail });
    }
  });
}

/** Makes the trail follow a long turn command by command. Once it is long, the rest is added up at the end. */
export function auditingConnections(turn: LeasedTurn, tool: Tool): Tool {
  let seen = 0;
  return {
    ...tool,
    async release(call) {
      await tool.release?.(call);
      const counts = networkFiles(findDirectory(turn)).connections.read() ?? [];
      const total = counts.reduce((sum, { count }) => sum + count, 0);
      if (total > seen && !turn.signal.aborted) await auditConnections(turn, LIMITS.sandbox.auditedHosts);
      seen = total;
    },
  };
}

/** A session that waits keeps its network only for a server that still runs. */
export async function releaseNetwork({ shell, session, execution, signal }: LeasedTurn): Promise<void> {
  // A turn that was told to let go may have a command that is just starting.
  if (!signal.aborted) await shell.stopIdleNetwork(session.id, execution.id);
}
