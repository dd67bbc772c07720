import { join } from "node:path";
import { expect } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { startProcess, tempDir } from "../support/index.js";

export const IDLE_ADAPTER = `export default () => ({
  capabilities: { threadId: "session", subagents: "none" },
  async boot() {}, async releaseSession() {}, async shutdown() {},
  runTurn: async () => ({ kind: "completed", text: "Done." }),
});`;

/** The files of a plugin installed in a home. Its one harness is named after it unless `harness` says otherwise. */
export function pluginFiles(name: string, { harness = {}, holdfast = {}, code = IDLE_ADAPTER } = {}) {
  const declared = { id: name, activity: `Execute-${name}`, thread_id: "session", module: "./adapter.js", ...harness };
  const manifest = { name, version: "1.2.3", type: "module", holdfast: { api: 1, harnesses: [declared], ...holdfast } };
  return {
    [`plugins/node_modules/${name}/package.json`]: JSON.stringify(manifest, null, 2),
    [`plugins/node_modules/${name}/adapter.js`]: code,
  };
}

/** Packs the example plugin and installs the tarball under `prefix`, as its README says. Returns its directory. */
export async function installExample(prefix: string): Promise<string> {
  const cwd = tempDir();
  const npm = async (...args: string[]) => {
    const flags = ["--offline", "--no-audit", "--no-fund", "--cache", join(cwd, "cache")];
    const { code, stdout, stderr } = await startProcess("npm", [...args, ...flags], { cwd }).finished;
    expect(code, stderr).toBe(0);
    return stdout.trim();
  };
  await npm("install", "--prefix", prefix, `./${await npm("pack", packagePath("examples/harness-plugin"))}`);
  return join(prefix, "node_modules/holdfast-harness-mini");
}
