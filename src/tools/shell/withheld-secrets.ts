// Says why a command did not get a secret that it seems to have needed.
import { parseScript } from "../../policy/bash/script.js";
import { programName } from "../../policy/bash/word.js";
import { isCoveredByPrefixes } from "../../policy/policy.js";
import type { Finished, ToolScope } from "../tool.js";

/** A variable with the name of a credential, expanded in a command. */
const CREDENTIAL_VARIABLE = /\$\{?([A-Z][A-Z\d_]{0,100}_(?:TOKEN|SECRET|KEY|PASSWORD))\b/g;

/** Tells the model in the result, and the user in a notice. */
export async function noteWithheldSecrets(result: Finished, command: string, scope: ToolScope): Promise<Finished> {
  const remarks = await explainWithheldSecrets(command, result, scope);
  if (remarks.length === 0) return result;
  return {
    ...result,
    text: [result.text, ...remarks.map((remark) => `[${remark}]`)].join("\n"),
    record(locked) {
      locked.emit({ type: "notice", text: remarks.join(" ") });
      return result.record?.(locked);
    },
  };
}

async function explainWithheldSecrets(
  command: string,
  { exitCode, text }: Finished,
  { agent, secrets, environment }: ToolScope,
): Promise<string[]> {
  const hasFailed = Boolean(exitCode);
  const remarks: string[] = [];
  for (const name of Object.keys(secrets)) {
    const prefixes = agent.secrets?.[name]?.commands ?? [];
    if (prefixes.length > 0 && (await isCoveredByPrefixes(command, prefixes))) continue;
    const named = new RegExp(`\\b${name}\\b`);
    // A pipe can hide the failure of a granted command, so that one is explained whatever the exit code.
    const isWanted = new RegExp(`\\$\\{?${name}\\b`).test(command) || runsAny(command, prefixes);
    if (!isWanted && !(hasFailed && (named.test(command) || named.test(text)))) continue;
    const reason =
      prefixes.length > 0
        ? `only ${prefixes.map((prefix) => `\`${prefix}\``).join(" or ")} gets it, alone and with fixed arguments: no other command, variable or redirect to a file`
        : `the agent grants it to no command under secrets.${name}.commands`;
    remarks.push(`The secret ${name} was withheld from this command, because ${reason}.`);
  }

  const expanded = new Set([...command.matchAll(CREDENTIAL_VARIABLE)].map(([, name = ""]) => name));
  const unset = [...expanded].filter(
    (name) => !(name in secrets || name in environment || command.includes(`${name}=`)),
  );
  if (hasFailed && unset.length > 0) {
    remarks.push(
      `Commands do not inherit ${unset.join(" or ")} from the user's shell. The user can set a secret on an instance, and grant it in the agent's secrets.`,
    );
  }
  return remarks;
}

/** Whether some part of the command has all the words of a prefix. */
function runsAny(command: string, prefixes: readonly string[]): boolean {
  const granted = prefixes.flatMap((prefix) => parseScript(prefix.replace(/^exact:/, "")).commands.slice(0, 1));
  return granted.some(({ words: [program, ...rest] }) =>
    parseScript(command).commands.some(
      ({ words }) =>
        words
          .slice(0, /^(?:ba|z)?sh$/.test(programName(words[0])) ? 2 : 1)
          .some((word) => programName(word) === programName(program)) &&
        rest.every(({ value }) => words.some((word) => word.value === value)),
    ),
  );
}
