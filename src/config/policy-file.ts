import { lstat } from "node:fs/promises";
import { join } from "node:path";
import { HoldfastError, systemCodeOf } from "../domain/errors.js";
import { operatorPolicySchema, type PolicyDefinition } from "../domain/policy-definition.js";
import { compilePolicy, RuleError } from "../policy/index.js";
import { openUserFile } from "./user-file.js";

export const operatorPolicyPathOf = (home: string): string => join(home, "policy.yaml");

/** Undefined only where there is no such file. One that is there and does not load is an error. */
export async function loadOperatorPolicy(path: string): Promise<PolicyDefinition | undefined> {
  // A policy saved under a sister extension must not go unenforced in silence.
  const sisters = path.endsWith(".yaml") ? ["yml", "json"].map((ending) => path.replace(/yaml$/, ending)) : [];
  const present: string[] = [];
  for (const candidate of [path, ...sisters]) if (await isPresent(candidate)) present.push(candidate);
  const [found, second] = present;
  if (!found) return undefined;
  if (second) throw new HoldfastError("invalid_policy", `Both ${found} and ${second} exist; merge them into one.`);

  const file = await openUserFile(found, "invalid_policy");
  const operator = file.parse(operatorPolicySchema, file.value);
  await compilePolicy({ operator }).catch((error: unknown) => {
    throw error instanceof RuleError ? file.errorAt(error) : error;
  });
  return operator;
}

/** A broken link or an unreadable directory counts, so that it is reported and not taken for "no policy". */
const isPresent = (path: string): Promise<boolean> =>
  lstat(path).then(
    () => true,
    (error: unknown) => systemCodeOf(error) !== "ENOENT",
  );
