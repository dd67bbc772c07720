import { z } from "zod";
import { failureSchema, time } from "./common.js";

export const workerSchema = z.object({
  id: z.string(),
  host_id: z.string(),
  hostname: z.string(),
  state: z.enum(["live", "draining", "silent"]).describe("`silent`: it has died, frozen or lost the store."),
  error: failureSchema.nullable().describe("Why it cannot work at present, such as a full disk."),
  harnesses: z.array(z.string()),
  started_at: time,
  last_seen_at: time,
  manifest: z
    .looseObject({
      version: z.string(),
      build: z.string(),
      packages: z.array(z.object({ name: z.string(), version: z.string() })),
      externals: z.array(z.object({ name: z.string(), version: z.string().nullable() })),
    })
    .describe("What `holdfast manifest` prints there."),
});
export type Worker = z.infer<typeof workerSchema>;

export const healthSchema = z.object({
  status: z.literal("ok"),
  warnings: z.array(failureSchema).optional().describe("The hosts that cannot work, while others can."),
});
export type Health = z.infer<typeof healthSchema>;
