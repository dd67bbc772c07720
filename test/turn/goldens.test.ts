import { expect, test } from "vitest";
import { drive, sh } from "./driver.js";

const FIRST = { text: "I will look first.", calls: [sh("cat note.txt")] };

test.each([
  { name: "approve", rest: ["Done."], decisions: ["approve"] },
  { name: "skip", rest: ["Done."], decisions: ["skip"] },
  { name: "reject", rest: ["Done."], decisions: [{ action: "reject", comment: "It is private." }] },
  {
    name: "sequential",
    rest: [{ calls: [sh("wc -c < note.txt | tr -d ' '")] }, "Done."],
    decisions: ["approve", "approve"],
  },
])("the $name scenario has the shared first turn, and its own golden transcript", async ({ name, rest, decisions }) => {
  const d = await drive({ files: { "note.txt": "hello\n" }, script: [FIRST, ...rest] });
  let execution = await d.run("Read the note");
  await expect(await d.transcript(execution.id)).toMatchFileSnapshot("goldens/first-turn.jsonl");
  for (const decision of decisions) execution = await d.answer(execution, decision);
  await expect(await d.transcript(execution.id)).toMatchFileSnapshot(`goldens/${name}.jsonl`);
});
