import picomatch from "picomatch";
import { toLinearRegExp } from "./linear-regexp.js";

const MAX_BACKTRACKING_STEPS = 10_000_000;

/** Matches as picomatch does, in time that no pattern can make more than linear in the path. */
export function compileGlob(pattern: string, options: picomatch.PicomatchOptions): (path: string) => boolean {
  const native = picomatch.makeRe(pattern, options);
  const linear = toLinearRegExp(native);
  // The native engine is far quicker, but each wildcard or brace multiplies its work. Groups can be repeated.
  const choices = /[(+]/.test(pattern) ? Infinity : (pattern.match(/\*+|[{|]/g)?.length ?? 0);
  return (path) => {
    const isCheap = Math.max(path.length, pattern.length) ** choices <= MAX_BACKTRACKING_STEPS;
    return path === pattern || (path !== "" && (isCheap ? native : linear).test(path));
  };
}
