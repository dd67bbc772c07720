import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { RelayProtocol } from "../../bridge/model-relay.js";
import { SERVER_NAME } from "../../bridge/tools.js";
import { type Profile, TOOL_TIMEOUT_MS } from "./profile.js";

const CLIENTS: Record<RelayProtocol, string> = {
  messages: "@ai-sdk/anthropic",
  chat: "@ai-sdk/openai-compatible",
  responses: "@ai-sdk/openai",
};

const SWITCHED_OFF = [
  "AUTOUPDATE",
  "CLAUDE_CODE",
  "DEFAULT_PLUGINS",
  "EXTERNAL_SKILLS",
  "LSP_DOWNLOAD",
  "MODELS_FETCH",
  "PROJECT_CONFIG",
];

export const opencode: Profile = {
  package: "opencode-ai@1.19.5",
  command: "opencode",
  args: ["acp"],
  protocols: ["messages", "responses", "chat"],
  toolPrefix: `${SERVER_NAME}_`,
  harmlessTools: ["task", "todowrite"],
  // It reads any file that a sub-agent's task names after an @, whatever its permissions say.
  ownReadMark: '"text":"Called the Read tool with the following input',

  async prepare({ model, protocol, relay, instructions, stateDir, homeDir }) {
    const instructionsFile = join(homeDir, "instructions.md");
    await writeFile(instructionsFile, instructions);
    // Under the provider's own name, opencode knows the model's context size and abilities.
    const provider = { messages: "anthropic", responses: "openai", chat: "compatible" }[protocol];
    const baseURL = protocol === "messages" ? `${relay.url}/v1` : relay.url;
    const config = {
      model: `${provider}/${model.name}`,
      small_model: `${provider}/${model.name}`,
      enabled_providers: [provider],
      provider: {
        [provider]: { npm: CLIENTS[protocol], options: { baseURL, apiKey: relay.token }, models: { [model.name]: {} } },
      },
      instructions: [instructionsFile],
      permission: { "*": "deny", [`${SERVER_NAME}_*`]: "allow", task: "allow", todowrite: "allow" },
      agent: { title: { disable: true }, plan: { disable: true }, explore: { disable: true } },
      // Results are bounded already, and what opencode cuts off it could not read back.
      tool_output: { max_lines: 1_000_000, max_bytes: 1_000_000 },
      experimental: { mcp_timeout: TOOL_TIMEOUT_MS },
      share: "disabled",
      snapshot: false,
      formatter: false,
      lsp: false,
    };
    return {
      env: {
        ...Object.fromEntries(SWITCHED_OFF.map((feature) => [`OPENCODE_DISABLE_${feature}`, "1"])),
        // opencode would replace {file:…} and {env:…}, in a model's name too.
        OPENCODE_CONFIG_CONTENT: JSON.stringify(config).replace(/\{(?=file:|env:)/g, "\\u007b"),
        OPENCODE_PURE: "1",
        // It opens an HTTP API on loopback, with a shell in it.
        OPENCODE_SERVER_PASSWORD: randomBytes(24).toString("hex"),
        XDG_DATA_HOME: stateDir,
        // It would fetch its plugin kit at every start.
        npm_config_offline: "true",
      },
    };
  },
};
