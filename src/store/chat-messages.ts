// A chat message follows its approval by comparison, so nothing that changes an approval has to know of chat.
import { insertRow, rows } from "./database/rows.js";
import { enqueue, removeMessage } from "./outbox.js";
import type { ChatMessageRecord, ChatQueue } from "./records.js";
import type { Reader, Store, Transaction } from "./store.js";

type MessageKey = Pick<ChatMessageRecord, "queue" | "offerId">;

export async function queueChatMessage(tx: Transaction, { queue, offerId }: MessageKey): Promise<void> {
  const message = { queue, offerId, reference: null, state: "open" as const, approvers: [], queuedAt: tx.now };
  await insertRow(tx, "chatMessages", message, "keep");
  await enqueue(tx, { kind: queue, offerId });
}

export const findChatMessage = (reader: Reader, key: MessageKey) => rows(reader, "chatMessages", key).find();

/** Queues each message that shows something else than its approval does. None is ever in the outbox twice. */
export async function queueOutdatedMessages(store: Store, queues: ChatQueue[]): Promise<void> {
  const outdated = await rows(store, "chatMessages", { queue: ["in", queues], queuedAt: null })
    .query()
    .select(["queue", "offerId"])
    // Not a join, which SQLite may begin at the far larger table.
    .where(({ exists, not, selectFrom }) =>
      not(
        exists(
          selectFrom("offers")
            .select("offers.id")
            .whereRef("offers.id", "=", "chatMessages.offerId")
            .whereRef("offers.state", "=", "chatMessages.state")
            .whereRef("offers.approvers", "=", "chatMessages.approvers"),
        ),
      ),
    )
    .execute();
  for (const { queue, offerId } of outdated) {
    await store.write(
      async (tx) => {
        const isOurs = await rows(tx, "chatMessages", { queue, offerId, queuedAt: null }).tryUpdate({
          queuedAt: tx.now,
        });
        if (isOurs) await enqueue(tx, { kind: queue, offerId });
      },
      { synced: false, scope: offerId },
    );
  }
}

/** Ends a delivery with what the message now shows. One that shows a closed approval will not change again. */
export function recordShown(store: Store, outboxId: string, shown: Omit<ChatMessageRecord, "queuedAt">): Promise<void> {
  const { queue, offerId, state } = shown;
  return store.write(
    async (tx) => {
      if (!(await removeMessage(tx, outboxId))) return;
      const message = rows(tx, "chatMessages", { queue, offerId });
      await (state === "open" ? message.update({ ...shown, queuedAt: null }) : message.delete());
    },
    { scope: offerId },
  );
}
