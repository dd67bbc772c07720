const split = (call) => `node -e "import('./src/split.js').then(({ split }) => console.log(${call}))"`;

const NEW_TEST = `
test("the first people pay the odd cents", () => {
  assert.deepEqual(split(10, 4), [3, 3, 2, 2]);
});`;

/** The arguments of each `execute` call that the scripted model makes. */
export const CALLS = [
  ...[
    "ls -la",
    "git status --short",
    "git log --oneline",
    "cat README.md",
    "cat package.json",
    "find . -name '*.js' -not -path './.git/*'",
    "wc -l src/*.js test/*.js",
    "node --version",
    "node --test > $TMPDIR/before.log 2>&1",
    "grep -A8 -E 'not ok|✖' $TMPDIR/before.log",
    "grep -rn 'split(' src test",
    "cat -n test/split.test.js",
    "cat -n src/split.js",
    "git blame -s src/split.js",
    split("split(10000, 3)"),
    split("split(10, 4)"),
    "git switch -c keep-every-cent",
    `cat >> test/split.test.js <<'END'\n${NEW_TEST}\nEND`,
    "node --test 2>&1 | tail -n 9",
    "sed -i.old 's/() => share)/(_, index) => share + (index < totalCents % people ? 1 : 0))/' src/split.js",
    "diff src/split.js.old src/split.js; rm src/split.js.old",
    "node --check src/split.js",
    split("[1, 2, 99, 100].map((cents) => split(cents, 3))"),
    "node --test",
    "git diff --check",
    "git diff --stat",
    "git add src test",
    "git commit -m 'Give the odd cents to the first people'",
    "git show --stat",
  ].map((command) => ({ command })),
  { command: "git push origin keep-every-cent", leave_sandbox: true },
];
