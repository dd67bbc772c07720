import { setTimeout as sleep } from "node:timers/promises";
import { findHostId } from "../config/home.js";
import { configFromEnvironment, isPostgres } from "../config/runner-config.js";
import type { Environment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { getHostState } from "../domain/fleet.js";
import { openStore } from "../store/open.js";
import { countOpenTurnsByHost, loadFleet, requestDrain } from "../store/workers.js";

const POLL_MS = 500;

interface DrainRequest {
  /** An id or a hostname. By default, the host of the home. */
  host: string | undefined;
  onWaiting(openTurns: number): void;
}

/** Asks a host's workers to take no more sessions, and resolves with its id once no turn is open there. */
export async function drainHost(environment: Environment, { host, onWaiting }: DrainRequest): Promise<string> {
  const config = configFromEnvironment(environment);
  if (!isPostgres(config.databaseUrl)) {
    const message =
      "Draining hands sessions to other hosts, which needs Postgres; set HOLDFAST_DATABASE_URL as the workers have it.";
    throw new HoldfastError("invalid_config", message);
  }
  const store = await openStore({ ...config, environment });
  const fleet = () => loadFleet(store, config, store.now());
  try {
    const wanted = host ?? findHostId(config.home);
    const matches = (await fleet()).workers.filter(({ hostId, hostname }) => hostId === wanted || hostname === wanted);
    const [hostId, another] = new Set(matches.map((worker) => worker.hostId));
    if (!hostId) {
      const message = `No worker has run ${host ? `on ${JSON.stringify(host)}` : `in ${config.home}`}; give the host_id from a worker's runner.started line.`;
      throw new HoldfastError("not_found", message);
    }
    if (another) throw new HoldfastError("ambiguous_id", `${hostId} and ${another} both have that name; give an id.`);
    await requestDrain(store, hostId);

    // The first look comes after a pause, for a turn that was beginning just then.
    for (let reported = 0; ; ) {
      await sleep(POLL_MS);
      const openTurns = (await countOpenTurnsByHost(store)).get(hostId) ?? 0;
      const state = getHostState(hostId, await fleet());
      if (state === "serving")
        throw new HoldfastError("conflict", `A worker has started on ${hostId} meanwhile; drain it again.`);
      if (openTurns === 0 || state === "gone") return hostId;
      if (openTurns !== reported) onWaiting(openTurns);
      reported = openTurns;
    }
  } finally {
    await store.close();
  }
}
