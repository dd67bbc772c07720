import { compilePolicy } from "../../src/policy/policy.js";

export const shell = (command, confinement = "none") => ({ kind: "shell", command, confinement });

export async function judged(sources, effect) {
  return (await compilePolicy(sources)).evaluate(typeof effect === "string" ? shell(effect) : effect);
}

export const evaluateKind = async (sources, effect) => (await judged(sources, effect)).kind;
