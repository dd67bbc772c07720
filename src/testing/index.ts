export { type HermeticDriver, type HermeticOptions, startHermeticDriver } from "./hermetic-driver.js";
export * from "./scripted-model/index.js";
