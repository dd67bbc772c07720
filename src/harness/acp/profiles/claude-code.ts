import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { SERVER_NAME } from "../../bridge/tools.js";
import { type Profile, TOOL_TIMEOUT_MS } from "./profile.js";

const OWN_TOOLS = ["Agent"];

const SWITCHED_OFF = [
  // Among them, the files that a prompt names after an @.
  "ATTACHMENTS",
  "AUTO_MEMORY",
  "BACKGROUND_TASKS",
  "CLAUDE_MDS",
  "GIT_INSTRUCTIONS",
  "NONESSENTIAL_TRAFFIC",
];

/** On current models it starts in auto mode, where a second model, paid for too, may block what the gate would judge. */
const SETTINGS = { permissions: { defaultMode: "default", disableAutoMode: "disable" } };

export const claudeCode: Profile = {
  package: "@agentclientprotocol/claude-agent-acp@0.101.0",
  command: "claude-agent-acp",
  args: [],
  protocols: ["messages"],
  toolPrefix: `mcp__${SERVER_NAME}__`,
  harmlessTools: OWN_TOOLS,

  async prepare({ model, relay, instructions, stateDir }) {
    await writeFile(join(stateDir, "settings.json"), JSON.stringify(SETTINGS));
    return {
      env: {
        ...Object.fromEntries(SWITCHED_OFF.map((feature) => [`CLAUDE_CODE_DISABLE_${feature}`, "1"])),
        ANTHROPIC_BASE_URL: relay.url,
        ANTHROPIC_API_KEY: relay.token,
        ANTHROPIC_MODEL: model.name,
        CLAUDE_CONFIG_DIR: stateDir,
        ENABLE_TOOL_SEARCH: "false",
        MAX_MCP_OUTPUT_TOKENS: "100000",
        MCP_TOOL_TIMEOUT: `${TOOL_TIMEOUT_MS}`,
      },
      sessionMeta: {
        systemPrompt: { append: instructions },
        claudeCode: {
          options: {
            tools: OWN_TOOLS,
            allowedTools: [`mcp__${SERVER_NAME}`, ...OWN_TOOLS],
            settingSources: [],
            strictMcpConfig: true,
          },
        },
      },
    };
  },
};
