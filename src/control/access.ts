// Whose work a caller may touch, and what each role may send.
// Whatever lets a command run unasked is as good as an approval, so it takes an admin.
// Whatever names a path, program or address on a worker reaches past the org, so it takes an operator.
// Keys are listed by what is permitted: one that is added later starts out as the operator's.
import type { Role } from "../api/access.js";
import type { ExecutionRequest } from "../api/executions.js";
import type { AgentDefinition } from "../domain/agent-definition.js";
import { HoldfastError } from "../domain/errors.js";
import { LOCAL_ORG_ID } from "../domain/ids.js";
import type { Person } from "../domain/records.js";
import { resolveId } from "../store/lookup.js";
import { listSubmitters, loadSession } from "../store/sessions.js";
import { type Caller, type Control, hasRole } from "./control.js";

const ANYONES_KEYS = [
  "$schema",
  "name",
  "harness",
  "acp",
  "model",
  "effort",
  "instructions",
  "mode",
  "questions",
  "limits",
  "subagents",
  "skills",
  "setup",
];
const ADMINS_KEYS = ["policy", "sandbox", "secrets", "extensions"];
const TIGHTENING_POLICY_KEYS = ["ask", "deny", "approvers", "not_submitter", "approval_ttl_seconds"];
const ANYONES_REQUEST_KEYS = [
  "message",
  "session_id",
  "workspace",
  "agent",
  "model",
  "mode",
  "preset",
  "questions",
  "attachments",
  "output_schema",
  "environment",
];
const ANYONES_ENVIRONMENT = [
  "HOLDFAST_MODEL",
  "ANTHROPIC_API_KEY",
  "OPENAI_API_KEY",
  "OPENROUTER_API_KEY",
  "GEMINI_API_KEY",
  "CURSOR_API_KEY",
];
const LOADER_VARIABLE =
  /^(PATH|HOME|ENV|SHELLOPTS|PS4|NODE_OPTIONS|BASHOPTS|(BASH|LD|DYLD|GIT|XDG|HOLDFAST)_.*|.*_BASE_URL)$/;

/** Someone who holds two tokens, as while replacing one, must still count as one approver. */
export const toPerson = (orgId: string, name: string): Person => ({ id: `${orgId}/${name.toLowerCase()}`, name });
export const isOperator = (caller: Caller): boolean => caller.role === "admin" && caller.orgId === LOCAL_ORG_ID;

/** For what concerns every org at once. */
export function checkLocalOrg(caller: Caller): void {
  if (caller.orgId === LOCAL_ORG_ID) return;
  throw new HoldfastError("forbidden", "This covers every org, so it takes a token of the local org; ask an operator.");
}

/** Work that another person submitted, and the policy that it runs under, is theirs unless the caller has `role`. */
export function checkOwnWork(caller: Caller, submitters: Person[], role: Role): void {
  const other = submitters.find(({ id }) => id !== caller.id);
  if (!other || hasRole(caller, role)) return;
  throw new HoldfastError(
    "forbidden",
    `This is the work of ${other.name}, so it takes the ${role} role; start your own.`,
  );
}

/** To go on with a session is to use its workspace and its agent's policy, which the caller might not be able to name. */
export async function checkOwnSession({ store }: Control, caller: Caller, typed: string): Promise<void> {
  if (caller.role === "admin") return;
  const id = await resolveId(store, "sessions", caller.orgId, typed);
  const people = await listSubmitters(store, id);
  checkOwnWork(caller, [(await loadSession(store, id)).opener, ...people], "admin");
}

export function checkRequest(caller: Caller, request: ExecutionRequest): void {
  if (isOperator(caller)) return;
  const { workspace, environment, agent, mode, preset = "ask" } = request;
  refuseAny(keysOutside(request, ANYONES_REQUEST_KEYS), OPERATOR);
  checkEnvironment(caller, environment);
  if (workspace && "path" in workspace) refuseAny(["workspace.path"], OPERATOR);
  if (workspace && "repo" in workspace && !workspace.repo.startsWith("https://")) {
    refuseAny(["a workspace.repo that is not https://"], OPERATOR);
  }
  // In a new session, all that it could do is lift a stored agent's plan mode.
  if (mode === "work" && request.session_id === undefined && caller.role !== "admin") refuseAny(['mode "work"'], ADMIN);
  if (preset !== "ask" && caller.role !== "admin") refuseAny([`preset "${preset}"`], ADMIN);
  if (typeof agent === "object") checkDefinition(caller, agent);
}

export function checkEnvironment(caller: Caller, environment: Record<string, string> = {}): void {
  if (!isOperator(caller)) refuseAny(keysOutside(environment, ANYONES_ENVIRONMENT, "environment."), OPERATOR);
}

export function checkDefinition(caller: Caller, definition: AgentDefinition): void {
  if (isOperator(caller)) return;
  refuseAny(keysOutside(definition, [...ANYONES_KEYS, ...ADMINS_KEYS]), OPERATOR);
  if (caller.role === "admin") return;
  const { policy: { default: verdict, ...policy } = {}, sandbox = true, secrets, extensions } = definition;
  const loosening = [
    ...keysOutside(policy, TIGHTENING_POLICY_KEYS, "policy."),
    ...(verdict === "allow" ? ["policy.default: allow"] : []),
    ...(sandbox === true ? [] : ["sandbox settings"]),
    ...(secrets ? ["secrets"] : []),
    ...(extensions ? ["extensions"] : []),
  ];
  refuseAny(loosening, ADMIN);
}

/** These change which program a permitted command really starts. */
export function checkVariableNames(caller: Caller, names: string[]): void {
  const loaders = names.filter((name) => LOADER_VARIABLE.test(name));
  if (!isOperator(caller)) refuseAny(loaders, OPERATOR);
}

const ADMIN = "an admin";
const OPERATOR = "an admin of the local org";

function keysOutside(record: object, permitted: string[], prefix = ""): string[] {
  return Object.keys(record).flatMap((key) => (permitted.includes(key) ? [] : [prefix + key]));
}

function refuseAny(parts: string[], who: string): void {
  if (parts.length === 0) return;
  const named = parts.slice(0, 5).join(", ");
  throw new HoldfastError("forbidden", `Only ${who} may send ${named}; leave that out, or run a stored agent.`);
}
