import { expect, test } from "vitest";
import { lexMarkdown } from "../../src/web/components/markdown.js";

test("a long answer with marks in every paragraph is Markdown", () => {
  expect(lexMarkdown("Some **bold** and _slanted_ words.\n\n".repeat(400))?.[0].type).toBe("paragraph");
});

test.each([
  ["thousands of unmatched marks in one paragraph", "**a*_".repeat(3000)],
  ["more than 20,000 characters", "a".repeat(20_001)],
])("a text of %s is shown plain", (_, text) => expect(lexMarkdown(text)).toBeUndefined());
