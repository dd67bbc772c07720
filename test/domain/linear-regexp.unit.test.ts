import fc from "fast-check";
import picomatch from "picomatch";
import { expect, test } from "vitest";
import { compileGlob } from "../../src/domain/glob.js";
import { toLinearRegExp } from "../../src/domain/linear-regexp.js";

const joined = (pieces: string[], maxLength: number) =>
  fc.array(fc.constantFrom(...pieces), { maxLength }).map((chosen) => chosen.join(""));

const { pattern } = fc.letrec<{ pattern: string; term: string }>((tie) => {
  const group = (...openings: string[]) =>
    fc.tuple(fc.constantFrom(...openings), tie("pattern")).map(([opening, inner]) => `${opening}${inner})`);
  const repeated = (atom: fc.Arbitrary<string>) =>
    fc.tuple(atom, fc.constantFrom("", "", "*", "+", "?", "*?", "{2}", "{0,2}", "{1,}")).map((parts) => parts.join(""));
  const sequence = fc.array(tie("term"), { maxLength: 3 }).map((terms) => terms.join(""));
  return {
    pattern: fc.array(sequence, { minLength: 1, maxLength: 2 }).map((choices) => choices.join("|")),
    term: fc.oneof(
      { maxDepth: 2 },
      repeated(fc.constantFrom("a", "b", "A", ".", "\\w", "\\s", "[^a]", "[a-b]", "😀", "\\p{Lu}", "\\x61", "\\/")),
      fc.constantFrom("^", "$", "\\b"),
      repeated(group("(", "(?:")),
      group("(?=", "(?!", "(?<=", "(?<!"),
    ),
  };
});

test("a pattern answers as the native engine does", () => {
  const texts = fc.array(joined(["a", "b", "A", " ", "\n", "/", "é"], 6), { minLength: 8 });
  fc.assert(
    fc.property(pattern, fc.constantFrom("", "u", "iu", "s"), texts, (source, flags, samples) => {
      const native = new RegExp(source, flags);
      expect(samples.map(toLinearRegExp(native).test)).toEqual(samples.map((text) => native.test(text)));
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test.each([
  [/^.$/u, "😀", true],
  [/^.$/, "😀", false],
  [/(?<=😀)a\B/u, "😀ab", true],
  [/^b$/m, "a\nb", true],
  [/^(?:(?:a{1,999}){1,999}){1,999}$/, "aa", true],
  [/^(a|a)*$/, `${"a".repeat(10_000)}!`, false],
])("case %#: %s", (native, text, matches) => {
  expect(toLinearRegExp(native).test(text)).toBe(matches);
});

test("a glob answers as picomatch does", () => {
  const globs = joined(["a", "b", ".", "/", "*", "**", "?", "[ab]", "{a,*b}", "(a)", "+", "\\*"], 9).filter(Boolean);
  const paths = fc.array(joined(["a", "b", ".", "/", "*"], 6), { minLength: 8 });
  fc.assert(
    fc.property(globs, fc.boolean(), paths, (glob, dot, samples) => {
      const options = { dot, noextglob: true };
      expect(samples.map(compileGlob(glob, options))).toEqual(samples.map((path) => picomatch(glob, options)(path)));
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test.each([`${"*a".repeat(30)}*b`, `${"{a,a}".repeat(100)}b`, "(a+)+b", `${"[a]+".repeat(30)}b`])(
  "glob %#, which would backtrack for ever, gives its answer",
  (glob) => {
    const matches = compileGlob(glob, { noextglob: true });
    expect([matches("a".repeat(101)), matches(`${"a".repeat(100)}b`)]).toEqual([false, true]);
  },
);
