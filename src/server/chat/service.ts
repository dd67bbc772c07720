import type { Environment } from "../../domain/environment.js";
import { HoldfastError } from "../../domain/errors.js";
import type { ChatNote, ChatQueue } from "../../store/records.js";
import type { Card, Choice, Room } from "./card.js";

/** One ntfy topic or Slack channel. */
export interface ChatService {
  definition: { org_id?: string; events?: ("waiting" | "ended")[] };
  /** For the log and for `doctor`. It holds no secret. */
  name: string;
  queue: ChatQueue;
  room: Room;
  /** The name of its only reader, where it has one. */
  reader?: string;
  /** Posts a card, or puts it in place of the one before. Returns the message's reference, if there is a message. */
  show(card: Card, delivery: Delivery): Promise<string | null>;
  /** Tells a person why their press did nothing. */
  tell(note: ChatNote, signal: AbortSignal): Promise<void>;
  /** Throws what would keep it from working. Posts nothing. */
  check(signal: AbortSignal): Promise<void>;
}

export interface Delivery {
  reference: string | null;
  /** On a retry: since when an earlier attempt may have posted the card without hearing so. */
  mayExistSince?: string;
  /** False where a card is only worth showing in place of an earlier one. */
  isNews: boolean;
  /** What a button carries. */
  toValue(choice: Choice): string;
  signal: AbortSignal;
}

export function readSecret(environment: Environment, variable: string): string {
  const value = environment[variable]?.trim();
  // An error about a bad header would quote it.
  if (value && /^[!-~]+$/.test(value)) return value;
  const fault = value ? "holds more than one word of ASCII; correct it" : "is not set; set it";
  throw new HoldfastError("invalid_config", `config.yaml names the variable ${variable}, which ${fault}.`);
}
