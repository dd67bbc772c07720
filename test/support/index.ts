export { afterThisTest } from "./cleanup.js";
export { runCli, startCli } from "./cli.js";
export type { TestPiece } from "./piece.js";
export { testPort } from "./ports.js";
export { bareEnvironment, killProcessesIn, processesIn, startProcess, type TestProcess } from "./process.js";
export { startTestStack, type TestStack, type TestStackOptions } from "./stack.js";
export { tempDir, writeFiles } from "./temp-dir.js";
export { startTemporal, type TestTemporal } from "./temporal.js";
export { Hopeless, waitFor } from "./wait-for.js";
