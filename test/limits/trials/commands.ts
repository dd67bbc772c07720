// Commands as policy and the read-only preset read them.
import { expect } from "vitest";
import { compilePolicy } from "../../../src/policy/policy.js";
import { executeArguments } from "../../../src/tools/shell/execute.js";
import { findInputs } from "../../../src/tools/shell/inputs/find.js";
import { bash, INIT, PRIVATE_KEY } from "../../policy/repository.js";
import { shell } from "../../policy/verdicts.js";
import { tempDir } from "../../support/temp-dir.js";
import { filler, keyed, refused, type Trials, throwIf, times } from "../trial.js";

async function judge(agent: object, command: string, workspaceDir = tempDir()) {
  const confinement = agent.preset === "sandbox" ? "sandboxed" : "none";
  return (await compilePolicy({ workspaceDir, agent })).inspect(shell(command, confinement));
}

async function requireAllowed(...args: Parameters<typeof judge>): Promise<void> {
  const { kind, explanation } = await judge(...args);
  throwIf(kind !== "allow" && `${kind}: ${explanation}`);
}

const byRule = (cause: string, make: (size: number) => string, sizes = {}) =>
  refused(new RegExp(`^ask: .*${cause}`), (size) => requireAllowed({ allow: ["echo"] }, make(size)), sizes);

const byPreset = (cause: string, make: (size: number) => string, sizes = {}) =>
  refused(
    new RegExp(`^ask: .*${cause}`),
    (size) => {
      const workspaceDir = tempDir({ a: "text\n" });
      bash(workspaceDir, `${INIT}; git add a; git commit -qm First`);
      return requireAllowed({ preset: "read-only" }, make(size), workspaceDir);
    },
    sizes,
  );

const offered = (make: (size: number) => string[]) =>
  refused("no offer", async (size) => {
    const { terms } = await judge({}, make(size).join("; "));
    throwIf(!terms.suggestedRule && "no offer");
  });

/** A key that lies this far into a file is found, so that the command asks. */
const keyFoundBy = (command: string, far: number) =>
  refused(
    "judged by name",
    async (size) => {
      const workspaceDir = tempDir({
        a: Buffer.concat([Buffer.alloc(size - PRIVATE_KEY.length, "\n"), Buffer.from(PRIVATE_KEY)]),
      });
      throwIf((await judge({ preset: "read-only" }, command, workspaceDir)).kind === "allow" && "judged by name");
    },
    { margin: 200, far },
  );

/** What an approval of `sh ./0` covers, among these scripts. */
async function followScripts(scripts: Record<string, string>) {
  const inputs = await findInputs("sh ./0", { workspaceDir: tempDir(scripts), environment: { PATH: "/bin" } });
  throwIf(inputs.gap);
  return inputs;
}

export const COMMANDS: Trials = {
  "shell.commandBytes": refused("write long content to a file", (size) =>
    expect(executeArguments.parse({ command: filler(size) }).command).toHaveLength(size),
  ),
  "policy.commandChars": byRule("longer than", (size) => "echo ".padEnd(size, "a")),
  // A word is two nodes.
  "policy.commandNodes": byRule("too large to read", (size) => `echo${" a".repeat(size / 2)}`, { margin: 20 }),
  "policy.commandDepth": byRule("nested more than", (size) => `${"nice ".repeat(size)}echo`),
  "policy.scannedChars": byRule(
    "too large to read",
    (size) => `echo '${"$(".repeat(size / 500_000)}`.padEnd(499_999, "a").concat("'"),
    { margin: 500_000, far: 500 },
  ),
  "policy.pathChars": refused("not checked", async (size) => {
    const { kind } = await judge({ default: "allow", deny: ["read:vault/**"] }, `cat ${"vault/".padEnd(size, "a")}`);
    throwIf(kind !== "deny" && "not checked");
  }),
  // Under 18 rules, a name of 35 characters counts as 2000.
  "policy.comparedChars": refused(
    /^ask: .*too many paths/,
    (size) => {
      const deny = times(18, (index) => `write:vault/${index}`);
      return requireAllowed({ allow: ["touch"], deny }, `touch${` ${filler(35)}`.repeat(size / 2000)}`);
    },
    { margin: 2000, far: 2 },
  ),
  // Each `cd` to an absolute path adds one directory to the first.
  "policy.directories": refused(
    "changes directory too often",
    (size) => {
      const workspaceDir = tempDir(Object.fromEntries(times(size, (index) => [`${index}/a`, ""])));
      const command = `${times(size - 1, (index) => `cd ${workspaceDir}/${index};`).join("")} ls`;
      return requireAllowed({ preset: "read-only" }, command, workspaceDir);
    },
    { margin: 1, far: 4 },
  ),
  "policy.suggestedRules": offered((size) => times(size, (index) => `tool${index} build`)),
  "policy.suggestedCommands": offered((size) => times(size, () => "make build")),
  "presets.trials": byPreset("too many parts", (size) => "grep -r text .;".repeat(size)),
  "presets.filterChars": byPreset("", (size) => `sed -n '/${filler(size - 3)}/p' a`),
  "presets.braceWords": refused(
    /^ask: .*braces expand/,
    (size) => requireAllowed({ preset: "sandbox" }, `cat {${times(50, String)}}-{${times(size / 50, String)}}`),
    { margin: 50 },
  ),
  "presets.gitObjects": byPreset("git objects", (size) => `git show${" HEAD:a".repeat(size)}`),
  "presets.namedFileBytes": keyFoundBy("cat a", 3),
  "presets.searchedFileBytes": keyFoundBy("grep -r PRIV .", 10),

  "approvals.followedDepth": refused("scripts nest more than", (size) =>
    followScripts(Object.fromEntries(times(size, (index) => [index, index + 1 < size ? `sh ./${index + 1}` : "true"]))),
  ),
  "approvals.followedPrograms": refused(
    "programs and scripts",
    (size) => followScripts({ ...keyed(size, ""), 0: times(size, (index) => `./k${index}`).join("\n") }),
    { margin: 10, far: 2 },
  ),
  "approvals.scriptBytes": refused(
    "not followed",
    async (size) => {
      const { files } = await followScripts({ 0: `#${filler(size)}\nsh ./last`, last: "" });
      throwIf(!JSON.stringify(files).includes("last") && "not followed");
    },
    { margin: 20 },
  ),
  "presets.diffFiles": refused(
    "judged by name",
    async (size) => {
      const workspaceDir = tempDir({ ...keyed(size - 1, ""), z: PRIVATE_KEY });
      bash(workspaceDir, `${INIT}; git add .`);
      const { kind } = await judge({ preset: "read-only" }, "git diff --cached", workspaceDir);
      throwIf(kind === "allow" && "judged by name");
    },
    { far: 2 },
  ),
  // Each `*` goes through the directory's 1000 entries again.
  "presets.files": refused(
    /^ask: .*reaches over/,
    (size) =>
      requireAllowed(
        { preset: "read-only" },
        `cat ${times(size / 1000, (index) => `*.${index}`).join(" ")}`,
        tempDir(keyed(1000, "")),
      ),
    { margin: 1000 },
  ),
};
