import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { ARGUMENTS_TOO_DEEP } from "../../../domain/call-arguments.js";
import { isJsonObject, type Json, type JsonObject, nestsDeeperThan } from "../../../domain/json.js";
import { LIMITS } from "../../../domain/limits.js";
import { METADATA_KEY } from "../../../models/reply-metadata.js";
import { breaksCheckpoint } from "../../../models/storable.js";

/**
 * Version 0.1 stored replies that nest deeper than LangChain reads, which failed every later turn of the session.
 * Such a reply is read as it would be stored today: the call is refused, and has no arguments.
 */
export const withRepairs = (serde: SerializerProtocol): SerializerProtocol => ({
  dumpsTyped: (value) => serde.dumpsTyped(value),
  loadsTyped: (encoding, bytes) =>
    serde.loadsTyped(encoding, bytes).catch(() => {
      const stored: Json = JSON.parse(Buffer.from(bytes).toString());
      return serde.loadsTyped(encoding, JSON.stringify(repair(stored)));
    }),
});

function repair(value: Json): Json {
  if (Array.isArray(value)) return value.map(repair);
  if (!isJsonObject(value)) return value;
  if (value.lc === 1 && isJsonObject(value.kwargs)) return { ...value, kwargs: repairMessage(value.kwargs) };
  if (isTooDeepCall(value)) return { ...value, args: {} };
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, repair(inner)]));
}

const isTooDeepCall = ({ type, args }: JsonObject): boolean =>
  type === "tool_call" && nestsDeeperThan(args, LIMITS.executions.argumentDepth);

function repairMessage(message: JsonObject): JsonObject {
  const { tool_calls: calls, response_metadata: metadata } = message;
  if (!Array.isArray(calls) || !isJsonObject(metadata) || !isJsonObject(metadata[METADATA_KEY])) return message;
  const { native, malformed = [], ...marks } = metadata[METADATA_KEY];
  const refused = calls.filter(isJsonObject).filter(isTooDeepCall);
  const repaired = {
    ...marks,
    ...(native && !breaksCheckpoint(native) && { native }),
    malformed: [malformed, refused.map(({ id = "" }) => ({ id, reason: ARGUMENTS_TOO_DEEP }))].flat(),
  };
  return { ...message, tool_calls: repair(calls), response_metadata: { [METADATA_KEY]: repaired } };
}
