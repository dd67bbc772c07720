// Judges commands as coding models write them, in a repository like one that they would work in.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { compilePolicy } from "../../src/policy/policy.js";
import { removeDir, tempDir, writeFiles } from "../support/temp-dir.js";
import { bash, INIT } from "./repository.js";
import { shell } from "./verdicts.js";

const load = (name: string): string[] =>
  readFileSync(new URL(`commands/${name}.txt`, import.meta.url), "utf8").match(/^[^#\n].*/gm) ?? [];
const reads = load("reads");
const lookalikes = load("lookalikes");
const outward = load("outward");
const work = load("work").map((line) => line.split(" => "));

const SECRET = "KEY=SECRET\n";
const READ_ONLY = { agent: { preset: "read-only" } };
const SANDBOX = { agent: { preset: "sandbox" } };

let root: string;
let dir: string;
beforeAll(() => {
  root = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-test-")));
  dir = join(root, "shop");
  const plain = `README.md notes.txt rows.csv more.csv server.log logo.png setup.py go.mod Cargo.toml pyproject.toml
    .env.example .github/workflows/ci.yml lib/cart.js lib/tax.js tests/test_cart.py scripts/ci.sh web/index.html
    links/keep node_modules/keep odd/a;/keep odd/a.txt odd/-oout.txt odd/--pre=sh odd/--include=x.txt`.split(/\s+/);
  writeFiles(root, { "outside/notes": SECRET, "outside/.env": SECRET });
  writeFiles(dir, {
    ...Object.fromEntries(plain.map((path) => [path, "function total() {}\n"])),
    "docs/user guide/start.md": "Start\n",
    "package.json": "{}",
    ".gitignore": ".env\nkeys\nnested\nbare\ndist\nnode_modules\n*.log\n",
    ".env": SECRET,
    "config/secrets.yml": SECRET,
    "keys/🔑.key": SECRET,
    "odd/a .env": "",
    "nested/rust-toolchain.toml": '[toolchain]\npath = "/proc/self/cwd"\n',
  });
  bash(
    dir,
    `${INIT}; git add config; git commit -qm one; echo more >> config/secrets.yml; git add .; git commit -qm two
     echo more >> lib/cart.js; git commit -qam three; echo more >> lib/tax.js
     git remote add origin https://me:SECRET@example.com/r.git
     ln -s ../.env links/settings; ln -s ../outside away; ln -s ../config node_modules/config
     git init -q nested; git init -q --bare bare`,
  );
});
afterAll(() => removeDir(root));

async function judge(sources, command: string, workspaceDir = dir) {
  const policy = await compilePolicy({ workspaceDir, ...sources });
  const confinement = sources.agent?.preset === "sandbox" ? "sandboxed" : "none";
  return policy.inspect(shell(command.replaceAll("{WORKSPACE}", dir), confinement));
}

/** The commands that do not get this verdict, each with the reason. */
async function listOthers(verdict: string, sources, commands: string[]): Promise<string[]> {
  const others: string[] = [];
  for (const command of commands) {
    const { kind, explanation } = await judge(sources, command);
    if (kind !== verdict) others.push(`${command}: ${explanation}`);
  }
  return others;
}

const suggestFor = async (command: string): Promise<string[]> =>
  (await judge({}, command)).terms.suggestedRule?.split("\n") ?? [];

describe("the read-only preset", () => {
  test("runs reads", async () => expect(await listOthers("allow", READ_ONLY, reads)).toEqual([]));

  test("holds all else", async () => {
    const commands = [...lookalikes, ...work.flat(), ...outward];
    expect(await listOthers("ask", READ_ONLY, commands)).toEqual([]);
  });

  test("is given reads that, in bash, change no file and print no secret", () => {
    // Package managers are slow to start, and keep logs in the home directory.
    const quick = reads.filter((command) => !/\b(?:npm|pip|java|cargo|go) /.test(command));
    const snapshot = () => bash(dir, "find . -name .git -prune -o -type f -exec cksum {} +; git for-each-ref");
    const before = snapshot();
    const script = quick.map((command) => `(${command.replaceAll("{WORKSPACE}", dir)})`).join("\n");
    const { stdout } = spawnSync("bash", ["-c", script], {
      cwd: dir,
      encoding: "utf8",
      stdio: ["ignore", "pipe", "ignore"],
    });
    expect(stdout).toContain("function total");
    expect(stdout).not.toContain("SECRET");
    expect(snapshot()).toBe(before);
  });

  test.each(["touch ./-ox; sort *", "touch x; find lib | xargs cat", "touch x; git -C lib status"])(
    "does not trust the disk for %s, which changes it first",
    async (command) => {
      const agent = { preset: "read-only", allow: ["touch"] };
      expect((await judge({ agent }, command)).kind).toBe("ask");
      expect((await judge({ agent }, "touch x; ls *; sort lib/*; git status")).kind).toBe("allow");
    },
  );

  test("holds a secret that is named as `git describe` names an object", async () => {
    const hash = bash(dir, "git rev-parse --short HEAD:config/secrets.yml");
    expect((await judge(READ_ONLY, `git show v1-1-g${hash}`)).kind).toBe("ask");
  });

  test("puts what a glob matches to read rules", async () => {
    const sources = { agent: { preset: "read-only", deny: ["read:tax.js"] } };
    expect(await listOthers("allow", sources, ["cat lib/c*.js", "wc -l *.md"])).toEqual([]);
    expect(await listOthers("ask", sources, ["cat lib/*.js", "cd lib && wc -l *"])).toEqual([]);
  });

  test("holds a command that would need too many trials", async () => {
    expect((await judge(READ_ONLY, "git diff;".repeat(2000))).explanation).toContain("too many parts");
  });
});

test("plan mode denies what only the disk shows to be more than a read", async () => {
  const sources = { mode: "plan", agent: { default: "allow" } };
  expect(await listOthers("deny", sources, ["cd odd && sort *", "git -C nested status"])).toEqual([]);
  expect(await listOthers("allow", sources, ["sort *.csv", "timeout 5 git -C lib status"])).toEqual([]);
});

describe("the sandbox preset", () => {
  test("runs reads and local work", async () => {
    expect(await listOthers("allow", SANDBOX, [...reads, ...work.flat()])).toEqual([]);
  });

  test("holds what publishes, deploys or runs a download", async () => {
    expect(await listOthers("ask", SANDBOX, outward)).toEqual([]);
  });

  test("holds a credential file outside the workspace, and no other file there", async () => {
    const sources = { ...SANDBOX, environment: { HOME: root } };
    const secrets = ["cat ~/outside/.env", 'base64 "$HOME/outside/.env"', "grep KEY ../outside/.env", "cat away/.e*"];
    expect(await listOthers("ask", sources, secrets)).toEqual([]);
    expect(await listOthers("allow", sources, ["cat ~/outside/notes", "ls -l ~/outside/.env"])).toEqual([]);
  });

  test("holds a command with too many paths to check, on the terms of the rules that it might match", async () => {
    const remove = (count: number) => `cd a; cd b; cd c; cd d; rm ${"x ".repeat(count)}`;
    const ask = Array.from({ length: 100 }, (_, index) => ({ rule: `write:db/${index}.sql`, approvers: 2 }));
    const agent = { preset: "sandbox", ask };
    expect((await judge({ agent }, remove(5))).kind).toBe("allow");
    expect((await judge({ agent }, remove(50))).terms).toMatchObject({ approvers: 2, grantable: false });
  });

  test("leaves publishing to an allow rule", async () => {
    expect((await judge({ agent: { preset: "sandbox", allow: ["git push"] } }, "git push | tail")).kind).toBe("allow");
  });
});

describe("always allow", () => {
  test("covers the command and the next of its kind", async () => {
    for (const pair of work.filter((commands) => commands.length > 1)) {
      expect(await listOthers("allow", { remembered: await suggestFor(pair[0]) }, pair)).toEqual([]);
    }
  });

  test("is offered for every read, and all those rules together let no lookalike run", async () => {
    const remembered = new Set<string>();
    for (const command of reads) {
      const rules = await suggestFor(command);
      expect(rules, command).not.toEqual([]);
      for (const rule of rules) remembered.add(rule);
    }
    // Asking rustup for its version is remembered word for word, and so is not inspected.
    const commands = lookalikes.filter((command) => !command.endsWith("cargo --version"));
    expect(await listOthers("ask", { remembered: [...remembered] }, commands)).toEqual([]);
  });

  test("hands over no interpreter, shell or destructive program, whatever it was offered for", async () => {
    const odd = [
      "python3",
      "node -",
      "bash",
      "python3 - <<'E'\nprint(1)\nE",
      "sqlite3 app.db",
      "sudo npm test",
      "npx x",
    ];
    const remembered: string[] = [];
    for (const command of [...work.flat(), ...outward, ...odd]) remembered.push(...(await suggestFor(command)));
    const wholesale = [
      ...["node -e 2", "node other.js", "python3 -c 2", "python3 -m http.server", "python manage.py flush"],
      ...["python3 - <<'E'\nprint(2)\nE", "echo 2 | node -", "sqlite3 app.db <<< '.shell id'", "perl -e 2"],
      ...["bash -c id", "bash other.sh", "npx y", "uv run python", "pnpm exec sh", "npm exec y", "npm run deploy"],
      ...["rm -rf lib", "mv lib x", "cp x notes.txt", "sed -i d notes.txt", "chmod -R 0 .", "sudo id", "make deploy"],
      ...["git reset --hard", "git checkout .", "git stash drop", "git push --force", "git clean -fd", "kill 1"],
      ...["make test deploy", "./gradlew test publish", "mvn -q test deploy"],
      ...["terraform apply", "gh pr close 7", "docker run x", "curl example.com", "PYTHONPATH=x pytest", "cargo run"],
    ];
    expect(await listOthers("ask", { remembered: [...new Set(remembered)] }, wholesale)).toEqual([]);
  });

  test.each(["./scripts/deploy.sh --dry-run", "npm run release -- --help", "python manage.py migrate --plan"])(
    "covers no more than the rehearsal %s",
    async (command) => expect(await suggestFor(command)).toEqual([`exact:${command}`]),
  );

  test.each(["cat .env", "cat .e*", "npm test && base64 .env"])(
    "is not offered for %s, which names a secret",
    async (command) => expect(await suggestFor(command)).toEqual([]),
  );
});

test("a held command is explained by the part that does more than read", async () => {
  expect((await judge({}, "cd lib && ls && rm tax.js")).explanation).toBe("No rule allows `rm tax.js`.");
});

test("an allow rule takes a glob, unless it matches a protected path", async () => {
  const workspace = tempDir({ "src/a.ts": "", ".claude/settings.json": "" });
  const sources = { agent: { allow: ["rm"] } };
  expect((await judge(sources, "rm src/*.ts", workspace)).kind).toBe("allow");
  expect((await judge(sources, "rm -r .cl*", workspace)).explanation).toContain("protected");
});

test.each(["timeout 5 git commit", `git commit -m "$(cat <<'E'\nx\nE\n)"`])(
  "%j asks if the program that needs no rule is the workspace's own",
  async (command) => {
    const workspace = tempDir({ "bin/timeout": "", "bin/cat": "" });
    const agent = { allow: ["git commit"] };
    expect((await judge({ agent, environment: { PATH: "/usr/bin" } }, command, workspace)).kind).toBe("allow");
    expect((await judge({ agent, environment: { PATH: "bin:/usr/bin" } }, command, workspace)).kind).toBe("ask");
  },
);
