// Tests a regular expression without backtracking, by following all of its paths at once. RE2 does the same, but has
// no lookahead, which schemas use and every compiled glob holds.
import { type AST, parseRegExpLiteral } from "@eslint-community/regexpp";

/** Counted repeats are written out, and nested ones multiply. */
const MAX_STATES = 200_000;

/** Code points under the `u` flag, and code units without it. */
type Characters = ArrayLike<string>;

interface State {
  next: State[];
  /** Set if the state takes a character. */
  takes?: (character: string) => boolean;
  /** Set if the state can be passed only at some positions. */
  holds?: (text: Characters, at: number) => boolean;
  /** The last step that reached it. */
  step: number;
}

class UnsupportedPatternError extends Error {}

export interface Matcher {
  test(text: string): boolean;
  /** Ajv tells patterns apart by this. */
  toString(): string;
}

/**
 * Answers as `native.test` does, in time linear in the text, times that of any lookaround. A pattern with a
 * backreference or too many states is left to `native`. It is compiled at its first use.
 */
export function toLinearRegExp(native: RegExp): Matcher {
  let test: ((text: string) => boolean) | undefined;
  return {
    test(text) {
      test ??= compileOrKeep(native);
      return test(text);
    },
    toString: () => native.toString(),
  };
}

function compileOrKeep(native: RegExp): (text: string) => boolean {
  try {
    const start = compile(native);
    return (text) => reachesEnd(start, native.unicode ? [...text] : text, 0, { direction: 1, anchored: false });
  } catch (error) {
    if (error instanceof UnsupportedPatternError) return (text) => native.test(text);
    throw error;
  }
}

function compile(native: RegExp): State {
  if (/[^isu]/.test(native.flags)) throw new UnsupportedPatternError();
  let states = 0;
  const characterTests = new Map<string, (character: string) => boolean>();

  function add(next: State[], { takes, holds }: Partial<State> = {}): State {
    if (++states > MAX_STATES) throw new UnsupportedPatternError();
    return { next, takes, holds, step: 0 };
  }

  /** The native engine judges single characters, so classes, escapes and letter case mean just what they do there. */
  function toCharacterTest(source: string): (character: string) => boolean {
    let test = characterTests.get(source);
    if (!test) {
      const one = new RegExp(`^${source}$`, native.flags);
      test = (character) => one.test(character);
      characterTests.set(source, test);
    }
    return test;
  }

  function buildChoice(alternatives: AST.Alternative[], end: State, direction: 1 | -1): State {
    const buildSequence = ({ elements }: AST.Alternative): State =>
      (direction === 1 ? elements.toReversed() : elements).reduce((next, node) => build(node, next, direction), end);
    return add(alternatives.map(buildSequence));
  }

  function buildRepeat({ element, min, max }: AST.Quantifier, end: State, direction: 1 | -1): State {
    let start = add([end]);
    if (max === Infinity) start.next.push(build(element, start, direction));
    else for (let count = min; count < max; count++) start = add([end, build(element, start, direction)]);
    for (let count = 0; count < min; count++) start = build(element, start, direction);
    return start;
  }

  function toCondition(node: AST.Assertion): State["holds"] {
    if (node.kind === "word") {
      const isWord = toCharacterTest("\\w");
      return (text, at) => (isWord(text[at - 1] ?? "") !== isWord(text[at] ?? "")) !== node.negate;
    }
    if (!("alternatives" in node)) return (text, at) => at === (node.kind === "start" ? 0 : text.length);
    const direction = node.kind === "lookahead" ? 1 : -1;
    const start = buildChoice(node.alternatives, add([]), direction);
    return (text, at) => reachesEnd(start, text, at, { direction, anchored: true }) !== node.negate;
  }

  function build(node: AST.Element, next: State, direction: 1 | -1): State {
    if (node.type === "Backreference" || (node.type === "Group" && node.modifiers)) throw new UnsupportedPatternError();
    if (node.type === "Group" || node.type === "CapturingGroup") return buildChoice(node.alternatives, next, direction);
    if (node.type === "Quantifier") return buildRepeat(node, next, direction);
    if (node.type === "Assertion") return add([next], { holds: toCondition(node) });
    return add([next], { takes: toCharacterTest(node.raw === "\\" ? "\\\\" : node.raw) });
  }

  return buildChoice(parseRegExpLiteral(native).pattern.alternatives, add([]), 1);
}

let steps = 0;

/** Whether a path leads from `start` to the state with no next one. Unless `anchored`, it may begin after `from`. */
function reachesEnd(
  start: State,
  text: Characters,
  from: number,
  { direction, anchored }: { direction: 1 | -1; anchored: boolean },
): boolean {
  let pending = [start];
  for (let at = from; pending.length > 0; at += direction) {
    const step = ++steps;
    const character = text[direction === 1 ? at : at - 1];
    const advanced = anchored || character === undefined ? [] : [start];
    for (let state = pending.pop(); state; state = pending.pop()) {
      if (state.step === step) continue;
      state.step = step;
      if (state.next.length === 0) return true;
      const passes = state.takes
        ? character !== undefined && state.takes(character)
        : state.holds?.(text, at) !== false;
      if (passes) for (const next of state.next) (state.takes ? advanced : pending).push(next);
    }
    pending = advanced;
  }
  return false;
}
