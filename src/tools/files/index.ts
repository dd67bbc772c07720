import { HoldfastError, messageOf } from "../../domain/errors.js";
import type { Tool } from "../tool.js";
import { fault } from "./faults.js";
import { globTool } from "./glob.js";
import { grepTool } from "./grep.js";
import type { FileScope } from "./locate.js";
import { lsTool } from "./ls.js";
import { readFileTool } from "./read-file.js";
import { deleteTool, editFileTool, writeFileTool } from "./write-tools.js";

export function fileTools(scope: FileScope): Tool[] {
  const tools = [
    reading(lsTool(scope)),
    reading(readFileTool(scope)),
    writeFileTool(scope),
    editFileTool(scope),
    deleteTool(scope),
    reading(globTool(scope)),
    reading(grepTool(scope)),
  ];
  // Each tool is only ever handed the arguments that its own `parse` returned.
  return tools.map((tool) => tool as Tool<unknown> as Tool);
}

/** A read that fails has changed nothing, and a new turn would only meet the same failure, so the model is told. */
function reading<Args>(tool: Tool<Args>): Tool<Args> {
  return {
    ...tool,
    run: (call, context) =>
      tool.run(call, context).catch((error: unknown) => {
        context.signal.throwIfAborted();
        const isForModel = error instanceof HoldfastError && error.code === "invalid_arguments";
        throw isForModel ? error : fault(`${tool.name} failed: ${messageOf(error)}.`);
      }),
  };
}
