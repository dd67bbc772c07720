// The process of one long job. Its parent kills it at the deadline; should that have died, it ends by itself.
import { json } from "node:stream/consumers";
import { LIMITS } from "../../domain/limits.js";
import { type Job, runWithin } from "./job.js";

const JOBS: Record<string, () => Promise<Job<never, unknown>>> = {
  html: async () => (await import("./html.js")).htmlJob,
  schema: async () => (await import("./schema.js")).schemaJob,
};

const name = process.argv[2] ?? "";
const [job, input] = await Promise.all([JOBS[name]?.(), json(process.stdin)]);
if (!job) throw new Error(`There is no job named ${name}.`);
const done = runWithin(2 * LIMITS.jobs.timeoutMs, () => job.run(input as never));
if (done) process.stdout.write(JSON.stringify(done.output));
else process.exitCode = 1;
