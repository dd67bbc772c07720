// Bare and tuned: runs each job that comes as a line of JSON, and names it when it is done.
import { createInterface } from "node:readline";
import { runAgent } from "./agent.mjs";

for await (const line of createInterface({ input: process.stdin })) {
  const job = JSON.parse(line);
  await runAgent(job);
  console.log(`done ${job.thread}`);
}
