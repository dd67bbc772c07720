// The drill's corner of a deployment's Postgres and bucket. It never reads or writes anything else there.
import { randomBytes } from "node:crypto";
import type { Environment } from "../../domain/environment.js";
import { argsToRun } from "../../domain/records.js";
import { s3Blobs } from "../../store/blobs/s3.js";
import { createScratchSchema } from "../../store/scratch-schema.js";
import { parseTag } from "./scenario.js";

export type SharedStore = Awaited<ReturnType<typeof createSharedStore>>;

export async function createSharedStore(databaseUrl: string, shell: Environment) {
  // Of its schema, and of its folder in the bucket.
  const name = `holdfast_drill_${randomBytes(8).toString("hex")}`;
  const blobUrl = shell.HOLDFAST_BLOB_URL?.replace(/\/$/, "");
  const bucket = blobUrl ? s3Blobs(blobUrl, shell) : undefined;
  await bucket?.list(name);
  const schema = await createScratchSchema(databaseUrl, name, shell);

  return {
    name,
    environment: {
      HOLDFAST_DATABASE_URL: schema.url,
      HOLDFAST_SECRET_KEY: randomBytes(32).toString("base64url"),
      ...(blobUrl && { HOLDFAST_BLOB_URL: `${blobUrl}/${name}` }),
    },
    /** The commands that were last started on one of these hosts. */
    async tagsStartedOn(hostIds: string[]) {
      const calls = await schema.listCallsStartedOn(hostIds);
      return new Set(calls.map((call) => parseTag(argsToRun(call).command)));
    },
    async close({ keep }: { keep: boolean }) {
      await schema.close({ keep });
      if (!keep) await bucket?.remove(name);
    },
  };
}
