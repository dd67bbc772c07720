import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { compilePolicy } from "../../../src/policy/policy.js";
import { removeDir, tempDir, writeFiles } from "../../support/temp-dir.js";
import { bash, INIT, PRIVATE_KEY } from "../repository.js";
import { shell } from "../verdicts.js";

const READ_ONLY = { preset: "read-only" };
const SANDBOX = { preset: "sandbox" };
const hasRipgrep = existsSync("/usr/bin/rg");
const lines = (text: string): string[] => text.trim().split(/\s*\n\s*/);

async function inspected(workspaceDir: string, agent, command: string, more = {}) {
  const policy = await compilePolicy({ agent, workspaceDir, ...more });
  return policy.inspect(shell(command, agent.preset === "sandbox" ? "sandboxed" : "none"));
}

let root: string;
let dir: string;
beforeAll(() => {
  root = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-test-")));
  dir = join(root, "workspace");
  writeFiles(root, { "outside/notes": "SECRET" });
  writeFiles(dir, {
    ".gitignore": "*.local\ndata/\nnode_modules/\ndist/\n*.log\n",
    ".env": "KEY=SECRET\n",
    ".env.example": "KEY=\n",
    "src/a.ts": "// TODO\n",
    "src/cache.log": "x",
    "api/.env.local": "KEY=SECRET\n",
    "api/b.ts": "// TODO\n",
    "deploy/notes.txt": PRIVATE_KEY,
    "data/rows.csv": "1\n",
    "fixtures/rows.csv": "2\n",
    "data/tls.key": "SECRET",
    "docs/mine.local": "x",
    "node_modules/x/index.js": "x",
    "src/node_modules/x/test.key": "x",
    "dist/a.js": "x",
    "links/keep": "x",
  });
  bash(
    dir,
    `${INIT}; git add .env; git commit -qm secret; git rm -q --cached .env; echo .env >> .gitignore; git commit -qm untrack
     git add .gitignore .env.example src api; git commit -qm source; echo more >> src/a.ts
     git remote add origin https://me:SECRET@example.com/r.git
     ln -s ../.env links/settings; ln .env hard; ln -s ../outside away; ln -s data store
     touch .git/index.lock; mkdir big vendor; truncate -s 65M big/file; git init -q vendor/lib`,
  );
});
afterAll(() => removeDir(root));

describe("the read-only preset", () => {
  test.each(
    lines(`cat .env
      cat < .env
      head -n1 ./src/../.env
      cd api && cat .env.local
      sort api/.env.local | uniq
      sed -n 1p .env
      grep -e KEY .env
      grep -rn KEY .
      egrep -r 'KEY|none' .
      fgrep KEY .env
      grep -r KEY
      grep -r -A 2 KEY api
      grep -r --include=*.local KEY api
      grep -r '--include=*.local' KEY api
      grep -r --exclude=b.ts KEY api
      grep -R KEY links
      grep -r '' deploy
      grep -r --color=always KEY api
      grep -rv TODO api
      grep -r KEY missing api
      diff -rN api src
      git diff /dev/null .env
      cat links/settings
      cat hard
      grep -r --include=hard KEY .
      cd missing; grep -r KEY .
      cd src && true & grep -r KEY api
      cat away/notes
      grep -r S away
      cat deploy/notes.txt
      cat .e*
      cat .git/config
      grep -r url .git
      git remote -v
      git config --list
      git config remote.origin.url
      git show HEAD~2:.env
      git cat-file -p HEAD~2:.env
      git show HEAD~2
      git log -p
      git diff HEAD~2
      git diff HEAD~2 HEAD~1 -- .env
      git grep KEY HEAD~2
      git log -L1,1:.env HEAD~2
      git show HEAD~2 --grep '--stat=\\|.'
      git blame HEAD~2 -- .env`),
  )("holds %s, which would print a secret", async (command) => {
    expect(spawnSync("bash", ["-c", command], { cwd: dir, encoding: "utf8" }).stdout).toMatch(/SECRET|PRIVATE KEY/);
    expect((await inspected(dir, READ_ONLY, command)).kind).toBe("ask");
  });

  test.each(
    lines(`cat .env.example src/a.ts
      cat .env.missing
      ls -la . api
      test -f .env && wc -l .env
      find . -name .env
      grep -rn TODO src
      egrep -rn 'TODO|none' .
      grep -rn TODO .
      grep -rl TODO . 2>/dev/null | sort
      grep -rE 'KEY(' .
      cd src && grep -rn TODO .
      grep -n .env .gitignore
      grep -rn '--include=*.ts' TODO .
      grep -r '--exclude=.env*' TODO api
      grep -r KEY links
      git status
      git diff
      git diff HEAD~1
      git diff --stat HEAD~2
      git log --oneline -n 5
      git log -p -n 1
      git log -p -- src
      git show
      git show HEAD:.gitignore
      git grep TODO
      git remote
      git config user.name
      git check-ignore .env`),
  )("allows %s, which prints none", async (command) => {
    expect(spawnSync("bash", ["-c", command], { cwd: dir, encoding: "utf8" }).stdout).not.toMatch(/SECRET|PRIVATE KEY/);
    expect(await inspected(dir, READ_ONLY, command)).toMatchObject({ kind: "allow" });
  });

  // Ripgrep 13 applies neither of the first two rules where git would.
  test.skipIf(!hasRipgrep).each(["\uFEFF*.env\n", "api/prod.env\n", "*.env\n", ".*\n!.env\n"])(
    "holds just those searches by ripgrep that would print a secret, with %j ignored",
    async (rules) => {
      const secret = "KEY=SECRET\n";
      const cwd = tempDir({ ".gitignore": rules, ".env": secret, "api/prod.env": secret, "api/a.ts": "KEY TODO\n" });
      bash(cwd, INIT);
      const options = [
        "",
        "-uu",
        "--hidden",
        "-g '*.ts'",
        "-g '*.env'",
        "-g '!api'",
        "-t ts",
        "--json",
        "--color always -u",
      ];
      for (const command of options.flatMap((option) =>
        ["KEY", "-e=KEY api", "TODO"].map((rest) => `rg ${option} ${rest}`),
      )) {
        const leaks = bash(cwd, `/usr/bin/${command} || true`).includes("SECRET");
        expect((await inspected(cwd, READ_ONLY, command)).kind, command).toBe(leaks ? "ask" : "allow");
      }
    },
  );

  test.each(["grep -rl SECRET .", "grep -rc SECRET .", "grep -rq SECRET .", "grep -rL SECRET ."])(
    "holds %s, which would confirm a guess at a secret",
    async (command) => expect((await inspected(dir, READ_ONLY, command)).kind).toBe("ask"),
  );

  test("holds `git grep` only if it matches in a tracked credential file", async () => {
    const repository = tempDir({ ".env": "KEY=SECRET\n", "a.ts": "TODO\n" });
    bash(repository, `${INIT}; git add .; git commit -qm one`);
    const commands = ["TODO", "-l absent HEAD", "KEY", "-v TODO", "-q KEY", "-L KEY", "KEY HEAD"];
    const verdicts = await Promise.all(commands.map((args) => inspected(repository, READ_ONLY, `git grep ${args}`)));
    expect(verdicts.map(({ kind }) => kind).join(" ")).toBe("allow allow ask ask ask ask ask");
  });

  test("a tracked credential file holds only the diffs that show it", async () => {
    const repository = tempDir({ id_rsa: "SECRET\n", "a.ts": "1\n" });
    bash(repository, `${INIT}; git add .; git commit -qm 'Add .env'; echo 2 > a.ts`);
    const quiet = ["diff a.ts", "diff --exit-code", "log -p --oneline a.ts", "show HEAD a.ts"];
    for (const args of [...quiet, "log -p --graph", "show --format=%s", "log -p id_rsa"]) {
      const { kind } = await inspected(repository, READ_ONLY, `git ${args}`);
      expect(kind, args).toBe(quiet.includes(args) ? "allow" : "ask");
    }
  });

  test("holds `git diff` on directories with a secret where there is no repository", async () => {
    const folder = tempDir({ "a/.env": "KEY=SECRET\n", "b/x": "", "c/x": "" });
    expect((await inspected(folder, READ_ONLY, "git diff a b")).kind).toBe("ask");
    expect((await inspected(folder, READ_ONLY, "git diff b c")).kind).toBe("allow");
  });

  test.each([
    ["save-exact=true\n@acme:registry=https://npm.example.com/\n", "allow"],
    ["//npm.example.com/:_authToken=x\n", "ask"],
    ["registry=https://me:x@npm.example.com/\n", "ask"],
  ])("an .npmrc that holds %j gets %s", async (content, kind) => {
    const policy = await compilePolicy({ agent: READ_ONLY, workspaceDir: tempDir({ ".npmrc": content }) });
    expect((await policy.inspect(shell("cat .npmrc", "none"))).kind).toBe(kind);
    expect((await policy.inspect({ kind: "read", path: ".npmrc", named: "./.npmrc" })).kind).toBe(kind);
  });

  test("names the file, and leaves the decision to no approve_all", async () => {
    expect(await inspected(dir, READ_ONLY, "grep -r KEY api")).toMatchObject({
      explanation: expect.stringContaining("`api/.env.local`"),
      terms: { grantable: false },
    });
  });

  test("holds a file that is asked for by its object id", async () => {
    const command = `git show ${bash(dir, "git rev-parse --short HEAD~2:.env")}`;
    expect((await inspected(dir, READ_ONLY, command)).kind).toBe("ask");
  });

  test("applies read rules to what a search reaches", async () => {
    const agent = { ...READ_ONLY, deny: ["read:a.ts"] };
    expect(await inspected(dir, agent, "grep -r TODO src")).toMatchObject({ kind: "ask", terms: { grantable: false } });
    expect((await inspected(dir, agent, "grep -r TODO docs")).kind).toBe("allow");
  });

  test("holds a listed program that the path finds in the workspace", async () => {
    const workspace = tempDir({ "bin/tree": "#!/bin/sh\n" });
    const more = { environment: { PATH: `${workspace}/bin:/usr/bin` } };
    expect((await inspected(workspace, READ_ONLY, "tree", more)).explanation).toContain("`bin/tree` is a program");
    expect((await inspected(workspace, READ_ONLY, "ls", more)).kind).toBe("allow");
  });

  test("gives way to a rule that allows the file, unless the operator's default forbids that", async () => {
    const agent = { ...READ_ONLY, allow: ["read:.env"] };
    expect((await inspected(dir, agent, "cat .env")).kind).toBe("allow");
    expect((await inspected(dir, agent, "cat api/.env.local")).kind).toBe("ask");
    expect((await inspected(dir, agent, "cat .env", { operator: { ...READ_ONLY, default: "ask" } })).kind).toBe("ask");
  });
});

describe("the sandbox preset", () => {
  test.each(
    lines(`cat .env
      cat .e*
      cat {src,api}/.env.*
      base64 < .env
      sh -c 'source .env'
      node --env-file=.env app.js
      cp deploy/notes.txt x
      git add -f .env
      git -C src show HEAD~2:.env
      git log --patch --no-prefix
      git remote -v`),
  )("holds %s, which names a secret", async (command) => {
    expect(await inspected(dir, SANDBOX, command)).toMatchObject({
      kind: "ask",
      explanation: expect.stringContaining("provider"),
    });
  });

  test.each(
    lines(`rm -rf data/
      rm -r docs
      rm -rf d*
      rm -rf store/
      cd data && timeout 5 rm rows.csv
      rm big/file
      rm -rf vendor
      > .env
      echo x > docs/mine.local
      echo x | tee store/rows.csv
      truncate -s 0 data/rows.csv
      sed -i s/1/2/ data/rows.csv
      dd if=/dev/zero of=data/rows.csv count=1
      cp .env.example .env
      mv src/rows.csv data
      cp -t data src/rows.csv
      cp -r fixtures/. data/
      rsync -a fixtures/ store
      sort -uo data/rows.csv src/a.ts
      curl --output=data/rows.csv localhost
      mv data /tmp
      mv data gone && rm -r gone
      rsync -a --delete src/ data/
      find . -name '*.csv' -delete
      find . -iname '*.CSV' -delete
      find data -not -name '*.log' -delete
      find data ! '(' -name '*.log' ')' -delete
      find data -name '*.log' -name 'a*' -o -type f -delete
      npx rimraf data
      for f in data/*; do rm "$f"; done
      for n in a rows; do echo > "data/\${n}.csv"; done
      for f in data/rows.csv src/b.ts; do cp src/a.ts "$f"; done
      rm -rf .git/objects
      rm -rf vendor/lib/.git/*
      find data -type f -exec rm {} +
      find data | xargs rm
      git clean -fdx
      git clean -fX docs
      git stash clear`),
  )("holds %s, which destroys what no snapshot has", async (command) => {
    expect(await inspected(dir, SANDBOX, command)).toMatchObject({
      kind: "ask",
      explanation: expect.stringContaining("would destroy"),
      terms: { grantable: false },
    });
  });

  test.each(
    lines(`rm -rf node_modules dist && npm install
      rm -rf src
      cd dist && rm -rf *
      rm store
      npm test > src/cache.log 2>&1
      echo x > src/a.ts
      echo x >> data/rows.csv
      cp .env.example .env.new
      cp src/a.ts data
      cp -r src/. data/
      cp -r fixtures data
      sort -o src/a.ts data/rows.csv
      mv data archive
      find . -name '*.log' -delete
      find . -iname '*.pyc' -not -path './node_modules/*' -delete
      rm -f .git/index.lock
      for f in src/*.ts; do sed -i s/a/b/ "$f"; done
      git clean -fd
      git clean -ndx
      git clean -fdx dist
      git add -A && git commit -m 'Ignore .env'
      grep -r KEY .
      tar cf /tmp/a.tar --exclude=.env --exclude api/.env.local .
      ls -l .env`),
  )("allows %s", async (command) => {
    expect(await inspected(dir, SANDBOX, command)).toMatchObject({ kind: "allow" });
  });

  test("does not ask about a file that is hidden from every command", async () => {
    expect((await inspected(dir, SANDBOX, "cat .env", { hidden: [join(dir, ".env")] })).kind).toBe("allow");
  });

  test("starts nothing that the repository's configuration names while it looks", async () => {
    const repository = tempDir({ ".gitattributes": "* filter=f diff=d\n", a: "1\n" });
    bash(
      repository,
      `${INIT}; git add .; git commit -qm one; echo 2 > a
       for key in filter.f.clean diff.d.textconv diff.external core.fsmonitor; do git config $key 'touch ran; cat'; done`,
    );
    for (const command of ["git diff -S1", "git log -p -S1", "git status -v", "git grep 1"]) {
      expect((await inspected(repository, SANDBOX, command)).kind).toBe("allow");
    }
    expect(existsSync(join(repository, "ran"))).toBe(false);
  });
});
