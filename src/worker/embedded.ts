// The composition root for users who run the activities in a Temporal worker and workflow of their own.
import { createExecuteActivities, type ExecuteActivity } from "../activities/execute.js";
import { type RunnerConfigInput, resolveConfig } from "../config/runner-config.js";
import { parseInline } from "../config/validation.js";
import { createExecutions, type Executions } from "../control/library.js";
import { HoldfastError } from "../domain/errors.js";
import { type Logger, silentLogger } from "../domain/logger.js";
import { BUILT_IN_HARNESSES } from "../harness/catalog.js";
import { activityNameSchema, type HarnessDeclaration, harnessIdSchema } from "../harness/declaration.js";
import type { HarnessAdapter } from "../harness/port.js";
import { checkAdapter, createRegistry } from "../harness/registry.js";
import { createAgentProcessCheck, startedByAgentError } from "../shell/process-marks.js";
import { openStore } from "../store/open.js";
import type { WorkerServices } from "../turn/context.js";
import { openServices } from "./services.js";

export interface HarnessRegistration {
  harness: string;
  adapter: HarnessAdapter;
  /** Needed only for a harness that is not built in. */
  activity?: string;
}

/** Activities by name, for `Worker.create`. `close` is not enumerable, so it is not taken for one. */
export type HarnessActivities = Record<string, ExecuteActivity> & { close(): Promise<void> };

/** Makes an activity for each harness. Each adapter is booted with `config` before its first turn. */
export async function createHarnessActivities(
  registrations: readonly HarnessRegistration[],
  config: RunnerConfigInput = {},
  { log = silentLogger }: { log?: Logger } = {},
): Promise<HarnessActivities> {
  const services = await openServices(resolveConfig(config), { environment: process.env, log });
  try {
    return registerHarnesses(registrations, services, services.close);
  } catch (error) {
    await services.close();
    throw error;
  }
}

/** Opens the store that the activities use, to create executions and decide their approvals. */
export async function openExecutions(config: RunnerConfigInput = {}): Promise<Executions> {
  const resolved = resolveConfig(config);
  if (await createAgentProcessCheck(resolved.home)(process.pid)) throw startedByAgentError();
  const store = await openStore({ ...resolved, environment: process.env });
  return createExecutions({ store, home: resolved.home });
}

export function registerHarnesses(
  registrations: readonly HarnessRegistration[],
  services: WorkerServices,
  closeServices: () => Promise<void>,
): HarnessActivities {
  const catalog = { declarations: registrations.map(toDeclaration), refused: [] };
  const given = new Map(registrations.map(({ harness, adapter }) => [harness, adapter]));
  const registry = createRegistry(catalog, services.config, { given });
  const close = (): Promise<void> => registry.shutdown().finally(closeServices);
  const activities = createExecuteActivities(services, registry);
  return Object.defineProperty(activities, "close", { value: close }) as HarnessActivities;
}

function toDeclaration({ harness, adapter, activity }: HarnessRegistration): HarnessDeclaration {
  const name = activity ?? BUILT_IN_HARNESSES.find(({ id }) => id === harness)?.activity;
  if (!name)
    throw new HoldfastError("invalid_config", `The harness ${harness} is not built in; give its activity a name.`);
  const id = parseInline(harnessIdSchema, harness, { code: "invalid_config", subject: "A harness's id" });
  parseInline(activityNameSchema, name, { code: "invalid_config", subject: `The activity of ${id}` });
  const { threadId } = checkAdapter(adapter, { id }).capabilities;
  return { id, activity: name, threadId, create: async () => adapter };
}
