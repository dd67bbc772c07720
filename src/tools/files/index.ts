import type { Tool } from "../tool.js";
import { globTool } from "./glob.js";
import { grepTool } from "./grep.js";
import type { FileScope } from "./locate.js";
import { lsTool } from "./ls.js";
import { readFileTool } from "./read-file.js";
import { deleteTool, editFileTool, writeFileTool } from "./write-tools.js";

export function fileTools(scope: FileScope): Tool[] {
  const builders = [lsTool, readFileTool, writeFileTool, editFileTool, deleteTool, globTool, grepTool];
  // Each tool is only ever handed the arguments that its own `parse` returned.
  return builders.map((build) => build(scope) as Tool<unknown> as Tool);
}
