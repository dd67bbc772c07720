import { realpathSync } from "node:fs";
import type { Client } from "../../../client/index.js";
import { HoldfastError } from "../../../domain/errors.js";
import { LIMITS } from "../../../domain/limits.js";
import { namedExecutionId, splitOffId } from "../../candidates.js";

interface Target {
  executionId: string;
  named: boolean;
  paths: string[] | undefined;
}

/** Without an id, only work done in this very directory can be meant. */
export async function targetOf(client: Client, words: string[]): Promise<Target> {
  const { id, rest } = splitOffId(words);
  const paths = rest.length > 0 ? rest : undefined;
  if (id) return { executionId: await namedExecutionId(client, id), named: true, paths };
  const here = realpathSync(".");
  const { items } = await client.executions.list({ limit: LIMITS.cli.searchedExecutions });
  const latest = items.find(({ workspace }) => workspace.path === here);
  if (latest) return { executionId: latest.id, named: false, paths };
  throw new HoldfastError("not_found", "No recent execution worked in this directory; name one from holdfast list.");
}
