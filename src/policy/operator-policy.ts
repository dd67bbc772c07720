import { lstat, readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { openUserFile } from "../config/user-file.js";
import { HoldfastError, systemErrorCode } from "../domain/errors.js";
import { operatorPolicySchema, type PolicyDefinition } from "../domain/policy-definition.js";
import { compilePolicy } from "./policy.js";
import { RuleError } from "./rule.js";

export const operatorPolicyPath = (home: string): string => join(home, "policy.yaml");

/** Undefined only where there is no such file. One that is there and does not load is an error. */
export async function loadOperatorPolicy(path: string): Promise<PolicyDefinition | undefined> {
  const [found, second] = await findSpellings(path);
  if (!found) return undefined;
  if (second) throw new HoldfastError("invalid_policy", `Both ${found} and ${second} exist; merge them into one.`);

  const file = await openUserFile(found, "invalid_policy");
  const operator = file.parse(operatorPolicySchema, file.value);
  await compilePolicy({ operator }).catch((error: unknown) => {
    throw error instanceof RuleError ? file.errorAt(error) : error;
  });
  return operator;
}

/** A policy that was saved as `Policy.YML` or `policy.yaml.txt` must not go unenforced in silence. */
async function findSpellings(path: string): Promise<string[]> {
  const normalizeName = (name: string) => name.toLowerCase().replace(/(?:\.(?:ya?ml|jsonc?))+(?:\.txt)?$/, ".yaml");
  const names = await readdir(dirname(path)).catch(() => []);
  const found = names.filter((name) => normalizeName(name) === normalizeName(basename(path))).sort();
  if (found.length > 0) return found.map((name) => join(dirname(path), name));
  return (await isPresent(path)) ? [path] : [];
}

/** A broken link or an unreadable directory counts, so that it is reported and not taken for "no policy". */
const isPresent = (path: string): Promise<boolean> =>
  lstat(path).then(
    () => true,
    (error: unknown) => systemErrorCode(error) !== "ENOENT",
  );
