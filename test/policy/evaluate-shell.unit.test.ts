import { describe, expect, test } from "vitest";
import { isCoveredByPrefixes } from "../../src/policy/policy.js";
import { evaluateKind, judged, shell } from "./verdicts.js";

describe("an allow rule", () => {
  const agent = { allow: ["git status", "npm test", "wc", "env", "find", "printf", "test", "bash", "npx"] };

  test.each([
    "git status",
    "git  status",
    "git status -s",
    "'git' \"status\"",
    "git \\\n status",
    "git status # ; touch x",
    "git status && npm test | wc -l",
    "(git status; { npm test; })",
    "if git status; then npm test; fi",
    "npm test 2>&1 >/dev/null",
    "npm test -- 'a; b $(c) *' \"end$\" HEAD~1 @{u}",
    "wc -l < README.md",
    "wc <<'EOF'\n$(touch x)\nEOF",
    "env git status",
    "bash -c 'git status'",
    "npx tsc",
    "CI=1 timeout 60 npm test",
    "git --no-pager -C . status src/*.ts",
    `npm test "$(cat <<'END'\nRun \`x\` (twice)\n\nSay "so"; touch $HOME\nEND\n)"`,
  ])("runs %j", async (command) => expect(await evaluateKind({ agent }, command)).toBe("allow"));

  test.each([
    "git status && touch x",
    "git status $(touch x)",
    "git status > x",
    "git status\ntouch x",
    "git status & touch x",
    "git status `touch x`",
    "git status <(touch x)",
    "git status >& x",
    "git status <> x",
    "(git status) >> x",
    "git status < /dev/tcp/localhost/1",
    "git statusx",
    "git",
    "./git status",
    "GIT status",
    "git -c a=b status",
    "PATH=. git status",
    "PATH=.; git status",
    "env PATH=. git status",
    "for PATH in .; do git status; done",
    "printf -v PATH .; git status",
    "test -v 'a[$(touch x)]'",
    "git status $X",
    "git status *",
    "git status ~",
    "git -C other status",
    "PAGER=less git status",
    'npm test "$(cat <<END\n$(touch x)\nEND\n)"',
    `npm test "$(cat <<'END'\nEND)"; touch x; npm test "$(\nEND\n)"`,
    `npm test "$(cat .env <<'END'\nEND\n)"`,
    "git status {a,b}",
    "git() { npm test; }; git status",
    "wc <<EOF\n$(touch x)\nEOF",
    "env touch x",
    "find . -exec touch x \\;",
    "bash -c 'git status; touch x'",
    "git status | bash",
    "git status 'unclosed",
    "",
  ])("holds %j", async (command) => expect(await evaluateKind({ agent }, command)).toBe("ask"));

  test("covers a wrapped command that it spells out, and no other", async () => {
    const agent = { allow: ["timeout 60 npm test", "sudo -u app"] };
    expect(await evaluateKind({ agent }, "timeout 60 npm test -- a")).toBe("allow");
    expect(await evaluateKind({ agent }, "sudo -u app ls")).toBe("ask");
  });

  test("that sets a variable covers only commands that set it so", async () => {
    const agent = { allow: ["PYTHONPATH=src pytest", "RAILS_ENV=test rake"] };
    for (const command of ["CI=1 PYTHONPATH=src pytest -x", "env RAILS_ENV=test rake"])
      expect(await evaluateKind({ agent }, command), command).toBe("allow");
    for (const command of ["PYTHONPATH=. pytest", "rake", "RAILS_ENV=test RAILS_ENV=development rake"])
      expect(await evaluateKind({ agent }, command), command).toBe("ask");
  });

  test("that is exact takes no further words", async () => {
    const agent = { allow: ["exact:rm -rf build"] };
    expect(await evaluateKind({ agent }, "rm  -rf 'build'")).toBe("allow");
    expect(await evaluateKind({ agent }, "rm -rf build src")).toBe("ask");
  });
});

describe("a deny rule, where all else is allowed,", () => {
  const agent = { default: "allow", deny: ["git push --force", "rm -rf", "curl"] };

  test.each([
    "git push --force",
    "git push origin main --force",
    "git -C repo push --force",
    "/usr/bin/git push --force",
    "Git push --force",
    "g\\it 'push' --for\"ce\"",
    "rm -fr x",
    "rm -r -v -f x",
    "true && (echo $(curl x))",
    "A=1 curl x",
    "env -u B A=1 curl x",
    "env -S 'curl x'",
    "sudo -Eu root -- nice -n 5 timeout -s KILL 5 curl x",
    "ls | xargs -n 1 curl",
    "sh -c 'curl x'",
    "bash -o pipefail -lc \"sh -c 'curl x'\"",
    "eval curl x",
    "eval 'A=1; curl x'",
    "eval -- '-x; curl x'",
    "env a-b=1 curl x",
    "env -S 'git\npush --force'",
    "xargs -ia curl a",
    "c$'\\x75'rl x",
    "trap 'curl x' EXIT",
    "find . -name a -exec curl {} +",
    "command curl x",
    "time curl x",
    "npx -y curl",
    "f() { curl x; }",
    "cat <<EOF\n$(curl x)\nEOF",
    "curl x; 'unclosed",
  ])("refuses %j", async (command) => expect(await evaluateKind({ agent }, command)).toBe("deny"));

  test.each([
    "$X",
    "cur? x",
    "{curl,x}",
    "git push $FLAGS",
    "git $VERB --force",
    "git push --forc",
    ">&-curl x",
    "sh -c 'true &>/dev/null curl x'",
    "strace --output log curl x",
    "echo -rf x | xargs rm",
    "echo curl | xargs -I@ @ x",
    "echo curl | xargs env",
    "echo curl x | sh",
    'sh -c "$X"',
    "source <(echo curl)",
    "git -c alias.p='push --force' p",
    "x='a[$(curl x)]'; echo $((x))",
    `cat() { echo --force; }; git push "$(cat <<'E'\nE\n)"`,
    "echo 'unclosed",
  ])("puts %j to a person, since it could hide there", async (command) => {
    expect(await judged({ agent }, command)).toMatchObject({ kind: "ask", terms: { grantable: false } });
  });

  test.each([
    "git push --force-with-lease",
    "git stash push --force",
    "git commit -m 'git push --force'",
    "git add $FILES",
    "echo curl > $HOME/notes",
    "rm -r x",
    "A=1 npm test",
    "for f in *.ts; do wc -l $f; done",
    "echo $((1 + 2)) $?",
    "command -v curl",
    "sh deploy.sh",
  ])("leaves %j alone", async (command) => expect(await evaluateKind({ agent }, command)).toBe("allow"));
});

test("a command that does not parse, or is too large to read, is never allowed", async () => {
  for (const command of [
    "echo 'a",
    "if true",
    "a |",
    "echo a\0",
    "$(".repeat(99),
    "$(".repeat(100_000),
    "a;".repeat(10_000),
    "cd a;".repeat(200),
    `${"env ".repeat(99)}ls`,
  ]) {
    expect(await evaluateKind({ agent: { default: "allow" } }, command)).toBe("ask");
  }
});

describe("the sandbox preset", () => {
  const agent = { preset: "sandbox", allow: ["npm test"], deny: ["git push"] };

  test("runs anything inside, bar what is denied", async () => {
    expect(await evaluateKind({ agent }, shell("A=$B make *.c > log", "sandboxed"))).toBe("allow");
    expect(await evaluateKind({ agent }, shell("git push", "sandboxed"))).toBe("deny");
  });

  test("grants nothing without a sandbox", async () => expect(await evaluateKind({ agent }, "make")).toBe("ask"));

  test("asks to leave, even for an allowed command", async () => {
    const judgement = await judged({ agent }, shell("npm test", "leaves_sandbox"));
    expect(judgement).toMatchObject({ kind: "ask", terms: { grantable: false } });
  });
});

test("a secret's prefixes cover a command only when they name all that it runs", async () => {
  const prefixes = ["gh pr", "npx", "env"];
  expect(await isCoveredByPrefixes("gh pr list && gh pr view 1", prefixes)).toBe(true);
  for (const command of [
    "gh pr list; cat x",
    "gh pr view $TOKEN",
    "gh pr list > x",
    "env sh x",
    "npx other",
    "DEBUG=api gh pr list",
    "",
  ]) {
    expect(await isCoveredByPrefixes(command, prefixes), command).toBe(false);
  }
});
