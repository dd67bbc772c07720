export {
  type ContractCheck,
  type ContractOptions,
  type ContractReport,
  type ContractResult,
  runContractKit,
} from "./contract-kit/index.js";
export { type HermeticDriver, type HermeticOptions, startHermeticDriver } from "./hermetic-driver.js";
export * from "./scripted-model/index.js";
