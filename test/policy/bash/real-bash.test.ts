import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseScript } from "../../../src/policy/bash/script.js";
import { quoteWords } from "../../../src/policy/bash/word.js";
import { compilePolicy } from "../../../src/policy/policy.js";
import { tempDir } from "../../support/temp-dir.js";
import { shell } from "../verdicts.js";

const seed = Number(process.env.POLICY_SEED ?? 7);
const numRuns = Number(process.env.POLICY_RUNS ?? 150);
const WRAPPERS = ["bash", "sh", "env", "nice", "timeout", "cat", "xargs", "find"];

/** A bash whose PATH holds only the wrappers and two programs, `ok` and `bad`, that report their arguments. */
function realBash() {
  const root = tempDir();
  const [bin, cwd] = [join(root, "bin"), join(root, "work")];
  mkdirSync(bin);
  for (const name of WRAPPERS) {
    symlinkSync(execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim(), join(bin, name));
  }
  for (const name of ["ok", "bad"]) {
    const report = `#!/bin/sh\nr=${name}; for a; do r="$r\u001f$a"; done; printf '%s\\0' "$r" >&3\n`;
    writeFileSync(join(bin, name), report, { mode: 0o755 });
  }
  return (source) => {
    rmSync(cwd, { recursive: true, force: true });
    mkdirSync(cwd);
    // Gives a glob something to find.
    writeFileSync(join(cwd, "bad"), "");
    const { output } = spawnSync(join(bin, "bash"), ["-c", "--", source], {
      cwd,
      env: { PATH: bin, HOME: cwd, V: "bad" },
      stdio: ["ignore", "ignore", "ignore", "pipe"],
      encoding: "utf8",
    });
    const reports = output[3].split("\0").slice(0, -1);
    return { started: reports.map((report) => report.split("\u001f")), files: readdirSync(cwd) };
  };
}

const one = (...values) => fc.constantFrom(...values);
// No slash, `while` or function, so that nothing generated can leave its directory or run on.
const noise = one(
  ...[..."'\"\\`$#;&|()<>{}[]*?!~=,:-\n\t\r "],
  ...["\\\n", "$(", "${", "$'", '$"', "$((", "))", "<(", "<<", "<<<", "&&", "2>&1", ">&-", "\u00a0", "é", "$V", "$_"],
  ...["bad", " bad ", ";bad;", "\nbad\n", "$(bad)", "`bad`", "E", "\nE\n", "\n\tE\n", "<<E\n", "<<-'E'\n", " # "],
);

function scripts(simple) {
  const { script } = fc.letrec((tie) => {
    const inner = tie("script");
    const around = (...forms) => fc.tuple(one(...forms), inner).map(([form, text]) => form.replace("%", () => text));
    return {
      script: fc.oneof(
        { maxDepth: 3 },
        { arbitrary: simple, weight: 3 },
        fc.tuple(inner, one("; ", " && ", " || ", " | ", " |& ", " & ", "\n"), inner).map((parts) => parts.join("")),
        around("(%)", "{ %; }", "if %; then ok run; fi", "! %", "time %", "ok run $(%)", 'ok run "`%`"', "ok run # %"),
        around("ok run <<E\n%\nE", "ok run <<'E'\n%\nE\nok run", "ok run <<-E\n\t%\n\tE\n", 'ok run "%"', "ok run '%'"),
        around("env %", "env -u A %", "nice -n 1 %", "command %", "exec %", "eval %", "echo bad | xargs %", "A=1 %"),
        around(
          "CI=1 %",
          "env CI=1 %",
          "timeout 9 %",
          "timeout -s % 9",
          "PATH=. %",
          "env PAGER=bad %",
          'echo "$? $(%)"',
        ),
        around(`ok run "$(cat <<'E'\n%\nE\n)"`, `ok run "$(cat <<E\n%\nE\n)"`, `ok run "$(cat <<'E'\nE)" %\nE\n)"`),
        around("% b*", "% b?d", "% b{a,ad}", 'for f in b*; do % "$f"; done', "for f in bad; do $f %; done"),
        around("find . -exec % \\;", "echo bad | xargs -I@ %", "echo '%' | sh", "x='a[$(%)]'; test -v \"$x\""),
        fc
          .tuple(one("sh -c", "bash -ec", "eval", "env -S"), inner)
          .map(([how, text]) => `${how} ${quoteWords([text])}`),
      ),
    };
  });
  const edits = fc.array(fc.tuple(fc.nat(), noise), { maxLength: 4 });
  return fc
    .tuple(script, edits)
    .map(([text, inserts]) =>
      inserts.reduce(
        (edited, [at, piece]) =>
          edited
            .split("")
            .toSpliced(at % (edited.length + 1), 0, piece)
            .join(""),
        text,
      ),
    )
    .filter((text) => !/\([\s\\]*\)/.test(text));
}

async function forAllowed(agent, arbitrary, check) {
  const policy = await compilePolicy({ agent });
  const run = realBash();
  let startedPrograms = 0;
  const allowed = arbitrary.filter((source) => policy.evaluate(shell(source)).kind === "allow");
  const property = fc.property(allowed, (source) => {
    const outcome = run(source);
    if (outcome.started.length > 0) startedPrograms++;
    check(outcome);
  });
  fc.assert(property, { seed, numRuns });
  expect(startedPrograms).toBeGreaterThan(numRuns / 10);
}

test("no command that the rules allow makes bash start another program or write a file", async () => {
  const agent = { allow: ["ok run", ...WRAPPERS, "command", "exec", "eval", "echo", "test"] };
  const simple = one("ok run", "ok run a b", "ok run bad", "ok 'run' \"a b\"", "ok run a\\ b", "ok other", "bad");
  await forAllowed(agent, scripts(simple), ({ started, files }) => {
    for (const argv of started) expect(argv.slice(0, 2)).toEqual(["ok", "run"]);
    expect(files).toEqual(["bad"]);
  });
});

test("the spellings that need no rule of their own start no other program either", async () => {
  const simple = one("ok run", "ok run a", "ok run bad", "ok run b*", "bad", "b?d");
  await forAllowed({ allow: ["ok run", "echo"] }, scripts(simple), ({ started, files }) => {
    for (const argv of started) expect(argv.slice(0, 2)).toEqual(["ok", "run"]);
    expect(files).toEqual(["bad"]);
  });
});

test("the text of a here-document in a substitution is what the program receives", async () => {
  const policy = await compilePolicy({ agent: { allow: ["ok run"] } });
  const run = realBash();
  const body = fc.array(fc.oneof(noise, one("E)", "\nE", ')"', "Fix it", "\n")), { maxLength: 8 });
  const allowed = fc
    .tuple(one("'E'", '"E"', "E"), body)
    .map(([delimiter, pieces]) => `ok run "$(cat <<${delimiter}\n${pieces.join("")}\nE\n)"`)
    .filter((source) => policy.evaluate(shell(source)).kind === "allow");
  const property = fc.property(allowed, (source) => {
    expect(run(source).started).toEqual([parseScript(source).commands[0].words.map(({ value }) => value)]);
  });
  fc.assert(property, { seed, numRuns });
});

test("no command that the default allows makes bash start a denied program", async () => {
  const simple = one("ok", "ok bad", "ok $V", "ok other", "bad", "$V", "b?d", "@", "{}", "ok stop", "ok -v stop");
  await forAllowed({ default: "allow", deny: ["bad", "ok stop"] }, scripts(simple), ({ started }) => {
    expect(started.filter(([name, verb]) => name === "bad" || verb === "stop")).toEqual([]);
  });
});

test("words that policy takes as fixed are the words that the program receives", () => {
  const run = realBash();
  const piece = fc.oneof(noise, one("a", "b", "a{b,1}", "..", "1", "''", '""', '"\\', "'a'", '"a"', "\\\\"));
  const plain = fc
    .array(piece, { minLength: 1, maxLength: 8 })
    .map((pieces) => `ok ${pieces.join("")}`)
    .filter((source) => {
      const { commands, obstacles, reads, parseError } = parseScript(source);
      const isFixed = commands.length === 1 && commands[0].words.every(({ dynamic }) => !dynamic);
      return !parseError && obstacles.length + reads.length === 0 && isFixed;
    });
  const property = fc.property(plain, (source) => {
    const words = parseScript(source).commands[0].words.map(({ value }) => value);
    // Bash starts nothing where it finds a syntax error of its own.
    for (const argv of run(source).started) expect(argv).toEqual(words);
  });
  fc.assert(property, { seed, numRuns });
});
