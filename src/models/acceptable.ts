// What every provider takes.
import { isJsonObject, type JsonObject } from "../domain/json.js";

export const isImageType = (mediaType: string): boolean => /^image\/(png|jpeg|gif|webp)$/.test(mediaType);

/** A tool's schema without the keywords that are refused at its top. The pipeline still validates against the whole. */
export function toPlainObjectSchema(whole: JsonObject): JsonObject {
  const { anyOf, oneOf, allOf, not: _not, enum: _enum, $schema: _dialect, ...schema } = whole;
  const branches = [anyOf, oneOf, allOf, schema].flat().filter(isJsonObject);
  const properties = branches.flatMap(({ properties }) => (isJsonObject(properties) ? Object.entries(properties) : []));
  return { ...schema, type: "object", properties: Object.fromEntries(properties) };
}
