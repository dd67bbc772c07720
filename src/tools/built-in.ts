import { askUserTool } from "./ask-user.js";
import { lsTool, readFileTool } from "./files/read-tools.js";
import { globTool, grepTool } from "./files/search-tools.js";
import { deleteTool, editFileTool, writeFileTool } from "./files/write-tools.js";
import { allowHostTool } from "./shell/allow-host.js";
import { stopCommandTool } from "./shell/background.js";
import { executeTool } from "./shell/execute.js";
import { readOutputTool } from "./shell/output.js";
import { submitResultTool } from "./submit-result.js";
import type { BuiltInScope, BuiltInTool, Tool, ToolTraits } from "./tool.js";
import { waitTool } from "./wait.js";
import { webFetchTool } from "./web-fetch.js";

/** In the order in which a model sees them. The control plane loads these too, so each imports heavy packages lazily. */
export const BUILT_IN_TOOLS: readonly BuiltInTool[] = [
  executeTool,
  readOutputTool,
  waitTool,
  stopCommandTool,
  lsTool,
  readFileTool,
  writeFileTool,
  editFileTool,
  deleteTool,
  globTool,
  grepTool,
  webFetchTool,
  allowHostTool,
  askUserTool,
  submitResultTool,
];

/** The tools that live in an engine, and touch nothing outside it. */
export const ENGINE_TOOL_NAMES = ["task", "write_todos"];

/** The names of the tools that are known to change no file. */
export const TOOLS_CHANGING_NO_FILE = [
  ...BUILT_IN_TOOLS.filter(({ traits }) => traits.changesFiles === "never").map(({ name }) => name),
  ...ENGINE_TOOL_NAMES,
];

/** For code that has only a call's tool name. Undefined for a tool of an MCP server, an extension or an engine. */
export function findToolTraits(name: string): ToolTraits | undefined {
  return BUILT_IN_TOOLS.find((tool) => tool.name === name)?.traits;
}

export async function createBuiltInTools(scope: BuiltInScope): Promise<Tool[]> {
  const tools: Tool<unknown>[] = [];
  for (const { name, traits, create } of BUILT_IN_TOOLS) {
    const behavior = await create(scope);
    if (behavior) tools.push({ name, traits, ...behavior });
  }
  // Each tool is only ever handed the arguments that its own `parse` returned.
  return tools as Tool[];
}
