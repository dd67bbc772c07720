import { delimiter, dirname } from "node:path";
import type { Environment } from "../../domain/environment.js";

const OWN_SETTING = /^(HOLDFAST|TEMPORAL|ANTHROPIC|OPENAI|CURSOR)_/;

/** The user's shell without anything that would lead to their own stack, database or model. */
export function demoEnvironmentOf(shell: Environment, home: string): Environment {
  const kept = Object.entries(shell).filter(([name]) => name === "HOLDFAST_TEMPORAL_CLI" || !OWN_SETTING.test(name));
  return {
    ...Object.fromEntries(kept),
    HOLDFAST_HOME: home,
    // The agent runs `node --test`, and this is the one Node known to be new enough.
    PATH: [dirname(process.execPath), shell.PATH].filter(Boolean).join(delimiter),
  };
}
