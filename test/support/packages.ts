import { execFile } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { computeDigest } from "../../src/domain/ids.js";
import { removeDir } from "./temp-dir.js";

/** Installs packages that are too big to be dependencies, once for the machine, and returns their `node_modules`. */
export async function installCached(packages: string[]): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "holdfast-test");
  const directory = join(cache, `packages-${computeDigest(packages).slice(0, 12)}`);
  if (!existsSync(directory)) {
    mkdirSync(cache, { recursive: true });
    const staging = mkdtempSync(join(cache, "installing-"));
    try {
      writeFileSync(join(staging, "package.json"), "{}");
      const args = ["install", "--no-audit", "--no-fund", "--ignore-scripts", ...packages];
      await promisify(execFile)("npm", args, { cwd: staging });
      // Another test may have installed them meanwhile.
      if (!existsSync(directory)) renameSync(staging, directory);
    } finally {
      removeDir(staging);
    }
  }
  return join(directory, "node_modules");
}
