import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { startTestStack, writeFiles } from "../test/support/index.js";
import { startInstantModel, taskOf } from "./support/arena.js";
import { median, printSamples, printTarget, roundsOr, timed } from "./support/figures.js";

const FILES = 50_000;
const FILES_PER_FOLDER = 50;
const WARM_UPS = 3;

test("sealing an offer in a large repository", async () => {
  let askedAt = Number.NaN;
  const env = await startInstantModel(() => {
    askedAt = performance.now();
  });
  const stack = await startTestStack({ env });
  const git = (...args: string[]) => promisify(execFile)("git", args, { cwd: stack.workspace });
  for (let index = 0; index < FILES; index++) {
    const folder = Math.floor(index / FILES_PER_FOLDER);
    const path = `packages/${folder % 40}/${folder}/${index}.ts`;
    writeFiles(stack.workspace, { [path]: `export const value = ${index};\n`.repeat(20) });
  }
  await git("init", "--quiet");
  await git("add", "--all");
  const settings = ["user.name=bench", "user.email=bench@localhost", "gc.auto=0", "maintenance.auto=false"];
  await git(...settings.flatMap((setting) => ["-c", setting]), "commit", "--quiet", "--message", "All files");

  const steps = WARM_UPS + roundsOr(20);
  const submittedAt = performance.now();
  const { id } = await stack.submit(taskOf({ steps, command: "echo $N" }));
  const [sealing, status] = [[], []];
  let firstOfferMs: number | undefined;
  for await (const event of stack.client.executions.events(id)) {
    if (event.type !== "approval.offered") continue;
    // From the model's request, so the reply, the checkpoint and the event's delivery count as sealing too.
    sealing.push(performance.now() - askedAt);
    firstOfferMs ??= performance.now() - submittedAt;
    status.push(await timed(() => git("status", "--porcelain")));
    await stack.decide(event.approval);
  }
  expect(sealing).toHaveLength(steps);

  const ms = { sealing: sealing.slice(WARM_UPS), "git status": status.slice(WARM_UPS) };
  printSamples("An unchanged repository of 50,000 files", "ms", { ...ms, "first offer ever": [firstOfferMs] });
  printTarget("times git status", median(ms.sealing) / median(ms["git status"]), { atMost: 2 });
});
