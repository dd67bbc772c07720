import { expect, test } from "vitest";
import { insertRow, rows } from "../../src/store/database/rows.js";
import { openControl } from "./open.js";

async function openWithMarks() {
  const { store } = await openControl();
  await store.write(async (tx) => {
    await insertRow(tx, "deletedSessions", { id: "b", deletedAt: "1", blobsRemovedAt: null });
    await insertRow(tx, "deletedSessions", { id: "a", deletedAt: "1", blobsRemovedAt: "2" });
    await insertRow(tx, "deletedSessions", { id: "c", deletedAt: "0", blobsRemovedAt: "2" });
  });
  return store;
}

test("an undefined value in a filter matches no row, so a missing id deletes nothing", async () => {
  const store = await openWithMarks();
  expect(await store.write((tx) => rows(tx, "deletedSessions", { id: undefined }).tryDelete())).toBe(false);
  expect(await rows(store, "deletedSessions", { blobsRemovedAt: undefined }).list()).toEqual([]);
  expect(await rows(store, "deletedSessions", { blobsRemovedAt: null }).values("id")).toEqual(["b"]);
});

test("a page goes on after its key in either direction, also among rows of one time", async () => {
  const marks = rows(await openWithMarks(), "deletedSessions");
  const range = { after: { deletedAt: "1", id: "a" }, limit: 5 };
  expect(await marks.page(["deletedAt", "id"], range)).toMatchObject([{ id: "b" }]);
  expect(await marks.page(["deletedAt", "id"], range, "desc")).toMatchObject([{ id: "c" }]);
});
