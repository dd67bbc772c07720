import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { startScriptedModel } from "../../src/testing/scripted-model/server.js";
import { afterThisTest, startProcess, testPort, writeFiles } from "../support/index.js";

const PROTOCOLS = { messages: "anthropic", responses: "openai-responses", chat: "openai-chat" };

/** Has an installed `holdfast` start its own stack under `root`, and finish a task with a held command on each protocol. */
export async function expectMainJobOnEachProtocol(program: string, root: string): Promise<void> {
  const command = "echo ran | tee -a log";
  const model = await startScriptedModel([
    { calls: [{ name: "execute", args: { command } }] },
    ({ results, protocol }) => `${protocol} read ${results[0]?.text.split("\n")[0]}`,
  ]);
  afterThisTest(() => model.close());
  const { OPENAI_BASE_URL: base_url, OPENAI_API_KEY: key } = model.environment("openai");
  const providers = Object.keys(PROTOCOLS).map((protocol) => [protocol, { protocol, base_url, key_env: "MODEL_KEY" }]);
  writeFiles(root, { "home/config.yaml": JSON.stringify({ providers: Object.fromEntries(providers) }) });
  const env = {
    HOLDFAST_HOME: join(root, "home"),
    HOLDFAST_URL: `http://127.0.0.1:${await testPort()}`,
    MODEL_KEY: key,
  };

  for (const [name, protocol] of Object.entries(PROTOCOLS)) {
    const cwd = join(root, name);
    writeFiles(cwd, { "README.md": "" });
    async function holdfast(status: number, ...args: string[]): Promise<string> {
      const { code, stdout, stderr } = await startProcess(program, args, { cwd, env }).finished;
      expect(code, `holdfast ${args.join(" ")}\n${stdout}\n${stderr}\n${model.refusals.join("\n")}`).toBe(status);
      return stdout;
    }

    await holdfast(3, "run", "Write the log", "--model", `${name}:scripted`);
    const [offer] = JSON.parse(await holdfast(0, "approvals", "--json")).items;
    expect(offer.message).toBe(`Execute command: ${command}`);
    expect(existsSync(join(cwd, "log"))).toBe(false);

    await holdfast(0, "approve", offer.id, "--binding", offer.binding);
    expect(await holdfast(0, "watch", offer.execution_id)).toContain(`${protocol} read ran`);
    expect(readFileSync(join(cwd, "log"), "utf8")).toBe("ran\n");
  }
  expect(await startProcess(program, ["down"], { env }).finished).toMatchObject({ code: 0 });
}
