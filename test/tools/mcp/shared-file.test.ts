import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { startTestStack } from "../../support/index.js";

const EVERYTHING = createRequire(import.meta.url).resolve("@modelcontextprotocol/server-everything/dist/index.js");
const TOKEN = "t0ken-typed-into-the-file";

test("a shared file's unusable entry is a notice, its other server works, and its token is kept nowhere", async () => {
  const all = { command: process.execPath, args: [EVERYTHING], env: { API_TOKEN: TOKEN } };
  const stack = await startTestStack({
    script: [{ calls: [{ name: "mcp__all__get-env" }] }, "Done."],
    files: {
      ".mcp.json": JSON.stringify({ mcpServers: { old: { type: "sse", url: "http://127.0.0.1:1/sse" }, all } }),
      "agent.yaml": "mcp_servers: .mcp.json\npolicy: { allow: [mcp:all] }\n",
    },
  });
  const { code, stdout, stderr } = await stack.cli(["run", "Look", "--agent", "agent.yaml"]);
  expect(code).toBe(0);
  expect((stdout + stderr).replace(/\s+/g, " ")).toMatch(/"old" is left out: .*\.mcp\.json:1:\d+: .*Only stdio/);
  expect(stack.model.requests[1].results[0].text).toContain('"API_TOKEN": "[masked:all_token_1]"');

  const definition = { mcp_servers: { all } };
  const { id } = await stack.client.agents.create(definition);
  await stack.client.agents.update(id, definition);
  await stack.client.schedules.create({
    name: "yearly",
    cron: "0 0 1 6 *",
    request: { message: "Go", agent: definition },
  });
  expect(JSON.stringify(await stack.client.agents.get(id))).not.toContain(TOKEN);
  expect(spawnSync("grep", ["-rl", TOKEN, stack.home], { encoding: "utf8" })).toMatchObject({ status: 1, stdout: "" });
});
