import { closeSync, readdirSync, readFileSync } from "node:fs";

const O_CLOEXEC = 0o2000000;
const CHANNEL_FD = 3;

/**
 * On Linux, Node passes on any high descriptor that the worker was started with, such as a script's lock or pipe.
 * A command must not get it, least of all in a sandbox. Node's own descriptors all close on exec.
 */
export function closeInheritedDescriptors(): void {
  if (process.platform !== "linux") return;
  for (const fd of readdirSync("/proc/self/fdinfo").map(Number)) {
    try {
      const flags = /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, "latin1"))?.[1];
      if (fd > CHANNEL_FD && flags && !(Number.parseInt(flags, 8) & O_CLOEXEC)) closeSync(fd);
    } catch {
      // The listing's own descriptor.
    }
  }
}
