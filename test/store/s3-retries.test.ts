import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, test, vi } from "vitest";
import { s3Blobs } from "../../src/store/blobs/s3.js";
import { afterThisTest } from "../support/cleanup.js";

vi.mock("../../src/domain/limits.js", async (original) => {
  const { LIMITS } = await original<typeof import("../../src/domain/limits.js")>();
  return { LIMITS: { ...LIMITS, store: { ...LIMITS.store, bucketRequestMs: 1000 } } };
});

/** A bucket that always answers with `body`, but sends only its first byte the first time. */
async function openFlakyBucket(body: string, afterFirstByte: (response: ServerResponse) => void) {
  let requests = 0;
  const server = createServer((_request, response) => {
    response.writeHead(200, { "content-length": body.length });
    if (++requests > 1) response.end(body);
    else response.write(body[0], () => afterFirstByte(response));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  afterThisTest(() => server.close().closeAllConnections());
  return s3Blobs("s3://bucket", {
    AWS_ENDPOINT_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    AWS_ACCESS_KEY_ID: "id",
    AWS_SECRET_ACCESS_KEY: "secret",
  });
}

test("a read whose answer breaks off is tried again", async () => {
  const blobs = await openFlakyBucket("whole", (response) => response.socket?.end());
  expect(String((await blobs.read("ses_a/one", 0, 100))?.bytes)).toBe("whole");
});

test("a listing whose answer stalls is tried again", async () => {
  const listing = "<ListBucketResult><Contents><Key>ses_a/one</Key></Contents></ListBucketResult>";
  const blobs = await openFlakyBucket(listing, () => {});
  expect(await blobs.list("ses_a")).toEqual(["ses_a/one"]);
});
