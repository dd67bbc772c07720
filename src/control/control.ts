import { ROLES, type Role } from "../api/access.js";
import { HoldfastError } from "../domain/errors.js";
import type { JsonObject } from "../domain/json.js";
import type { Actor } from "../domain/records.js";
import type { HarnessCatalog } from "../harness/catalog.js";
import { recordAudit } from "../store/audit.js";
import type { Store, Transaction } from "../store/store.js";

/** What every operation works with. The control plane and the library each make one. */
export interface Control {
  store: Store;
  home: string;
  workspaceRootDir?: string;
  hostTimeoutMs?: number;
  /** Absent in the library, whose caller registers harnesses of its own. */
  harnesses?: HarnessCatalog;
}

export interface Caller extends Actor {
  role: Role;
  /** Absent for the owner's token, which is not in the store. */
  tokenId?: string;
}

/** Something that a person can ask for. A route can call nothing else. */
export interface Operation<Context, Args extends unknown[], Result> {
  (control: Context, caller: Caller, ...args: Args): Promise<Result>;
  /** The least role that may call it. */
  role: Role;
}

/** Declares an operation. The role is checked before `perform` runs; whose record it touches is for `perform` to check. */
export function operation<Args extends unknown[], Result, Context = Control>(
  role: Role,
  perform: (control: Context, caller: Caller, ...args: Args) => Promise<Result>,
): Operation<Context, Args, Result> {
  const checked = async (control: Context, caller: Caller, ...args: Args) => {
    checkRole(caller, role);
    return perform(control, caller, ...args);
  };
  return Object.assign(checked, { role });
}

export const hasRole = (caller: Caller, role: Role): boolean => ROLES.indexOf(caller.role) >= ROLES.indexOf(role);

export function checkRole(caller: Caller, role: Role): void {
  if (hasRole(caller, role)) return;
  throw new HoldfastError("forbidden", `This takes the ${role} role and your token has ${caller.role}; ask an admin.`);
}

/** Records what the caller did, in the transaction that does it. */
export const audit = (tx: Transaction, { orgId, name }: Actor, action: string, detail: JsonObject): Promise<void> =>
  recordAudit(tx, { orgId, actorName: name, action, detail });
