import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { LIMITS } from "../../src/domain/limits.js";
import { formatBytes } from "../../src/domain/text.js";

const INTRODUCTION = `<!-- Generated from src/domain/limits.ts by \`npm run generate\`. -->

# Limits

Every bound, and what happens past it. Where a row names a setting in brackets, the value is its default.
`;

const TABLE = readFileSync(packagePath("src/domain/limits.ts"), "utf8");

const formatCount = (count: number, unit: string): string =>
  `${count.toLocaleString("en")} ${unit}${count === 1 ? "" : "s"}`;

function formatDuration(ms: number): string {
  for (const [unit, size] of Object.entries({ day: 86_400_000, hour: 3_600_000, minute: 60_000 })) {
    if (ms % size === 0) return formatCount(ms / size, unit);
  }
  return ms < 1000 ? `${ms} ms` : `${ms / 1000} s`;
}

/** By the last word of a limit's name. Any other limit is a count. */
const UNITS: Record<string, (value: number) => string> = {
  Bytes: formatBytes,
  Mb: (value) => `${value.toLocaleString("en")} MB`,
  Chars: (value) => formatCount(value, "character"),
  Tokens: (value) => formatCount(value, "token"),
  Percent: (value) => `${value}%`,
  Ms: formatDuration,
  Seconds: (value) => formatDuration(value * 1000),
  Days: (value) => formatCount(value, "day"),
};

function formatValue(name: string, value: number): string {
  const unit = Object.keys(UNITS).find((suffix) => name.endsWith(suffix));
  return unit ? UNITS[unit](value) : value.toLocaleString("en");
}

/** The doc comment above a key of the table. Groups reuse names, so the search starts at the group. */
function findComment(group: string, name?: string): string {
  const groupAt = TABLE.indexOf(`\n  ${group}: {`);
  const at = name ? TABLE.indexOf(`\n    ${name}: `, groupAt) : groupAt;
  const comment = /\/\*\* (.+) \*\/$/.exec(TABLE.slice(TABLE.lastIndexOf("\n", at - 1), at))?.[1];
  if (!comment) throw new Error(`Write a one-line doc comment above ${name ?? group} in LIMITS.`);
  return comment;
}

test("docs/reference/limits.md is current", async () => {
  const sections = Object.entries(LIMITS).map(([group, limits]) => {
    const rows = Object.entries(limits).map(
      ([name, value]) => `| ${findComment(group, name)} | ${formatValue(name, value)} |\n`,
    );
    return `## ${findComment(group)}\n\n| limit | value |\n|---|---|\n${rows.join("")}`;
  });
  await expect([INTRODUCTION, ...sections].join("\n")).toMatchFileSnapshot("../../docs/reference/limits.md");
});

/** As `LIMITS.group.name`, or by destructuring a group. */
function findLimitsRead(source: string): string[] {
  const destructured = [...source.matchAll(/\{([^{}]*)\} =\s+(LIMITS\.\w+);/g)].flatMap(([, names, group]) =>
    names.split(",").map((name) => `${group}.${name.split(":")[0].trim()}`),
  );
  return [...(source.match(/\bLIMITS\.\w+\.\w+/g) ?? []), ...destructured];
}

test("every limit is read somewhere in the source", () => {
  const read = new Set(
    readdirSync(packagePath("src"), { recursive: true, encoding: "utf8" })
      .filter((path) => /\.tsx?$/.test(path))
      .flatMap((path) => findLimitsRead(readFileSync(packagePath(`src/${path}`), "utf8"))),
  );
  const declared = Object.entries(LIMITS).flatMap(([group, limits]) =>
    Object.keys(limits).map((name) => `LIMITS.${group}.${name}`),
  );
  expect(declared.filter((limit) => !read.has(limit))).toEqual([]);
});
