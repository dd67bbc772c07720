import { useRef } from "preact/hooks";
import type { Execution, ExecutionRequest } from "../../client/index.js";
import { useAccount } from "../access/account.js";

/** Sending the same request again, after an answer that never came, starts no second execution. */
export function useSubmit(): (request: ExecutionRequest) => Promise<Execution> {
  const { client } = useAccount();
  const unanswered = useRef<{ body: string; idempotencyKey: string } | undefined>(undefined);
  return async (request) => {
    const body = JSON.stringify(request);
    // `randomUUID` is missing on pages that are served over plain HTTP.
    if (unanswered.current?.body !== body)
      unanswered.current = { body, idempotencyKey: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    const execution = await client.executions.create(request, { idempotencyKey: unanswered.current.idempotencyKey });
    unanswered.current = undefined;
    return execution;
  };
}
