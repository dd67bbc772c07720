import { expect, test } from "vitest";
import { withoutCredentials } from "../../src/domain/repository.js";

test.each([
  ["https://token@example.com/a.git", "https://example.com/a.git"],
  ["HTTP://me:p@ss@example.com/a@b", "HTTP://example.com/a@b"],
  ["https://example.com/@team/a?token=secret", "https://example.com/@team/a"],
  ["ssh://me:secret@example.com:22/~/a", "ssh://me@example.com:22/~/a"],
  ["ssh://me@example.com:22/~/a", "ssh://me@example.com:22/~/a"],
  ["git@example.com:a.git", "git@example.com:a.git"],
  ["/srv//a@b", "/srv//a@b"],
])("%s is shown, and keys its rules, as %s", (repo, shown) => {
  expect(withoutCredentials(repo)).toBe(shown);
});
