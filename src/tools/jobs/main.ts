// The process of one long job.
import { json } from "node:stream/consumers";
import type { Job } from "./job.js";

const JOBS: Record<string, () => Promise<Job<never, unknown>>> = {
  html: async () => (await import("./html.js")).htmlJob,
  lines: async () => (await import("./lines.js")).linesJob,
  schema: async () => (await import("./schema.js")).schemaJob,
};

const name = process.argv[2] ?? "";
const [job, input] = await Promise.all([JOBS[name]?.(), json(process.stdin)]);
if (!job) throw new Error(`There is no job named ${name}.`);
process.stdout.write(JSON.stringify(job.run(input as never)));
