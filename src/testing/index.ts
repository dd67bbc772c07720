export { type ContractOptions, type ContractReport, runContractKit } from "./contract-kit/run-checks.js";
export { type HermeticDriver, type HermeticOptions, startHermeticDriver } from "./hermetic-driver.js";
export type { ModelRequest, Script, ScriptedReply } from "./scripted-model/script.js";
export { type ScriptedModel, startScriptedModel } from "./scripted-model/server.js";
