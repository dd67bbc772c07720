import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { sql } from "kysely";
import { expect, test } from "vitest";
import { distPath } from "../../src/config/dist.js";
import type { Failure } from "../../src/domain/errors.js";
import { createStoreProbe } from "../../src/store/open.js";
import { reportWorker } from "../../src/store/workers.js";
import { query, startPostgres } from "../fleet/postgres.js";
import { localHome } from "../local/local-home.js";
import { openControl } from "../store/open.js";
import { afterThisTest, startProcess, tempDir, waitFor } from "../support/index.js";
import { machineHas } from "../support/machine.js";
import { browserPath, newTab, startBrowser } from "../web/browser.js";
import { OWNER_TOKEN, outcomeOf, type Plane, withTemporal } from "./plane.js";

const { startPlane, temporal } = withTemporal();

const canMount = spawnSync("unshare", ["-rm", "mount", "-t", "tmpfs", "tmpfs", "/tmp"]).status === 0;

/** Small disks in a mount namespace of their own. `run` starts a program there, and `sh` waits for a script. */
async function mountDisks(disks: Record<string, string>) {
  const mounts = Object.entries(disks).map(
    ([path, options]) => `mkdir -p ${path}; mount -t tmpfs -o ${options} tmpfs ${path}`,
  );
  const holder = startProcess("unshare", ["-rm", "sh", "-ec", `${mounts.join(";")}; echo mounted; cat`], {
    input: null,
  });
  await holder.waitForOutput(/^mounted$/m);
  const enter = ["-t", `${holder.pid}`, "-U", "-m", "--preserve-credentials"];
  return {
    run: (args: string[], env = {}) => startProcess("nsenter", [...enter, ...args], { env }),
    sh: (script: string) => String(spawnSync("nsenter", [...enter, "sh", "-c", script]).stdout),
  };
}

test.runIf(canMount)("health, status and doctor name a disk that takes no writes, and recover with it", async () => {
  const { home, root, env: homeEnv } = localHome();
  const workspaces = join(root, "workspaces");
  const { run, sh } = await mountDisks({ [home]: "size=64m,nr_inodes=300,mode=700", [workspaces]: "size=8m" });
  const env = {
    ...homeEnv,
    TEMPORAL_ADDRESS: temporal().address,
    HOLDFAST_WORKSPACE_ROOT_DIR: workspaces,
    HOLDFAST_HOST_TIMEOUT_MS: "12000",
  };
  const cli = (...args: string[]) => run([process.execPath, distPath("cli.js"), ...args], env).finished;
  expect(await cli("up")).toMatchObject({ code: 0 });
  const { url } = JSON.parse(sh(`cat ${home}/local/stack.json`));
  const healthSays = (pattern: RegExp) =>
    waitFor(`${pattern}`, async () => {
      const response = await fetch(`${url}/healthz`);
      return pattern.test(`${response.status} ${await response.text()}`);
    });

  sh(`cat /dev/zero > ${home}/filler`);
  await healthSays(/^503.*the store is full.*disk_full/);
  // On a busy machine any one probe may time out, and then names that instead.
  await waitFor("status", async () => (await cli("status")).stderr.includes("the store is full"));
  const diagnosis = /^fail +disk .*is full.*^fail +stack .*the store is full/ms;
  await waitFor("doctor", async () => diagnosis.test((await cli("doctor")).stdout));

  sh(`rm ${home}/filler; cat /dev/zero > ${workspaces}/filler`);
  await healthSays(/^503.*workspaces is full/);
  await waitFor("readiness", async () => (await fetch(`${url}/readyz`)).ok);
  sh(`rm ${workspaces}/filler; mount -o remount,bind,ro ${workspaces}`);
  await healthSays(/^503.*workspaces is read-only/);
  sh(`mount -o remount,bind,rw ${workspaces}; cd ${home}; mkdir many; cd many; touch $(seq 300)`);
  await healthSays(/^503.*no inodes left/);
  sh(`rm -r ${home}/many`);
  await healthSays(/^200 {"status":"ok"}$/);

  await cli("down");
  sh(`cat /dev/zero > ${home}/filler`);
  expect((await cli("status")).stderr).toContain(`${home} is full`);
});

test.runIf(canMount)("a control plane whose log is on a full disk lives on, and logs again afterwards", async () => {
  const [logs, home] = [tempDir(), tempDir()];
  const { run, sh } = await mountDisks({ [logs]: "size=1m" });
  const env = { HOLDFAST_HOME: home, HOLDFAST_URL: "http://127.0.0.1:0", TEMPORAL_ADDRESS: temporal().address };
  run(["sh", "-c", `exec "$0" "$1" server > ${logs}/log`, process.execPath, distPath("cli.js")], {
    ...env,
    HOLDFAST_LOG_LEVEL: "debug",
  });
  const url = await waitFor("the start", () => /"url":"(.*?)"/.exec(sh(`cat ${logs}/log`))?.[1]);
  sh(`cat /dev/zero > ${logs}/filler`);
  for (let count = 0; count < 50; count++) expect((await fetch(`${url}/livez`)).status).toBe(200);
  sh(`rm ${logs}/filler`);
  await fetch(`${url}/readyz`);
  await waitFor("the log to catch up", () => sh(`cat ${logs}/log`).includes("/readyz"));
  expect(sh(`grep -c /livez ${logs}/log`)).toBe("50\n");
});

const FULL: Failure = { code: "disk_full", message: "Full." };

function report({ store }: Plane, hostId: string, error: Failure | null) {
  const manifest = { version: "1", build: "a", packages: [], externals: [] };
  const worker = { id: hostId, hostId, hostname: "a", taskQueue: "q", harnesses: [], slots: 1, manifest };
  return reportWorker(store, { ...worker, startedAt: store.now() }, { maxGapMs: 1000, error });
}

test("one host's full disk is a warning while another can work", async () => {
  const plane = await startPlane();
  await report(plane, "hst_1", FULL);
  await report(plane, "hst_2", null);
  expect(await waitFor("health", () => plane.owner.health())).toEqual({
    status: "ok",
    warnings: [{ ...FULL, message: "Host hst_1: Full." }],
  });
  expect((await plane.owner.workers.list()).items[0]?.error).toEqual(FULL);
});

test.runIf(machineHas(browserPath))("the page shows a fault for as long as it lasts", async () => {
  const page = Object.fromEntries(
    readdirSync(distPath("web"))
      .filter((name) => /\.(html|js|css)$/.test(name))
      .map((name) => [name, readFileSync(distPath(`web/${name}`), "utf8")]),
  );
  const plane = await startPlane({ page });
  const browser = await startBrowser();
  afterThisTest(() => browser.close());
  const { page: tab } = await newTab(browser, plane.url);
  await tab.goto(`${plane.url}/#token=${OWNER_TOKEN}`);
  await report(plane, "hst_1", FULL);
  await tab.getByRole("alert").getByText("Host hst_1: Full.").waitFor();
  await report(plane, "hst_1", null);
  await tab.getByRole("alert").waitFor({ state: "detached" });
});

test("a probe names a database that is read-only, full or away", async () => {
  const postgres = await startPostgres();
  const url = await postgres.createDatabase();
  const { store } = await openControl(url);
  const probe = createStoreProbe(store);
  const probeSays = (code: string) => waitFor(code, async () => (await outcomeOf(probe())) === code);
  const setReadOnly = async (value: string) => {
    await query(url, `alter system set default_transaction_read_only = ${value}`);
    await query(url, "select pg_reload_conf()");
  };
  await setReadOnly("on");
  await probeSays("read_only");
  await setReadOnly("off");
  await probeSays("ok");

  const refuse = sql`do $$ begin raise disk_full; end $$`;
  // A refusal is reported only for a while, so each try brings its own.
  await waitFor("a full disk", async () => {
    await expect(store.write((tx) => refuse.execute(tx.db))).rejects.toThrow("The database's disk is full");
    return (await outcomeOf(probe())) === "disk_full";
  });
  await postgres.crash();
  await probeSays("store_busy");
});
