// What an approval covers and shows.
import { writeFileSync } from "node:fs";
import { formatCard } from "../../../src/cli/approvals/card.js";
import { findInputs } from "../../../src/tools/shell/inputs/find.js";
import { Inputs } from "../../../src/tools/shell/inputs/inputs.js";
import { bash, INIT } from "../../policy/repository.js";
import { tempDir } from "../../support/temp-dir.js";
import { drive, sh } from "../../turn/driver.js";
import { countFiller, cut, filler, keyed, refused, type Trials, throwIf, times } from "../trial.js";

/** The approval of a command that follows these allowed ones in a reply. */
async function holdAfter(commands: string[]) {
  const calls = [sh("touch a"), ...commands.map(sh), sh("touch b")];
  const driver = await drive({ agent: { policy: { allow: ["echo"] } }, script: [{ calls }, "Done."] });
  return (await driver.run("Go")).pending_approvals.at(-1);
}

const countShown = async (commands: string[]) =>
  countFiller((await holdAfter(commands)).exhibits.map(({ text }) => text).join());

async function ask(args: object) {
  const script = [{ calls: [{ name: "ask_user", args: { question: "Which?", ...args } }] }, "Done."];
  const { tool_calls } = await (await drive({ agent: { questions: true }, script })).run("Go");
  throwIf(tool_calls[0].output);
}

export const APPROVALS: Trials = {
  "questions.textChars": refused("question: Too big", (size) => ask({ question: filler(size) })),
  "questions.options": refused("options: Too big", (size) => ask({ options: times(size, String) })),
  "questions.optionChars": refused("options.0: Too big", (size) => ask({ options: [filler(size)] })),
  "approvals.listEntries": cut((size) => countShown(times(size, (index) => `echo Q${index}`)), { far: 4 }),
  "approvals.listEntryChars": cut((size) => countShown([`echo ${filler(size)}`]), { margin: 100 }),
  "approvals.refs": cut(async (size) => {
    const workspaceDir = tempDir({ a: "" });
    bash(
      workspaceDir,
      `${INIT}; git add a; git commit -qm First; for n in $(seq ${size}); do echo "create refs/tags/Q$n HEAD"; done | git update-ref --stdin`,
    );
    const { pushes } = await findInputs("git push origin --tags", {
      workspaceDir,
      environment: { PATH: process.env.PATH },
    });
    return countFiller(pushes.join());
  }),
  "approvals.packageFiles": refused(
    "not covered",
    async (size) => {
      const top = tempDir({ ...keyed(size - 1, "", (index) => `node_modules/a/${index}`), "node_modules/a/z": "" });
      async function digest() {
        const inputs = new Inputs(top);
        await inputs.addPackageAround(`${top}/node_modules/a/0`);
        return inputs.files["node_modules/a"];
      }
      const before = await digest();
      writeFileSync(`${top}/node_modules/a/z`, "changed");
      throwIf((await digest()) === before && "not covered");
    },
    { far: 3 },
  ),
  "cli.changedPaths": async (limit) => {
    const approval = await holdAfter([]);
    const show = (size: number) => formatCard({ ...approval, changed_paths: times(size, () => "Q") }, { columns: 80 });
    await cut((size) => show(size).filter((row) => row.includes("Changed: Q")).length, { far: 50 })(limit);
  },
  "approvals.quotedFiles": cut(async (size) => {
    const write = sh(`mkdir out; for n in $(seq ${size}); do echo "# Q" > out/$n; done`);
    const run = sh(times(size, (index) => `sh out/${index + 1}`).join(";"));
    const driver = await drive({ files: { ".gitignore": "out\n" }, script: [{ calls: [write] }, { calls: [run] }] });
    const { pending_approvals } = await driver.answer(await driver.run("Go"), "approve");
    return countFiller(pending_approvals[0].exhibits.map(({ text }) => text).join());
  }),
};
