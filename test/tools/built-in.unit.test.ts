import { expect, test } from "vitest";
import { findToolTraits, TOOLS_CHANGING_NO_FILE } from "../../src/tools/built-in.js";
import { graphOf, loadedBy, readSources } from "../architecture/import-graph.js";

test("nothing is assumed of a tool that is not built in", () => {
  expect(findToolTraits("mcp__files__ls")).toBeUndefined();
  expect(findToolTraits("ls")).toMatchObject({ readOnly: true });
  expect(TOOLS_CHANGING_NO_FILE).toContain("web_fetch");
  expect(TOOLS_CHANGING_NO_FILE).not.toContain("execute");
});

test.each(["./tools/built-in.ts", "./tools/mcp/connect.ts"])(
  "loading %s loads no package that only a call needs",
  (file) => {
    const loaded = [...loadedBy(graphOf(readSources()), file).keys()];
    expect(loaded).toContain("./domain/limits.ts");
    expect(loaded.filter((name) => /^(@modelcontextprotocol\/|ajv|file-type|html-to-text|undici)/.test(name))).toEqual(
      [],
    );
  },
);
