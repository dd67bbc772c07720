import { spawnSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { devServerArguments, ensureTemporal, findTemporal } from "../../src/local/dev-server.js";
import { machineHas, startProcess, tempDir, testPort, waitFor } from "../support/index.js";

function machineWith(programs) {
  const root = tempDir(Object.fromEntries(Object.entries(programs).map(([at, code]) => [at, `#!/bin/sh\n${code}\n`])));
  for (const path of Object.keys(programs)) chmodSync(join(root, path), 0o755);
  return { root, environment: { PATH: join(root, "bin"), HOME: root } };
}

test("the variable outranks PATH, and PATH the cache", () => {
  const { root, environment } = machineWith({ named: "", "bin/temporal": "", ".cache/holdfast/temporal": "" });
  expect(findTemporal({ ...environment, HOLDFAST_TEMPORAL_CLI: join(root, "named") })).toBe(join(root, "named"));
  expect(findTemporal(environment)).toBe(join(root, "bin/temporal"));
  expect(findTemporal({ HOME: root })).toBe(join(root, ".cache/holdfast/temporal"));
});

test("a machine without the program fetches it once, and keeps nothing else", async () => {
  const { root, environment } = machineWith({
    "bin/conda": `PATH=/usr/bin:/bin; echo "$*" >> "$HOME/calls"
      mkdir -p "$5/bin" "\${CONDA_PKGS_DIRS:-$HOME/.cache/conda}"; cp "$0" "$5/bin/temporal"`,
  });
  const cached = join(root, ".cache/holdfast/temporal");
  expect([await ensureTemporal(environment), await ensureTemporal(environment)]).toEqual([cached, cached]);
  expect(readFileSync(join(root, "calls"), "utf8")).toMatch(/^create .* -c conda-forge temporalio-cli\n$/);
  expect(readdirSync(join(root, ".cache"), { recursive: true })).toEqual(["holdfast", "holdfast/temporal"]);
});

test("a fetch that fails says why and how to install the program, and keeps nothing", async () => {
  const { root, environment } = machineWith({ "bin/micromamba": "echo 'no network' >&2; exit 1" });
  await expect(ensureTemporal(environment)).rejects.toMatchObject({
    code: "temporal_missing",
    message: expect.stringMatching(/\(no network\); install it/),
  });
  expect(readdirSync(join(root, ".cache/holdfast"))).toEqual([]);
});

const canTrace = spawnSync("strace", ["-o", "/dev/null", "true"]).status === 0;

test.runIf(machineHas(canTrace))("the dev server listens and calls on loopback alone", async () => {
  const directory = tempDir();
  const trace = join(directory, "trace");
  const server = devServerArguments({ port: await testPort(), databaseFile: join(directory, "temporal.db") });
  const tracing = ["-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto", "-o", trace];
  const traced = startProcess("strace", [...tracing, await ensureTemporal(process.env), ...server]);
  await traced.waitForOutput(/Server: /);
  await waitFor("its services to call each other", () => /connect\(.*AF_INET/.test(readFileSync(trace, "utf8")));
  await traced.kill("SIGTERM");

  const addresses = [...readFileSync(trace, "utf8").matchAll(/(?:inet_addr\(|AF_INET6, )"([^"]+)"/g)].map(
    (it) => it[1],
  );
  expect(addresses).toContain("127.0.0.1");
  expect(addresses.filter((address) => !/^(::1|(::ffff:)?127\.0\.0\.1)$/.test(address))).toEqual([]);
});
