import { createHash, randomBytes } from "node:crypto";
import { canonicalJson } from "./json.js";

type IdPrefix = "agt" | "ain" | "ses" | "aex" | "apr" | "tok" | "rul" | "msg" | "obx" | "hst" | "dec" | "aud" | "sch";
export type NewId = (prefix: IdPrefix) => string;

/** The one org of local mode. */
export const LOCAL_ORG_ID = "org_local";

// Random from the first character, so that a short prefix is already unique.
export const randomId: NewId = (prefix) => `${prefix}_${randomBytes(10).toString("hex")}`;

export function computeDigest(value: unknown): string {
  return createHash("sha256").update(canonicalJson(value)).digest("hex");
}
