import { existsSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import type { AgentDefinition } from "../../client/index.js";
import { configFromEnvironment } from "../../config/runner-config.js";
import { COMMAND_VARIABLES, pickVariables } from "../../domain/environment.js";
import { applyPreset, type Preset } from "../../domain/presets.js";
import { explainRules } from "../../domain/rule-text.js";
import { visibleLine, visibleProse } from "../../domain/visible.js";
import { loadOperatorPolicy, operatorPolicyPath } from "../../policy/operator-policy.js";
import { compilePolicy } from "../../policy/policy.js";
import { listProtectedPaths } from "../../policy/protected-paths.js";
import { loadSandboxLimits } from "../../tools/files/locate.js";
import { findControlPlaneKind, listAll, openClient } from "../control-plane.js";
import { fetchAgentDefinition, isStoredAgent } from "../execution-request.js";
import { readAgentFile } from "../input.js";
import type { JsonOptions } from "../options.js";
import { chooseDefaultPreset, loadProjectAgent } from "../setup/default-agent.js";
import { hasTerminal, note, print, printJson } from "../terminal/print.js";
import { style } from "../terminal/style.js";

const VERDICTS = { allow: style.green("allow"), ask: style.yellow("ask"), deny: style.red("deny") };

type CheckOptions = JsonOptions & { agent?: string; preset?: Preset; plan?: boolean };

export async function checkPolicy(command: string, options: CheckOptions): Promise<void> {
  const { home, databaseUrl } = configFromEnvironment(process.env);
  const agent = await loadAgent(options);
  const operator = await loadOperatorPolicy(operatorPolicyPath(home));
  const kind = await findControlPlaneKind();
  // With no store yet there are no stored rules, and no reason to start a stack.
  const hasStore =
    kind !== "managed" || !databaseUrl.startsWith("sqlite:") || existsSync(databaseUrl.slice("sqlite:".length));
  const rules = hasStore ? (await listAll((await openClient()).rules.list)).items : [];
  const workspaceDir = realpathSync(".");
  const agentFile = options.agent === undefined || isStoredAgent(options.agent) ? undefined : resolve(options.agent);
  const environment = pickVariables(process.env, COMMAND_VARIABLES);
  const policy = await compilePolicy({
    operator,
    agent: agent.policy,
    remembered: rules.filter(({ scope }) => scope === workspaceDir).map(({ rule }) => rule),
    protectedPaths: listProtectedPaths({ workspaceDir, home, agentFile, agent }),
    workspaceDir,
    mode: options.plan ? "plan" : agent.mode,
    environment,
    hidden: loadSandboxLimits({ agent, environment, workspaceDir }).hidden,
  });
  const confinement = policy.wantsSandbox || agent.sandbox ? "sandboxed" : "none";
  const judgement = await policy.inspect({ kind: "shell", command, confinement });
  const terms = judgement.kind === "ask" ? judgement.terms : undefined;
  const suggested = explainRules(terms?.suggestedRule);

  if (kind === "remote") note("This uses the operator policy of this machine; the server's may differ.");
  if (options.json) {
    return printJson({
      verdict: judgement.kind,
      explanation: judgement.explanation,
      approvals_needed: terms?.approvers,
      suggested_rule: terms?.suggestedRule,
      suggested_rules: suggested,
    });
  }
  print(`${VERDICTS[judgement.kind]}: ${visibleProse(judgement.explanation)}`);
  if (terms && terms.approvers > 1) print(`It needs ${terms.approvers} approvers.`);
  const lead = suggested?.length === 1 ? "This rule would allow it" : "This rule would allow a part";
  for (const { rule, covers } of suggested ?? []) print(`${lead}: ${visibleLine(rule)} (${visibleLine(covers)})`);
}

/** The agent that `run` would use here, without its questions. */
async function loadAgent({ agent: word, preset }: CheckOptions): Promise<AgentDefinition> {
  if (word !== undefined) {
    const named = await (isStoredAgent(word) ? fetchAgentDefinition(await openClient(), word) : readAgentFile(word));
    return preset ? applyPreset(named, preset) : named;
  }
  const presence = { terminal: hasTerminal() ? process.stdin : undefined };
  const { agent } = await loadProjectAgent(realpathSync("."), presence);
  const chosen = preset ?? (await chooseDefaultPreset(agent, presence));
  return chosen ? applyPreset(agent, chosen) : agent;
}
