// The checks that `holdfast doctor` runs. None starts the stack or calls a provider.

import { accessSync, constants, existsSync, statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { createClient } from "../../client/index.js";
import { loadOperatorFile } from "../../config/operator-file.js";
import { configFromEnvironment, isPostgres } from "../../config/runner-config.js";
import { withoutStoreCredentials } from "../../config/shield.js";
import { resolveTemporalTarget, temporalUnreachable } from "../../config/temporal.js";
import { type Environment, pickProviderEnvironment } from "../../domain/environment.js";
import { errorMessage, toFailure } from "../../domain/errors.js";
import { listVariables } from "../../domain/providers.js";
import { connectionTo, findOtherServer } from "../../local/connect.js";
import { findTemporal } from "../../local/dev-server.js";
import { openSqlite } from "../../local/keeper/lock.js";
import { findRunningStack, isServiceUp } from "../../local/records.js";
import { usesExternalTemporal } from "../../local/settings.js";
import { checkSettings, isOutdated } from "../../local/stack.js";
import { loadPrices } from "../../models/prices.js";
import { findProvider, formatModelId, resolveModel } from "../../models/spec.js";
import { findDiskFault } from "../../os/disk.js";
import { isListening } from "../../os/ports.js";
import { findOnPath } from "../../os/programs.js";
import { readProgramOutput } from "../../os/run-program.js";
import { loadOperatorPolicy, operatorPolicyPath } from "../../policy/operator-policy.js";
import { inspectDatabase, type StoreOptions } from "../../store/open.js";

const OLDEST_NODE = "20.3.0";
const MIB = 2 ** 20;
const [LOW_DISK_BYTES, FULL_DISK_BYTES] = [1024 * MIB, 50 * MIB];

/** By the magic numbers of statfs(2). */
const NETWORK_FILE_SYSTEMS = new Map([
  [0x6969, "NFS"],
  [0x517b, "SMB"],
  [0xfe534d42, "SMB"],
  [0xff534d42, "CIFS"],
  [0x01021997, "9P"],
]);

const ANSWER_TIMEOUT_MS = 15_000;

/** `warn` is something that limits Holdfast; `fail` is something that stops it. */
export interface Finding {
  status: "ok" | "warn" | "fail";
  detail: string;
}

export const ok = (detail: string): Finding => ({ status: "ok", detail });

export const warn = (detail: string): Finding => ({ status: "warn", detail });

export const fail = (detail: string): Finding => ({ status: "fail", detail });

/** A check that throws has failed, and its error says why. */
export function runChecks(home: string, environment: Environment, requestedModel: string | undefined) {
  const databaseUrl = environment.HOLDFAST_DATABASE_URL ?? "";
  const checks: Record<string, () => Finding | Promise<Finding>> = {
    node: checkNode,
    git: () => checkProgram("git", environment),
    bash: () => checkProgram("bash", environment),
    temporal: () => checkTemporal(environment),
    keys: () => checkKeys(home, environment, requestedModel),
    home: () => checkHome(home),
    disk: () => checkDisk(home),
    ...(isPostgres(databaseUrl) && { database: () => checkDatabase({ databaseUrl, home, environment }) }),
    settings: () => checkSettingsFiles(home, environment),
    policy: () => checkPolicy(home),
    stack: () => checkStack(home, environment),
  };
  return Promise.all(
    Object.entries(checks).map(async ([name, check]) => ({
      name,
      ...(await Promise.resolve().then(check).catch(toFinding)),
    })),
  );
}

export const toFinding = (error: unknown): Finding => fail(toFailure(error).message);

function checkNode(): Finding {
  const { node } = process.versions;
  if (node.localeCompare(OLDEST_NODE, "en", { numeric: true }) < 0) {
    return fail(`Node ${node} is too old; install Node ${OLDEST_NODE} or later.`);
  }
  if (process.platform === "win32") return fail("Holdfast does not run on Windows itself; use WSL.");
  openSqlite(":memory:").close();
  return ok(`${node} on ${process.platform} ${process.arch}`);
}

async function checkProgramAt(path: string): Promise<Finding> {
  // Commands can read the environment of what is started here.
  const env = withoutStoreCredentials(process.env);
  return readProgramOutput(path, ["--version"], { env, timeoutMs: 30_000, foreground: true }).then(
    (stdout) => ok(`${stdout.split("\n")[0]}, at ${path}`),
    (error: unknown) =>
      fail(`${path} does not run (${errorMessage(error).trim().split("\n").at(-1)}); install it again.`),
  );
}

async function checkProgram(name: string, environment: Environment): Promise<Finding> {
  const path = findOnPath(name, environment);
  return path ? checkProgramAt(path) : fail(`${name} is not on the PATH; install it.`);
}

const nearestExisting = (path: string): string => (existsSync(path) ? path : nearestExisting(dirname(path)));

function checkHome(home: string): Finding {
  const existing = nearestExisting(home);
  const stats = statSync(existing);
  const remedy = "set HOLDFAST_HOME to a directory of yours";
  if (!stats.isDirectory()) return fail(`${existing} is not a directory; ${remedy}.`);
  try {
    accessSync(existing, constants.W_OK | constants.X_OK);
  } catch {
    return fail(`${existing} cannot be written; ${remedy}.`);
  }
  if (existing !== home) return ok(`${home}, which the first run makes`);
  return stats.mode & 0o077 ? warn(`Other users can look into ${home}; run \`chmod 700\` on it.`) : ok(home);
}

async function checkDisk(home: string): Promise<Finding> {
  const fault = await findDiskFault(home, home);
  if (fault) return fail(fault.message);
  const { bavail, bsize, type } = statfsSync(nearestExisting(home));
  const freeBytes = bavail * bsize;
  const free = `${(freeBytes / MIB / 1024).toFixed(1)} GiB free`;
  if (freeBytes < FULL_DISK_BYTES) return fail(`The disk of ${home} is nearly full; free some space.`);
  if (freeBytes < LOW_DISK_BYTES) return warn(`The disk of ${home} has only ${free}; free some space.`);
  const network = process.platform === "linux" && NETWORK_FILE_SYSTEMS.get(type);
  return network ? warn(`The home is on ${network}, where SQLite's locks are not safe; use a local disk.`) : ok(free);
}

async function checkDatabase(options: StoreOptions): Promise<Finding> {
  const { fault, warning } = await inspectDatabase(options);
  if (fault) return fail(fault.message);
  return warning ? warn(warning) : ok("Postgres takes writes");
}

async function checkTemporal(environment: Environment): Promise<Finding> {
  if (!usesExternalTemporal(environment)) {
    const program = findTemporal(environment);
    return program ? checkProgramAt(program) : warn("The temporal program is not here yet; the first run fetches it.");
  }
  const { address } = resolveTemporalTarget(configFromEnvironment(environment), environment).connection;
  const [, host = address, port = "7233"] = /^(?:\w+:\/\/)?(.*?)(?::(\d+))?$/.exec(address) ?? [];
  if (Number(port) < 2 ** 16 && (await isListening(host, Number(port)))) return ok(`${address} accepts connections`);
  throw temporalUnreachable(address, undefined);
}

/** Calls no provider: it says which model a run from this shell would use. */
async function checkKeys(home: string, environment: Environment, requested?: string): Promise<Finding> {
  // The check of the settings reports a file that does not load.
  const config = await loadOperatorFile(home).catch(() => undefined);
  const providers = pickProviderEnvironment(environment, environment, { config, models: [requested] });
  try {
    const proxied = Boolean(environment.HOLDFAST_PROXY_ENDPOINT);
    const model = resolveModel({ requested, providers, config, proxied });
    const used = ["HOLDFAST_MODEL", ...listVariables(findProvider(model.provider, config))].filter(
      (name) => providers[name],
    );
    return ok(`${formatModelId(model)}, from ${used.join(", ") || (proxied ? "the gateway" : "--model")}`);
  } catch (error) {
    const { code, message } = toFailure(error);
    return code === "missing_key" ? warn(message) : fail(message);
  }
}

async function checkSettingsFiles(home: string, environment: Environment): Promise<Finding> {
  configFromEnvironment(environment);
  await Promise.all([loadOperatorFile(home), loadPrices(home)]);
  return ok("the variables, and any config.yaml and prices.yaml in the home, are valid");
}

async function checkPolicy(home: string): Promise<Finding> {
  const path = operatorPolicyPath(home);
  return ok((await loadOperatorPolicy(path)) ? `${path} applies to every run` : `none at ${path}`);
}

/** Looks at the stack without starting it. */
async function checkStack(home: string, environment: Environment): Promise<Finding> {
  let connection = await findOtherServer(environment);
  if (!connection) {
    const stack = findRunningStack(home);
    if (!stack) return ok("not running; any command starts it");
    const [name, piece] = Object.entries(stack.pieces).find(([, it]) => !isServiceUp(it)) ?? [];
    if (piece?.failure) return fail(piece.failure.message);
    if (name || !stack.url) return warn(`The stack's ${name ?? "server"} is starting; look again in a moment.`);
    if (isOutdated(stack.install)) return warn("The stack is that of another install; the next command replaces it.");
    checkSettings(stack, environment);
    connection = connectionTo(stack.url, "managed", environment);
  }
  const client = createClient({ ...connection, timeoutMs: ANSWER_TIMEOUT_MS });
  const { warnings = [] } = await client.health();
  if (warnings.length > 0) return warn(warnings.map(({ message }) => message).join(" "));
  const { name } = await client.me();
  return ok(`${connection.kind}, at ${connection.url}, where you are ${name}`);
}
