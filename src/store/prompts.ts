import { insertRow, rows } from "./database/rows.js";
import type { PromptRecord } from "./records.js";
import type { Reader, Transaction } from "./store.js";

export const findPrompt = (reader: Reader, sessionId: string) => rows(reader, "prompts", { sessionId }).value("detail");

export const savePrompt = (tx: Transaction, sessionId: string, detail: PromptRecord) =>
  insertRow(tx, "prompts", { sessionId, detail }, { key: ["sessionId"], update: { detail } });
