import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createClient } from "../../src/client/index.js";
import { runCli, startCli, tempDir, testPort, waitFor } from "../support/index.js";
import { withTemporal } from "./plane.js";

const { startPlane, temporal } = withTemporal();

const environmentOf = (more = {}) => ({
  HOLDFAST_HOME: tempDir(),
  HOLDFAST_URL: "http://127.0.0.1:0",
  TEMPORAL_ADDRESS: temporal().address,
  ...more,
});

test("holdfast server logs JSON lines with ids and no token, and stops cleanly while a stream is open", async () => {
  const token = "hf_from-the-environment";
  const env = environmentOf({ HOLDFAST_TOKEN: token, HOLDFAST_LOG_LEVEL: "debug" });
  const server = startCli(["server"], { env });
  const records = () =>
    server.output.stdout
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const { url } = await waitFor("the start", () => records().find(({ msg }) => msg === "server.started"));
  const homeToken = readFileSync(join(env.HOLDFAST_HOME, "token"), "utf8").trim();
  expect((await createClient({ url, token: homeToken }).me()).operator).toBe(true);
  const { id, session_id } = await createClient({ url, token }).executions.create({ message: "Fix it" });
  const stream = await fetch(`${url}/v1/executions/${id}/events?token=${token}`, {
    headers: { authorization: `Bearer ${token}` },
  });

  server.signal("SIGTERM");
  expect(await stream.text()).toContain("user.message");
  const { code, stdout, stderr } = await server.finished;
  expect([code, stderr, records().at(-1).msg]).toEqual([0, "", "server.stopped"]);
  expect(records()).toContainEqual(
    expect.objectContaining({ msg: "execution.submitted", execution_id: id, session_id }),
  );
  expect(stdout).not.toContain("hf_");
});

test("a start that cannot work ends with one sentence that says what to do", async () => {
  const cases = [
    [{ HOLDFAST_URL: (await startPlane()).url }, /Another program listens on 127.0.0.1:\d+; stop it/],
    [{ HOLDFAST_URL: "https://127.0.0.1:0" }, /put TLS in a proxy/],
    [{ TEMPORAL_ADDRESS: `127.0.0.1:${await testPort()}` }, /Temporal does not answer at 127.0.0.1:\d+; start it/],
    [
      { HOLDFAST_HOME: tempDir({ "config.yaml": "\ufeffallowed_hosts: []\r\nwebhook: []\r\n" }) },
      /config.yaml:2:1: .*"webhooks"/,
    ],
    [
      { HOLDFAST_HOME: tempDir({ "config.yaml": "webhooks:\n  - url: https://a.invalid/\n" }) },
      /config.yaml:2:\d+: .*needs a secret/,
    ],
  ] as const;
  const endings = await Promise.all(cases.map(([more]) => runCli(["server"], { env: environmentOf(more) })));
  for (const [index, { code, stderr }] of endings.entries()) {
    expect(stderr).toMatch(cases[index][1]);
    expect([code === 0, stderr.trim().split("\n").length]).toEqual([false, 1]);
  }
});
