import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Identity, Role } from "../api/access.js";
import type { Client } from "../client/index.js";

export interface Account {
  client: Client;
  me: Identity;
  token: string;
  signOut(): void;
}

export const AccountContext = createContext<Account | undefined>(undefined);

export function useAccount(): Account {
  const account = useContext(AccountContext);
  if (!account) throw new Error("Nobody is signed in.");
  return account;
}

// These only choose which controls to show. The control plane decides what is allowed.
const RANK: Record<Role, number> = { viewer: 0, submitter: 1, approver: 2, admin: 3 };

export const hasRole = (me: Identity, role: Role): boolean => RANK[me.role] >= RANK[role];

export const isMe = (me: Identity, name: string): boolean => me.name.toLowerCase() === name.toLowerCase();

/** A submitter acts on their own work; anyone else's takes `role`. */
export const mayActOn = (me: Identity, work: { submitted_by: string }[], role: Role): boolean =>
  hasRole(me, role) || (hasRole(me, "submitter") && work.every(({ submitted_by }) => isMe(me, submitted_by)));
