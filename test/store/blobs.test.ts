import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { readBlob } from "../../src/store/blobs/blobs.js";
import { openStore } from "../../src/store/open.js";
import { startPostgres, type TestPostgres } from "../fleet/postgres.js";
import { startS3, type TestS3 } from "../fleet/s3.js";
import { afterThisTest } from "../support/cleanup.js";
import { tempDir } from "../support/temp-dir.js";

let postgres: TestPostgres;
let s3: TestS3;
beforeAll(async () => {
  process.env.AWS_EC2_METADATA_DISABLED = "true";
  [postgres, s3] = await Promise.all([startPostgres(), startS3()]);
});
afterAll(() => Promise.all([postgres?.close(), s3?.close()]));

async function open(databaseUrl, environment = {} as Record<string, string>) {
  const store = await openStore({ home: tempDir(), databaseUrl, blobUrl: environment.HOLDFAST_BLOB_URL, environment });
  afterThisTest(() => store.close());
  return store;
}

describe.each(["a directory", "Postgres", "S3"])("in %s", (place) => {
  async function openBlobs() {
    const databaseUrl = place === "Postgres" ? await postgres.createDatabase() : `sqlite:${tempDir()}/store.db`;
    return (await open(databaseUrl, place === "S3" ? s3.environment() : {})).blobs;
  }

  test("a blob is read whole or from any offset, across parts and past its end", async () => {
    const blobs = await openBlobs();
    const bytes = randomBytes(9 * 1024 * 1024 + 5);
    await blobs.put("ses_a/big", [bytes.subarray(0, 7), bytes.subarray(7)]);
    expect((await buffer(readBlob(blobs, "ses_a/big"))).equals(bytes)).toBe(true);
    for (const offset of [0, 1024 * 1024 - 3, 8 * 1024 * 1024 - 1, bytes.length - 2, bytes.length, bytes.length + 9]) {
      const expected = { bytes: bytes.subarray(offset, offset + 10), size: bytes.length };
      expect(await blobs.read("ses_a/big", offset, 10)).toEqual(expected);
    }
    await blobs.put("ses_a/big", []);
    expect(await blobs.read("ses_a/big", 0, 10)).toEqual({ bytes: Buffer.alloc(0), size: 0 });
    expect(await blobs.read("ses_a/none", 0, 10)).toBeUndefined();
  });

  test("a write that fails halfway leaves the blob as it was", async () => {
    const blobs = await openBlobs();
    await blobs.put("ses_a/one", ["före"]);
    function* failing() {
      yield Buffer.alloc(9 * 1024 * 1024);
      throw new Error("No more.");
    }
    await expect(blobs.put("ses_a/one", failing())).rejects.toThrow("No more.");
    expect(String((await blobs.read("ses_a/one", 0, 100))?.bytes)).toBe("före");
  });

  test("a folder is listed and removed without its neighbours", async () => {
    const blobs = await openBlobs();
    for (const key of ["ses_a/x/2", "ses_a/1", "ses_ab/1"]) await blobs.put(key, [key]);
    expect(await blobs.list("ses_a")).toEqual(["ses_a/1", "ses_a/x/2"]);
    await blobs.remove("ses_a");
    expect([await blobs.list("ses_a"), await blobs.list("ses_ab")]).toEqual([[], ["ses_ab/1"]]);
  });
});

test("a process that does not share the fleet's key or blobs is refused at its start", async () => {
  const url = await postgres.createDatabase();
  const fleet = { ...s3.environment(), HOLDFAST_SECRET_KEY: "shared" };
  await open(url, fleet);
  await open(url, fleet);
  await expect(open(url, { ...fleet, HOLDFAST_SECRET_KEY: "" })).rejects.toThrow(/the same HOLDFAST_SECRET_KEY/);
  await expect(open(url, { ...fleet, ...s3.environment() })).rejects.toThrow(/the same HOLDFAST_BLOB_URL/);
  await expect(open(url, { ...fleet, HOLDFAST_BLOB_URL: "" })).rejects.toThrow(/the same HOLDFAST_BLOB_URL/);
  await expect(open(url, { ...fleet, AWS_SECRET_ACCESS_KEY: "wrong" })).rejects.toThrow(/SignatureDoesNotMatch/);
  await expect(open(url, { ...fleet, AWS_ACCESS_KEY_ID: "" })).rejects.toThrow(/needs AWS_ACCESS_KEY_ID/);
});

test("without keys in the environment, a bucket is opened with the AWS profile", async () => {
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, ...keyless } = s3.environment();
  const credentials = `[holdfast]\naws_access_key_id = ${AWS_ACCESS_KEY_ID}\naws_secret_access_key = ${AWS_SECRET_ACCESS_KEY}\n`;
  const directory = tempDir({ credentials, config: "" });
  vi.stubEnv("AWS_SHARED_CREDENTIALS_FILE", `${directory}/credentials`);
  vi.stubEnv("AWS_CONFIG_FILE", `${directory}/config`);
  vi.stubEnv("AWS_PROFILE", "holdfast");
  afterThisTest(() => void vi.unstubAllEnvs());

  const { blobs } = await open(`sqlite:${tempDir()}/store.db`, keyless);
  await blobs.put("ses_a/one", ["kept"]);
  expect(String((await blobs.read("ses_a/one", 0, 100))?.bytes)).toBe("kept");
});

test("a bucket that does not exist is an error, and not a missing blob", async () => {
  const { blobs } = await open(`sqlite:${tempDir()}/store.db`, {
    ...s3.environment(),
    HOLDFAST_BLOB_URL: "s3://other",
  });
  await expect(blobs.read("ses_a/one", 0, 1)).rejects.toThrow(/NoSuchBucket/);
});
