// How each known ACP agent is started with its own shell, file tools and settings switched off.
import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { AcpProfileName } from "../../domain/agent-definition.js";
import type { JsonObject } from "../../domain/json.js";
import type { ModelSpec } from "../../models/spec.js";
import { SERVER_NAME } from "../bridge/mcp-tools.js";
import type { RelayProtocol } from "../bridge/model-relay.js";

interface ProfileInput {
  model: ModelSpec;
  protocol: RelayProtocol;
  /** The model relay, and the token that stands in for the provider's key. */
  relay: { url: string; token: string };
  instructions: string;
  stateDir: string;
  /** The agent's `HOME`. Nothing in it has to last. */
  homeDir: string;
}

export interface AgentProfile {
  /** What to install, at the version that is tested. */
  package: string;
  command: string;
  args: string[];
  protocols: readonly RelayProtocol[];
  /** What the agent puts before the name of each of our tools. */
  toolPrefix: string;
  /** The agent's own tools that touch nothing outside it. A model may be offered no other. */
  harmlessTools: readonly string[];
  /** Stands in a model request when the agent has read a file by itself. */
  ownReadMark?: string;
  prepare(input: ProfileInput): Promise<{ env: Record<string, string>; sessionMeta?: JsonObject }>;
}

/** Longer than any command's deadline, and still a number that a timer takes. */
const TOOL_TIMEOUT_MS = 8 * 24 * 60 * 60 * 1000;

const toFlags = (prefix: string, names: string[]) => Object.fromEntries(names.map((name) => [prefix + name, "1"]));

const OPENCODE_CLIENTS: Record<RelayProtocol, string> = {
  messages: "@ai-sdk/anthropic",
  chat: "@ai-sdk/openai-compatible",
  responses: "@ai-sdk/openai",
};

const OPENCODE_DISABLED = [
  "AUTOUPDATE",
  "CLAUDE_CODE",
  "DEFAULT_PLUGINS",
  "EXTERNAL_SKILLS",
  "LSP_DOWNLOAD",
  "MODELS_FETCH",
  "PROJECT_CONFIG",
];

export const opencode: AgentProfile = {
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
        [provider]: {
          npm: OPENCODE_CLIENTS[protocol],
          options: { baseURL, apiKey: relay.token },
          models: { [model.name]: {} },
        },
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
        ...toFlags("OPENCODE_DISABLE_", OPENCODE_DISABLED),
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

const CLAUDE_CODE_TOOLS = ["Agent"];

const CLAUDE_CODE_DISABLED = [
  // Among them, the files that a prompt names after an @.
  "ATTACHMENTS",
  "AUTO_MEMORY",
  "BACKGROUND_TASKS",
  "CLAUDE_MDS",
  "GIT_INSTRUCTIONS",
  "NONESSENTIAL_TRAFFIC",
];

/** On current models it starts in auto mode, where a second model, paid for too, may block what the gate would judge. */
const CLAUDE_CODE_SETTINGS = { permissions: { defaultMode: "default", disableAutoMode: "disable" } };

export const claudeCode: AgentProfile = {
  package: "@agentclientprotocol/claude-agent-acp@0.101.0",
  command: "claude-agent-acp",
  args: [],
  protocols: ["messages"],
  toolPrefix: `mcp__${SERVER_NAME}__`,
  harmlessTools: CLAUDE_CODE_TOOLS,

  async prepare({ model, relay, instructions, stateDir }) {
    await writeFile(join(stateDir, "settings.json"), JSON.stringify(CLAUDE_CODE_SETTINGS));
    return {
      env: {
        ...toFlags("CLAUDE_CODE_DISABLE_", CLAUDE_CODE_DISABLED),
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
            tools: CLAUDE_CODE_TOOLS,
            allowedTools: [`mcp__${SERVER_NAME}`, ...CLAUDE_CODE_TOOLS],
            settingSources: [],
            strictMcpConfig: true,
          },
        },
      },
    };
  },
};

export const PROFILES: Record<AcpProfileName, AgentProfile> = { opencode, "claude-code": claudeCode };
