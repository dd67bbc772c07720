import { setTimeout as sleep } from "node:timers/promises";
import { createRandom } from "./scenario.js";
import type { DrillService, DrillStack } from "./stack.js";

export const FAULT_KINDS = ["kill", "freeze", "restart", "lose"] as const;

export interface Fault {
  /** `kill` is SIGKILL, `restart` is SIGTERM, `freeze` is SIGSTOP and later SIGCONT, and `lose` is for good. */
  kind: (typeof FAULT_KINDS)[number];
  target: DrillService["role"] | "everything";
  services: DrillService[];
  /** How long after the last sign of progress it strikes. */
  afterMs: number;
  lastsMs: number;
}

/** Of ten faults, six strike a worker and two the control plane. */
const pickTarget = (tenth: number): Fault["target"] =>
  tenth < 6 ? "worker" : tenth < 8 ? "control plane" : tenth < 9 ? "Temporal" : "everything";

export function generateFault(seed: number, index: number, { services, heartbeatTimeoutMs }: DrillStack): Fault {
  const random = createRandom(seed, `fault ${index}`);
  const wanted = pickTarget(random.between(0, 9));
  const target = wanted === "everything" || services.some(({ role }) => role === wanted) ? wanted : "worker";
  const ofRole = services.filter(({ role }) => role === target);
  const chosen = random.between(0, Math.max(0, ofRole.length - 1));
  // A graceful stop of Temporal takes seconds, and tests only Temporal.
  const kinds: [Fault["kind"], ...Fault["kind"][]] =
    target === "Temporal" ? ["kill", "freeze"] : ["kill", "kill", "kill", "freeze", "freeze", "restart"];
  const kind = target === "everything" ? "kill" : random.pick(kinds);
  return {
    kind,
    target,
    services: target === "everything" ? services : ofRole.slice(chosen, chosen + 1),
    afterMs: random.pick([0, random.between(0, 100), random.between(0, 1000)]),
    // Half of the freezes outlast the heartbeat, so that the frozen worker is overtaken.
    lastsMs: kind === "freeze" ? random.between(100, heartbeatTimeoutMs * 2) : random.between(0, 300),
  };
}

/** The loss of one host, whose home no process opens again. */
export function generateHostLoss(seed: number, hosts: DrillService[]): Fault {
  const chosen = createRandom(seed, "loss").between(0, hosts.length - 1);
  return { kind: "lose", target: "worker", services: hosts.slice(chosen, chosen + 1), afterMs: 0, lastsMs: 0 };
}

/** Temporal has to serve before the others can start. */
export async function startServices(services: DrillService[]): Promise<void> {
  await services.find(({ role }) => role === "Temporal")?.start();
  await Promise.all(services.filter(({ role }) => role !== "Temporal").map((service) => service.start()));
}

/** Inflicts the fault, and resolves once the services serve again, if they ever will. */
export async function inflict({ kind, services, lastsMs }: Fault, signal: AbortSignal): Promise<void> {
  if (kind === "freeze") {
    for (const service of services) service.signal("SIGSTOP");
    await sleep(lastsMs, undefined, { signal });
    for (const service of services) service.signal("SIGCONT");
    return;
  }
  await Promise.all(services.map((service) => service.end(kind === "restart" ? "SIGTERM" : "SIGKILL")));
  if (kind === "lose") return;
  await sleep(lastsMs, undefined, { signal });
  await startServices(services);
}
