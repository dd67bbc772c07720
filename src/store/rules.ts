import type { SessionRecord } from "../domain/records.js";
import { withoutCredentials } from "../domain/repository.js";
import type { LockedExecution } from "./locked-execution.js";
import type { Reader } from "./store.js";

/** What is safe to run in one project need not be in another, so a remembered rule stays with its own. */
function scopeOf({ id, workspace }: SessionRecord): string {
  if (workspace.kind === "directory") return workspace.path;
  return workspace.repo === undefined ? id : withoutCredentials(workspace.repo);
}

export async function rememberRule(locked: LockedExecution, rule: string, createdBy: string): Promise<void> {
  const { session, now } = locked;
  await locked.db
    .insertInto("rules")
    .values({ id: locked.newId("rul"), orgId: session.orgId, scope: scopeOf(session), rule, createdBy, createdAt: now })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

export async function rememberedRules({ db }: Reader, session: SessionRecord): Promise<string[]> {
  const rules = db
    .selectFrom("rules")
    .select("rule")
    .where("orgId", "=", session.orgId)
    .where("scope", "=", scopeOf(session));
  return (await rules.execute()).map(({ rule }) => rule);
}
