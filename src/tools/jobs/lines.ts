import { toLinearRegExp } from "../../domain/linear-regexp.js";
import type { Job } from "./job.js";

/** Whether a regular expression matches each line, found without backtracking. */
export const linesJob: Job<{ source: string; flags: string; lines: string[] }, boolean[]> = {
  name: "lines",
  run({ source, flags, lines }) {
    const matcher = toLinearRegExp(new RegExp(source, flags));
    return lines.map((line) => matcher.test(line));
  },
};
