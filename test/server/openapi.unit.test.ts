import { expect, test } from "vitest";
import { eventBodySchema } from "../../src/api/events.js";
import { ERROR_STATUS } from "../../src/domain/errors.js";
import { buildOpenApiDocument } from "../../src/server/openapi.js";

const text = `${JSON.stringify(buildOpenApiDocument(), null, 2)}\n`;
const document = JSON.parse(text);

test("docs/openapi.json is current (`vitest -u` writes it anew)", async () => {
  await expect(text).toMatchFileSnapshot("../../docs/openapi.json");
});

test("it names every error code and event type", () => {
  const { ErrorCode, EventBody } = document.components.schemas;
  expect(ErrorCode.enum).toEqual(Object.keys(ERROR_STATUS));
  expect(EventBody.oneOf.map(({ properties }) => properties.type.enum[0])).toEqual(
    eventBodySchema.options.map(({ shape }) => shape.type.value),
  );
});

test("every reference in it resolves", () => {
  const referenced = new Set([...text.matchAll(/"#\/components\/schemas\/(\w+)"/g)].map(([, name]) => name));
  expect([...referenced].toSorted()).toEqual(Object.keys(document.components.schemas).toSorted());
});
