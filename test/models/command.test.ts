// The built command, with a provider from config.yaml whose key only the calling shell has.
import { expect, onTestFinished, test } from "vitest";
import { startScriptedModel } from "../../src/testing/scripted-model/server.js";
import { localHome } from "../local/local-home.js";
import { writeFiles } from "../support/index.js";

const KEY = { CORP_KEY: "scripted-model-key" };

async function homeWith(script) {
  const model = await startScriptedModel(script);
  onTestFinished(() => model.close());
  const local = localHome();
  const corp = { protocol: "messages", base_url: model.url, key_env: "CORP_KEY" };
  writeFiles(local.home, { "config.yaml": JSON.stringify({ providers: { corp } }) });
  return { local, model };
}

test("doctor --model makes one request with a tool, and says what works and what to change", async () => {
  const ping = { calls: [{ name: "ping", args: { word: "hello" } }] };
  const { local, model } = await homeWith((request) => (request.model === "mute" ? "Hello." : ping));
  const sound = await local.cli(["doctor", "--model"], { ...KEY, HOLDFAST_MODEL: "corp:claude-sonnet-5-5" });
  expect(sound.stdout).toMatch(/ok +model .* messages protocol\nok +tools .*\nok +context +1000000 tokens\nok +price/);
  expect([sound.code, model.requests.length]).toEqual([0, 1]);

  const mute = await local.cli(["doctor", "--model", "corp:mute"], KEY);
  expect(mute.stdout).toMatch(/fail +tools .*\nwarn +context .*context_window.*\nwarn +price .*prices\.yaml/);
  const refused = await local.cli(["doctor", "--model", "corp:mute"], { CORP_KEY: "wrong" });
  expect(refused.stdout).toMatch(/fail +model .*401.*check CORP_KEY/);
  expect([mute.code, refused.code]).toEqual([1, 1]);
});

test("a run takes that key along, and a cost limit without a price is refused before anything starts", async () => {
  const { local, model } = await homeWith(["Done."]);
  writeFiles(local.home, { "agent.yaml": "limits: { max_cost_usd: 1 }" });
  const limited = await local.cli(["run", "go", "--model", "corp:m", "--agent", `${local.home}/agent.yaml`], KEY);
  expect([limited.code, limited.stderr, model.requests]).toEqual([2, expect.stringContaining("prices.yaml"), []]);

  await local.cli(["up"]);
  const { code, stdout } = await local.cli(["run", "go", "--model", "corp:m"], KEY);
  expect([code, stdout]).toEqual([0, expect.stringContaining("Done.")]);
});
