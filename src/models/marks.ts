import type { BaseMessage } from "@langchain/core/messages";
import { z } from "zod";

// Checkpoints hold these marks: add to the shape, and change nothing in it.
const marksSchema = z.object({
  stop: z.enum(["end", "cut_off", "refused", "empty"]).default("end"),
  /** Why a call's arguments cannot be trusted, by the call's id. */
  malformed: z.array(z.object({ id: z.string(), reason: z.string() })).optional(),
  /** The reply in the provider's own form, kept when it holds reasoning that the same model wants back. */
  native: z.object({ from: z.string(), items: z.array(z.looseObject({ type: z.string() })) }).optional(),
  /** The provider refused the reasoning before this reply. The reply's own is bound to a conversation without it. */
  afresh: z.boolean().optional(),
});

export type Marks = z.infer<typeof marksSchema>;
export type NativeItem = NonNullable<Marks["native"]>["items"][number];

/** The key in a message's `response_metadata`. */
export const MARKS_KEY = "holdfast";

export function marksOf({ response_metadata: metadata }: BaseMessage): Marks {
  return marksSchema.parse(MARKS_KEY in metadata ? metadata[MARKS_KEY] : {});
}

/** Set for a call whose arguments were cut off or were not a JSON object. Its `args` are empty, and it must not run. */
export const malformedReasonOf = (message: BaseMessage, callId: string | undefined): string | undefined =>
  marksOf(message).malformed?.find(({ id }) => id === callId)?.reason;

/** Only after `end` has the model said all that it meant to. */
export const stopOf = (message: BaseMessage): Marks["stop"] => marksOf(message).stop;
