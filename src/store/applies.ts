import type { ApplyRecord } from "../domain/records.js";
import { insertRow, rows } from "./database/rows.js";
import type { Reader, Transaction } from "./store.js";

type ApplyKey = Pick<ApplyRecord, "sessionId" | "position">;

/** Oldest first. Only the last can be partial. */
export const listApplies = (reader: Reader, sessionId: string) =>
  rows(reader, "applies", { sessionId }).list("position");

export const insertApply = (tx: Transaction, apply: ApplyRecord) => insertRow(tx, "applies", apply);

export const setApplyState = (tx: Transaction, { sessionId, position }: ApplyKey, state: ApplyRecord["state"]) =>
  rows(tx, "applies", { sessionId, position }).update({ state });

export const removeApply = (tx: Transaction, { sessionId, position }: ApplyKey) =>
  rows(tx, "applies", { sessionId, position }).delete();

export const removeApplies = (tx: Transaction, sessionId: string) => rows(tx, "applies", { sessionId }).delete();
