import { sql } from "kysely";
import type { Database } from "../database/database.js";
import { type Blobs, splitIntoParts } from "./blobs.js";

const CHUNK_BYTES = 1024 * 1024;
const SIZE = sql<number | null>`max(start + length(bytes))`;

/** Blobs as rows, so that a fleet needs nothing but Postgres until its snapshots grow large. */
export function tableBlobs({ reads, transact }: Database): Blobs {
  const chunks = () => reads.selectFrom("blobChunks");
  // "0" is the character after "/", and a range can use the index.
  const isUnder = (folder: string) => sql<boolean>`blob_key >= ${`${folder}/`} and blob_key < ${`${folder}0`}`;

  return {
    put: (blobKey, content) =>
      transact(
        async (db) => {
          await db.deleteFrom("blobChunks").where("blobKey", "=", blobKey).execute();
          let start = 0;
          for await (const bytes of splitIntoParts(content, CHUNK_BYTES)) {
            await db.insertInto("blobChunks").values({ blobKey, start, bytes }).execute();
            start += CHUNK_BYTES;
          }
        },
        { scope: blobKey },
      ),

    async read(key, offset, maxBytes) {
      const ofBlob = chunks().where("blobKey", "=", key);
      const { size } = await ofBlob.select(SIZE.as("size")).executeTakeFirstOrThrow();
      if (size === null) return undefined;
      const skipped = offset % CHUNK_BYTES;
      const rows = await ofBlob
        .select("bytes")
        .where("start", ">=", offset - skipped)
        .where("start", "<", offset + maxBytes)
        .orderBy("start")
        .execute();
      return { bytes: Buffer.concat(rows.map(({ bytes }) => bytes)).subarray(skipped, skipped + maxBytes), size };
    },

    async list(folder) {
      const rows = await chunks().select("blobKey").where(isUnder(folder)).where("start", "=", 0).execute();
      return rows.map(({ blobKey }) => blobKey).sort();
    },

    async remove(folder) {
      await transact((db) => db.deleteFrom("blobChunks").where(isUnder(folder)).execute(), { scope: folder });
    },
  };
}
