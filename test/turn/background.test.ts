import { expect, test } from "vitest";
import { ALLOW_ALL, drive, sh } from "./driver.js";

test("the user and the model are told once that a background process ended with its execution", async () => {
  const script = [
    { calls: [sh("sleep 600 >/dev/null 2>&1 &")] },
    "It runs.",
    { calls: [sh("true")] },
    "Two.",
    "Three.",
  ];
  const driver = await drive({ agent: ALLOW_ALL, script });
  const { id, session_id } = await driver.run("start it");
  expect(await driver.transcript(id)).toContain("such as a server, was stopped");
  for (const message of ["call it", "and again"]) await driver.run({ message, session_id });
  const told = driver.model.requests.map(
    ({ messages }) => JSON.stringify(messages).split("Start them again").length - 1,
  );
  expect(told).toEqual([0, 0, 1, 1, 1]);
});
