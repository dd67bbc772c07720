// The file tools. They run in the worker, and stay inside the workspace.
//   locate.ts         resolves a path from the model, and refuses what is out of bounds
//   content.ts        reads bytes, and decodes and encodes text
//   rewrite.ts        computes a file's new bytes
//   fenced-change.ts  puts them on disk, so that recovery can tell what happened
export { lsTool, readFileTool } from "./read-tools.js";
export { globTool, grepTool } from "./search-tools.js";
export { deleteTool, editFileTool, writeFileTool } from "./write-tools.js";
