import { createClient } from "../../../../client/index.js";
import { configFromEnvironment } from "../../../../config/from-environment.js";
import { loadOperatorFile } from "../../../../config/operator-file.js";
import { resolveTemporalTarget as temporalTargetOf, temporalUnreachable } from "../../../../config/temporal.js";
import { type Environment, pickProviderEnvironment as providerEnvironmentOf } from "../../../../domain/environment.js";
import { failureOf } from "../../../../domain/errors.js";
import { listVariables } from "../../../../domain/providers.js";
import { connectionTo, findOtherServer } from "../../../../local/index.js";
import { isOutdated } from "../../../../local/install.js";
import { isPieceUp, runningStackOf } from "../../../../local/records.js";
import { namesTemporal } from "../../../../local/settings.js";
import { checkSettings } from "../../../../local/start.js";
import { findTemporal } from "../../../../local/temporal-program.js";
import { loadPrices } from "../../../../models/prices.js";
import { findProvider, formatModelId as modelIdOf, resolveModel } from "../../../../models/spec.js";
import { isListening } from "../../../../os/ports.js";
import { loadOperatorPolicy, operatorPolicyPathOf } from "../../../../policy/operator-policy.js";
import { type Finding, fail, ok, warn } from "./check.js";
import { checkProgramAt } from "./machine.js";

const ANSWER_TIMEOUT_MS = 15_000;

export async function checkTemporal(environment: Environment): Promise<Finding> {
  if (!namesTemporal(environment)) {
    const program = findTemporal(environment);
    return program ? checkProgramAt(program) : warn("The temporal program is not here yet; the first run fetches it.");
  }
  const { address } = temporalTargetOf(configFromEnvironment(environment), environment).connection;
  const [, host = address, port = "7233"] = /^(?:\w+:\/\/)?(.*?)(?::(\d+))?$/.exec(address) ?? [];
  if (Number(port) < 2 ** 16 && (await isListening(host, Number(port)))) return ok(`${address} accepts connections`);
  throw temporalUnreachable(address, undefined);
}

/** Calls no provider: it says which model a run from this shell would use. */
export async function checkKeys(home: string, environment: Environment, requested?: string): Promise<Finding> {
  // The check of the settings reports a file that does not load.
  const config = await loadOperatorFile(home).catch(() => undefined);
  const providers = providerEnvironmentOf(environment, environment, { config, models: [requested] });
  try {
    const proxied = Boolean(environment.HOLDFAST_PROXY_ENDPOINT);
    const model = resolveModel({ requested, providers, config, proxied });
    const used = ["HOLDFAST_MODEL", ...listVariables(findProvider(model.provider, config))].filter(
      (name) => providers[name],
    );
    return ok(`${modelIdOf(model)}, from ${used.join(", ") || (proxied ? "the gateway" : "--model")}`);
  } catch (error) {
    const { code, message } = failureOf(error);
    return code === "missing_key" ? warn(message) : fail(message);
  }
}

export async function checkSettingsFiles(home: string, environment: Environment): Promise<Finding> {
  configFromEnvironment(environment);
  await Promise.all([loadOperatorFile(home), loadPrices(home)]);
  return ok("the variables, and any config.yaml and prices.yaml in the home, are valid");
}

export async function checkPolicy(home: string): Promise<Finding> {
  const path = operatorPolicyPathOf(home);
  return ok((await loadOperatorPolicy(path)) ? `${path} applies to every run` : `none at ${path}`);
}

/** Looks at the stack without starting it. */
export async function checkStack(home: string, environment: Environment): Promise<Finding> {
  let connection = await findOtherServer(environment);
  if (!connection) {
    const stack = runningStackOf(home);
    if (!stack) return ok("not running; any command starts it");
    const [name, piece] = Object.entries(stack.pieces).find(([, it]) => !isPieceUp(it)) ?? [];
    if (piece?.failure) return fail(piece.failure.message);
    if (name || !stack.url) return warn(`The stack's ${name ?? "server"} is starting; look again in a moment.`);
    if (isOutdated(stack.install)) return warn("The stack is that of another install; the next command replaces it.");
    checkSettings(stack, environment);
    connection = connectionTo(stack.url, "managed", environment);
  }
  const client = createClient({ ...connection, timeoutMs: ANSWER_TIMEOUT_MS });
  await client.health();
  const { name } = await client.me();
  return ok(`${connection.kind}, at ${connection.url}, where you are ${name}`);
}
