import { useEffect, useState } from "preact/hooks";
import { type Client, type ExecutionSummary, everyItem } from "../../client/index.js";
import { type Failure, toFailure } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { useAccount } from "../account.js";
import { useQuery } from "../api-hooks.js";
import { useEventListener } from "../use-event-listener.js";
import { Transcript } from "./transcript.js";

const DRAW_EVERY_MS = 50;
const CHANGES_THE_RECORD = /^(execution|approval)\./;

/** A session, its executions, oldest first, its transcript and its open approvals, all kept current. */
export function useSession(sessionId: string) {
  const { client } = useAccount();
  const [transcript] = useState(() => new Transcript());
  const [, setDrawn] = useState(0);
  const [readToEnd, setReadToEnd] = useState<string[]>([]);
  const [streamError, setStreamError] = useState<Failure>();
  const [isVisible, setVisible] = useState(!document.hidden);
  useEventListener(document, "visibilitychange", () => setVisible(!document.hidden));

  const record = useQuery(() => readSession(client, sessionId), [sessionId], { everyMs: 1000 });

  // One stream at a time, and none in a hidden tab: a browser gives all the tabs of a host six connections.
  const told = [...(record.value?.session.fork?.history ?? []), ...(record.value?.executions ?? [])];
  const followedId = told.find(({ id }) => !readToEnd.includes(id))?.id;
  useEffect(() => {
    if (!followedId || !isVisible) return;
    const stop = new AbortController();
    let timer: number | undefined;
    let isRecordStale = false;
    function draw(): void {
      clearTimeout(timer);
      if (isRecordStale) record.reload();
      [timer, isRecordStale] = [undefined, false];
      setDrawn((count) => count + 1);
    }
    async function follow(id: string): Promise<void> {
      setStreamError(undefined);
      const options = { after: transcript.lastEventId(id), signal: stop.signal };
      for await (const event of client.executions.events(id, options)) {
        transcript.apply(event);
        isRecordStale ||= CHANGES_THE_RECORD.test(event.type);
        timer ??= setTimeout(draw, DRAW_EVERY_MS);
      }
      draw();
      if (!stop.signal.aborted) setReadToEnd((ids) => [...ids, id]);
    }
    follow(followedId).catch((error: unknown) => setStreamError(toFailure(error)));
    return () => stop.abort();
  }, [followedId, isVisible]);

  return { transcript, record, streamError };
}

async function readSession(client: Client, sessionId: string) {
  const session = await client.sessions.get(sessionId);
  const executions: ExecutionSummary[] = [];
  const list = everyItem((page) => client.executions.list({ ...page, session_id: sessionId, limit: 200 }));
  for await (const execution of list) executions.unshift(execution);
  const active = executions.find(({ ended_at }) => ended_at === null);
  const waiting = active && (await client.approvals.list({ execution_id: active.id, limit: LIMITS.api.pageItems }));
  return { session, executions, active, waiting: waiting?.items ?? [] };
}
