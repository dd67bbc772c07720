import { existsSync, readFileSync } from "node:fs";
import type { Environment } from "../../../../domain/environment.js";

interface Circumstances {
  /** The sandbox that works here, if one does. */
  sandbox: string | undefined;
  /** What would stop every process in it at once, such as `a container`. */
  enclosure: string | undefined;
  sqlite: boolean;
}

export function enclosureOf(environment: Environment): string | undefined {
  if (["/.dockerenv", "/run/.containerenv"].some(existsSync) || environment.KUBERNETES_SERVICE_HOST) {
    return "a container";
  }
  const groups = existsSync("/proc/self/cgroup") ? readFileSync("/proc/self/cgroup", "utf8") : "";
  const service = /\/([^/\n]+\.service)$/m.exec(groups)?.[1];
  return service && `the service ${service}`;
}

/** What Holdfast does and does not protect against, in these circumstances. */
export function boundaryOf({ sandbox, enclosure, sqlite }: Circumstances): string[] {
  return [
    "File tools stay inside the workspace, and commands get no key or token in their environment.",
    process.platform === "linux"
      ? "The control plane takes no decision or other change from a process that an agent started, whatever its token."
      : "On this system the control plane cannot tell a command's requests from yours.",
    sandbox
      ? `An approved command has your rights, and can read and change the home and its store, unless its agent sets \`sandbox: true\` (${sandbox} works here).`
      : "An approved command has your rights, and can read and change the home and its store: no sandbox works here.",
    enclosure
      ? `This is ${enclosure}: stopping it kills running commands too, and you are then asked about each, since its outcome is unknown.`
      : "Running commands outlive the worker and `holdfast down`. After a reboot you are asked about each, since its outcome is unknown.",
    ...(sqlite
      ? ["The store is SQLite: a process frozen inside a write delays the others until it thaws or dies."]
      : []),
  ];
}
