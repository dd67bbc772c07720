import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startTemporal, tempDir, testPort } from "../support/index.js";
import { expectOneSentence, localHome, startStranger } from "./local-home.js";

test("a HOLDFAST_URL whose port is in use is refused, and its holder is sent nothing", async () => {
  const port = await testPort();
  const stranger = await startStranger(port);
  const local = localHome({ HOLDFAST_URL: `http://127.0.0.1:${port}` });
  expectOneSentence(await local.cli(["up"]), new RegExp(`Port ${port} is in use`));
  expect(existsSync(local.home)).toBe(false);

  const { address } = await startTemporal();
  expectOneSentence(await local.cli(["server"], { TEMPORAL_ADDRESS: address }), new RegExp(`listens on .*:${port}`));
  expect(stranger.received).toEqual([]);
});

test("a Temporal server that does not answer is named, and nothing is left running", async () => {
  const address = `127.0.0.1:${await testPort()}`;
  await Promise.all(
    ["up", "server", "worker"].map(async (command) => {
      const local = localHome({ TEMPORAL_ADDRESS: address });
      const own = command === "server" ? { HOLDFAST_URL: `http://127.0.0.1:${await testPort()}` } : {};
      expectOneSentence(await local.cli([command], own), new RegExp(`Temporal does not answer at ${address}`));
      expect(local.processes()).toEqual([]);
    }),
  );
});

test("a temporal program that fails is quoted, and nothing is left running", async () => {
  const program = join(tempDir({ temporal: "#!/bin/sh\necho 'Error: no room' >&2\nexit 1\n" }), "temporal");
  chmodSync(program, 0o755);
  const local = localHome({ HOLDFAST_TEMPORAL_CLI: program });
  expectOneSentence(await local.cli(["up"]), /Temporal server ended as it started \(Error: no room\).*temporal\.log/);
  expect(local.processes()).toEqual([]);
  expect(local.record()).toBeUndefined();
});

test("a setting that the worker refuses stops the services that had started", async () => {
  const local = localHome({ HOLDFAST_MAX_CONCURRENT_ACTIVITIES: "many" });
  expectOneSentence(await local.cli(["up"]), /HOLDFAST_MAX_CONCURRENT_ACTIVITIES is "many"/);
  expect(local.processes()).toEqual([]);
});

test.each([
  [{ HOLDFAST_TEMPORAL_CLI: "/no/such/temporal" }, /HOLDFAST_TEMPORAL_CLI is \/no\/such\/temporal/],
  [{ HOLDFAST_HOME: "/dev/null/home" }, /The home \/dev\/null\/home cannot be written/],
  [{ HOLDFAST_URL: "localhost:7234" }, /HOLDFAST_URL is "localhost:7234"/],
  [{ HOLDFAST_URL: "https://holdfast.invalid" }, /set HOLDFAST_TOKEN/],
  [{ HOLDFAST_AUTOSTART: "0" }, /No control plane runs here.*docker compose exec control-plane/],
])("%o is explained before anything is made", async (env, sentence) => {
  const local = localHome();
  expectOneSentence(await local.cli(["up"], env), sentence);
  expect(existsSync(local.home)).toBe(false);
});
