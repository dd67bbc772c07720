import { resolve } from "node:path";
import { applyPatch } from "diff";
import fc from "fast-check";
import { expect, test } from "vitest";
import { describeSource } from "../../src/extensions/exhibits.js";
import { checkPackage, checkSchema } from "../../src/extensions/package.js";
import { computeRevision } from "../../src/extensions/revisions.js";

const manifest = { id: "text.stats", tools: [{ name: "count", description: "Counts." }] };
const packageOf = (files) => ({ manifest, files: { "index.js": "", ...files } });
const textOf = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((all) => all.join(""));

test("a revision's name is the same in every release, and whatever the order of its files", () => {
  const revision = computeRevision(packageOf({ "a.js": "1", "b.js": "2" }));
  expect(computeRevision(packageOf({ "b.js": "2", "a.js": "1" }))).toBe(revision);
  expect(revision).toBe("ee23ce2a08cd61dabfea9c31bc607b9914f01501f3daf8bc49384978d8e18a03");
});

test("a path that is accepted names one place inside the package", () => {
  const path = textOf("a", "a/", "..", ".", "/", "\\", "\0", "~", "\n").map((start) => `${start}b.js`);
  let accepted = 0;
  fc.assert(
    fc.property(path, (text) => {
      try {
        checkPackage(packageOf({ [text]: "" }));
      } catch (error) {
        return error.code === "invalid_arguments";
      }
      accepted++;
      return resolve("/package", text) === `/package/${text}` && !/[\0\n\\]/.test(text);
    }),
    { seed: 8, numRuns: 1000 },
  );
  expect(accepted).toBeGreaterThan(20);
});

test.each([
  [{ "INDEX.js": "" }, "clashes"],
  [{ "index.js/inner.js": "" }, "clashes"],
  [{ "a.js": "\ud800" }, "surrogate"],
  [Object.fromEntries(Array.from({ length: 64 }, (_, index) => [`${index}.js`, ""])), "64 files"],
])("files that could not be unpacked as they are shown are refused (%#)", (files, cause) => {
  expect(() => checkPackage(packageOf(files))).toThrow(cause);
});

test.each([
  [{ type: "array" }, '"type": "object"'],
  [{ type: "object", properties: { a: { anyOf: [{ pattern: "^a+$" }] } } }, "schema.a.0 uses pattern"],
  [{ type: "object", additionalProperties: { $ref: "#" } }, "uses $ref"],
  [{ type: "object", properties: { a: { type: "text" } } }, "not a valid JSON Schema"],
  [{ type: "object", properties: { a: { items: [{}] } } }, "must be a JSON Schema"],
])("a schema that could stall the worker or be refused by a provider is not taken (%#)", (schema, cause) => {
  expect(() => checkSchema(schema, "schema")).toThrow(cause);
});

test("the diff that is shown turns the approved source into the new one", () => {
  const text = textOf("a\n", "b\n", "\n", "c", "\r\n", "-a\n", "@@\n");
  fc.assert(
    fc.property(text, text, (before, after) => {
      const approved = { revision: "", content: packageOf({ "index.js": before }) };
      const [, change] = describeSource(packageOf({ "index.js": after }), approved);
      expect(change ? applyPatch(before, `${change.text}\n`, { autoConvertLineEndings: false }) : before).toBe(after);
    }),
    { seed: 8, numRuns: 300 },
  );
});
