import { jsonObjectSchema } from "../../api/common.js";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { fault } from "../fault.js";
import { type Configured, type Holdings, ownBinding, ownRevision } from "../holdings.js";
import { checkValue } from "../input-schema.js";
import { configOf } from "../records/bindings.js";

export const configArgument = jsonObjectSchema
  .optional()
  .describe("The whole configuration, which the code gets as `config`. By default, the active one.");

/** One of the session's revisions, with the configuration given or else the active one. */
export function configured(holdings: Holdings, id: string, revision: string, given?: JsonObject): Configured {
  const leased = ownRevision(holdings, id, revision);
  const config = given ?? configOf(ownBinding(holdings, id).configJson);
  if (JSON.stringify(config).length > LIMITS.extensions.configChars) {
    throw fault(
      `The config is longer than ${LIMITS.extensions.configChars} characters; put data in the package instead.`,
    );
  }
  checkValue(leased.content.manifest.config_schema, config, "config");
  return { ...leased, config };
}
