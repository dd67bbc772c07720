import { createHash } from "node:crypto";
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { measureTree } from "../../src/os/file-tree.js";
import { directoryBlobs } from "../../src/store/blobs/blobs.js";
import { openLedger } from "../../src/workspace/ledger.js";
import { openObjectStore } from "../../src/workspace/object-store.js";
import { fetchSnapshots, shareSnapshot } from "../../src/workspace/sharing.js";
import { sampleWorkspace } from "./sample.js";

const noise = (seed: string, bytes: number) => createHash("shake256", { outputLength: bytes }).update(seed).digest();
const LOG = noise("log", 600_000).toString("hex").replace(/.{99}/g, "$&\n");
const digest = (content) => createHash("sha1").update(content).digest("hex");

const CHANGES = {
  "gains a line": (text, n) => `${text}line ${n}\n`,
  "changes in the middle": (text, n) => `${text.slice(0, n * 1e5)}edited${text.slice(n * 1e5 + 6)}`,
  "loses its first line": (text) => text.slice(100),
};

test.each(Object.entries(CHANGES))(
  "a large file that %s again and again costs little more than once",
  async (_, change) => {
    const others = Object.fromEntries(Array.from({ length: 120 }, (_, n) => [`src/${n}`, `${n}`]));
    const place = sampleWorkspace({ ...others, "app.log": LOG });
    const ledger = openLedger(place);
    const objects = openObjectStore(place.home, place.workspaceDir);
    const blobsDir = join(place.base, "blobs");
    const sharing = { blobs: directoryBlobs(blobsDir), objects, sessionId: place.sessionId };
    const versions = new Map<string, string>();
    const sizes: number[][] = [];
    for (let n = 0, text = LOG; n <= 5; text = change(text, ++n)) {
      place.write({ "app.log": text });
      const snapshot = await ledger.snapshot();
      await shareSnapshot(sharing, snapshot, [...versions.keys()].at(-1));
      versions.set(snapshot, digest(text));
      sizes.push([(await measureTree(objects.dir)).bytes, (await measureTree(blobsDir)).bytes]);
    }
    for (const at of [0, 1]) expect(Math.max(...sizes.map((size) => size[at])) / sizes[0][at]).toBeLessThan(1.3);

    const elsewhere = openObjectStore(join(place.base, "other-home"), place.workspaceDir);
    await fetchSnapshots({ ...sharing, objects: elsewhere });
    for (const store of [objects, elsewhere])
      for (const [snapshot, wanted] of versions)
        expect(digest(await store.git(["cat-file", "blob", `${snapshot}:app.log`]))).toBe(wanted);
  },
);

test("snapshots that race while a large file changes lose no version", async () => {
  const place = sampleWorkspace({ "app.log": LOG });
  const objects = openObjectStore(place.home, place.workspaceDir);
  const versions = new Map<string, string>();
  for (let n = 0; n < 5; n++) {
    // Every other version shares nothing with the one before it.
    if (n % 2) place.write({ "app.log": noise(`${n}`, 1_200_000) });
    else appendFileSync(place.at("app.log"), `line ${n}\n`);
    for (const snapshot of await Promise.all([1, 2, 3].map(() => openLedger(place).snapshot())))
      versions.set(snapshot, digest(readFileSync(place.at("app.log"))));
  }
  expect(versions.size).toBe(5);
  for (const [snapshot, wanted] of versions)
    expect(digest(await objects.git(["cat-file", "blob", `${snapshot}:app.log`]))).toBe(wanted);
  expect((await objects.git(["fsck", "--no-dangling"])).toString()).toBe("");
});
