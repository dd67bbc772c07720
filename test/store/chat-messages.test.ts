import { afterAll, beforeAll, expect, test } from "vitest";
import { decide } from "../../src/control/approvals.js";
import { submit } from "../../src/control/submit.js";
import { ONE_PERSON } from "../../src/domain/approval.js";
import { loadApproval } from "../../src/store/approvals.js";
import {
  findChatMessage,
  queueChatMessage,
  queueOutdatedMessages,
  recordShown,
} from "../../src/store/chat-messages.js";
import { deleteSessionRecords } from "../../src/store/deletion.js";
import { writeExecution } from "../../src/store/locked-execution.js";
import { takeDueMessages } from "../../src/store/outbox.js";
import { startPostgres, type TestPostgres } from "../fleet/postgres.js";
import { offer } from "../server/plane.js";
import { OWNER, openControl } from "./open.js";

let postgres: TestPostgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.close());

test.each(["sqlite", "postgres"])(
  "on %s, a message is queued once for each change, and goes with its session",
  async (dialect) => {
    const control = await openControl(dialect === "postgres" ? await postgres.createDatabase() : undefined);
    const { store } = control;
    const { id, session_id } = await submit(control, OWNER, { message: "Go" });
    const ref = { executionId: id, sessionId: session_id };
    const offerId = await writeExecution(store, ref, (locked) => offer(locked, "ls", { ...ONE_PERSON, approvers: 2 }));
    const key = { queue: "chat:test", offerId } as const;
    async function takeQueued() {
      await Promise.all([1, 2, 3].map(() => queueOutdatedMessages(store, [key.queue])));
      return takeDueMessages(store, { kind: key.queue, limit: 10, holdMs: 60_000 });
    }

    await store.write((tx) => queueChatMessage(tx, key));
    const [posting] = await takeQueued();
    // The vote comes while the message is on its way.
    await decide(control, OWNER, offerId, { action: "approve", binding: (await loadApproval(store, offerId)).binding });
    expect(await takeQueued()).toEqual([]);
    await recordShown(store, posting.id, { ...key, reference: "1.2", state: "open", approvers: [] });
    const updates = await takeQueued();
    expect(updates).toHaveLength(1);
    const { approvers } = await loadApproval(store, offerId);
    await recordShown(store, updates[0].id, { ...key, reference: "1.2", state: "open", approvers });
    expect(await takeQueued()).toEqual([]);

    expect(await findChatMessage(store, key)).toMatchObject({ reference: "1.2" });
    const session = await writeExecution(store, ref, (locked) => locked.session);
    await store.write((tx) => deleteSessionRecords(tx, session, []));
    expect(await findChatMessage(store, key)).toBeUndefined();
  },
);
