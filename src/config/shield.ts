/**
 * Keeps a worker's credentials from its commands, which run as the same user. Linux closes a process that has changed
 * its user: only root can then read its environment, memory or descriptors, or trace it. So the image starts Holdfast
 * as root, and Holdfast becomes HOLDFAST_USER before it does anything else.
 */
import { lstatSync, realpathSync, type Stats, statSync } from "node:fs";
import { userInfo } from "node:os";
import { dirname } from "node:path";
import type { Environment } from "../domain/environment.js";
import { errorMessage, HoldfastError } from "../domain/errors.js";

/** With these, a command could write its own approval, or change what an approver is shown. */
const STORE_CREDENTIAL = /^(HOLDFAST_(DATABASE_URL|SECRET_KEY|TOKEN)|AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN))$/;

/** Does nothing in a process that is not root. */
export function dropRoot(setting: string, environment: NodeJS.ProcessEnv): void {
  if (process.getuid?.() !== 0) return;
  const [user = "", group = user] = setting.split(":");
  const asId = (word: string): string | number => (/^\d+$/.test(word) ? Number(word) : word);
  // Left alone, this signal would open Node's debugger to a command.
  process.on("SIGUSR1", () => {});
  try {
    process.setgroups?.(process.getgroups?.().filter((id) => id !== 0) ?? []);
    process.setgid?.(asId(group));
    process.setuid?.(asId(user));
    const { homedir, username } = userInfo();
    Object.assign(environment, { HOME: homedir, USER: username, LOGNAME: username });
  } catch (cause) {
    const message = `Holdfast cannot become ${JSON.stringify(setting)} (${errorMessage(cause)}); set HOLDFAST_USER to an existing user:group, and allow the capabilities SETUID and SETGID.`;
    throw new HoldfastError("invalid_config", message, { cause });
  }
}

/** Linux gives the files of a closed process to root. */
export function isShielded(): boolean {
  return process.platform === "linux" && process.getuid?.() !== 0 && statSync("/proc/self/environ").uid === 0;
}

export function withoutStoreCredentials(environment: Environment): Environment {
  return Object.fromEntries(Object.entries(environment).filter(([name]) => !STORE_CREDENTIAL.test(name)));
}

/** Takes the credentials out of the process's own environment, so that no program that it starts inherits them. */
export function hideStoreCredentials(environment: NodeJS.ProcessEnv): void {
  if (!isShielded()) {
    const message =
      "Commands could read this worker's database password; start it as root, so that it can become HOLDFAST_USER, or set that variable to nothing if a sandbox confines every command.";
    throw new HoldfastError("invalid_config", message);
  }
  for (const name of Object.keys(environment)) if (STORE_CREDENTIAL.test(name)) delete environment[name];
}

const onlyRootCanWrite = (stats: Stats): boolean =>
  stats.uid === 0 && (stats.isSymbolicLink() || (stats.mode & 0o022) === 0);

/** For settings that say where a key is sent or who may decide, which a command must not have written. */
export function checkOperatorFile(path: string): void {
  if (!isShielded() || [lstatSync(path), statSync(path)].every(onlyRootCanWrite)) return;
  const message = `Commands can change ${path}, so its providers, sign-on and chat settings are not used; check them, and make it a file that only root can write.`;
  throw new HoldfastError("invalid_config", message);
}

/** Code that a shielded process loads has its credentials, so it must lie where no command can write. */
export function checkSafeToLoad(path: string): void {
  if (!isShielded()) return;
  for (const start of [path, realpathSync(path)]) {
    for (let part = start; part !== dirname(part); part = dirname(part)) {
      if (onlyRootCanWrite(lstatSync(part))) continue;
      const message = `Commands can change ${part}, so the plugin there is not loaded; install it where only root can write, such as beside Holdfast.`;
      throw new HoldfastError("invalid_plugin", message);
    }
  }
}
