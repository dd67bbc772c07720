import { execFile } from "node:child_process";
import { accessSync, constants, existsSync, statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { withoutStoreCredentials } from "../../../../config/shield.js";
import type { Environment } from "../../../../domain/environment.js";
import { messageOf } from "../../../../domain/errors.js";
import { openSqlite } from "../../../../local/keeper/lock.js";
import { findOnPath } from "../../../../os/programs.js";
import { type Finding, fail, ok, warn } from "./check.js";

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

export function checkNode(): Finding {
  const { node } = process.versions;
  if (node.localeCompare(OLDEST_NODE, "en", { numeric: true }) < 0) {
    return fail(`Node ${node} is too old; install Node ${OLDEST_NODE} or later.`);
  }
  if (process.platform === "win32") return fail("Holdfast does not run on Windows itself; use WSL.");
  openSqlite(":memory:").close();
  return ok(`${node} on ${process.platform} ${process.arch}`);
}

export async function checkProgramAt(path: string): Promise<Finding> {
  // Commands can read the environment of what is started here.
  const env = withoutStoreCredentials(process.env);
  return promisify(execFile)(path, ["--version"], { env, timeout: 30_000 }).then(
    ({ stdout }) => ok(`${stdout.split("\n")[0]}, at ${path}`),
    (error: unknown) => fail(`${path} does not run (${messageOf(error).trim().split("\n").at(-1)}); install it again.`),
  );
}

export async function checkProgram(name: string, environment: Environment): Promise<Finding> {
  const path = findOnPath(name, environment);
  return path ? checkProgramAt(path) : fail(`${name} is not on the PATH; install it.`);
}

const nearestExisting = (path: string): string => (existsSync(path) ? path : nearestExisting(dirname(path)));

export function checkHome(home: string): Finding {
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

export function checkDisk(home: string): Finding {
  const { bavail, bsize, type } = statfsSync(nearestExisting(home));
  const freeBytes = bavail * bsize;
  const free = `${(freeBytes / MIB / 1024).toFixed(1)} GiB free`;
  if (freeBytes < FULL_DISK_BYTES) return fail(`The disk of ${home} is full; free some space.`);
  if (freeBytes < LOW_DISK_BYTES) return warn(`The disk of ${home} has only ${free}; free some space.`);
  const network = process.platform === "linux" && NETWORK_FILE_SYSTEMS.get(type);
  return network ? warn(`The home is on ${network}, where SQLite's locks are not safe; use a local disk.`) : ok(free);
}
