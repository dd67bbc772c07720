import { useState } from "preact/hooks";
import type { Approval } from "../../client/index.js";
import { shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { mayActOn, useAccount } from "../access/account.js";
import { Card } from "../approvals/card.js";
import { useDeck, useDeckKeys } from "../approvals/deck.js";
import { PhasePill } from "../controls/phase-pill.js";
import { Problem } from "../controls/problem.js";
import { Slot } from "../extensions/slot.js";
import { workspaceOf } from "../runs/runs-page.js";
import { Commands } from "./commands.js";
import { Composer } from "./composer.js";
import { Details } from "./details.js";
import { Entries, MayFork } from "./entries.js";
import { useSessionFeed } from "./feed.js";
import { forkOf, NewFork } from "./fork.js";
import { Scroller } from "./scroller.js";

const PANES = { talk: "Transcript", details: "Details and changes" };

export function SessionPage({ sessionId }: { sessionId: string }) {
  const { me } = useAccount();
  const { transcript, record, streamError } = useSessionFeed(sessionId);
  const [pane, setPane] = useState("talk");

  if (!record.value) {
    return (
      <main class="page">
        <h1 class="unseen">Session</h1>
        <Problem error={record.error} />
      </main>
    );
  }
  const { executions, active, waiting } = record.value;
  const [first] = executions;
  const current = active ?? executions.at(-1);
  const mayContinue = mayActOn(me, executions, "admin");
  const queued = executions.filter((execution) => execution.ended_at === null && execution !== active);

  return (
    <main class="session" data-pane={pane}>
      <div class="session-head">
        <div class="naming">
          <h1 class="clip">{first ? visibleLine(first.title) : "A new fork"}</h1>
          <p class="muted clip">
            {current && `${workspaceOf(current)} · `}
            {shortId(sessionId)}
          </p>
        </div>
        <span role="status">{current && <PhasePill execution={current} />}</span>
        {active && mayActOn(me, [active], "approver") && (
          <Commands key={active.id} execution={active} onSent={record.reload} />
        )}
      </div>
      <div class="segments panes">
        {Object.entries(PANES).map(([name, label]) => (
          <button key={name} type="button" aria-pressed={name === pane} onClick={() => setPane(name)}>
            {label}
          </button>
        ))}
      </div>
      <div class="talk">
        <div class="stage">
          <Scroller>
            {(isFollowing) => (
              <MayFork.Provider value={mayContinue}>
                {!first && <NewFork fork={forkOf(sessionId)} />}
                <Entries entries={transcript.entries} isFollowing={isFollowing} />
                {active?.phase === "IN_PROGRESS" && <p class="working muted">Working</p>}
                {active?.phase === "PENDING" && <p class="working muted">Waiting for a worker</p>}
                {queued.map(({ id, title }) => (
                  <p key={id} class="muted clip">
                    Queued: {visibleLine(title)}
                  </p>
                ))}
                <Problem error={streamError} />
              </MayFork.Provider>
            )}
          </Scroller>
          <Slot name="overlay" execution={current} />
        </div>
        <Dock waiting={waiting} onSent={record.reload} />
        {mayContinue && (
          <Composer
            sessionId={sessionId}
            active={active}
            previousId={current?.id ?? forkOf(sessionId)?.forked_from}
            onSent={record.reload}
          />
        )}
      </div>
      <Details executions={executions} current={current} transcript={transcript} />
      <Slot name="footer" execution={current} />
    </main>
  );
}

/** The session's approvals stand outside the transcript, so that nothing which streams in can move them. */
function Dock({ waiting, onSent }: { waiting: Approval[]; onSent(): void }) {
  const deck = useDeck(waiting);
  useDeckKeys(deck, { everywhere: false });
  const [foldedId, setFoldedId] = useState<string>();
  const { shown } = deck;
  if (!shown) return null;
  const isFolded = foldedId === shown.id;
  return (
    <div class="dock" key={shown.id}>
      <button
        type="button"
        class="fold"
        aria-expanded={!isFolded}
        onClick={() => setFoldedId(isFolded ? undefined : shown.id)}
      >
        {isFolded ? "Show the approval" : "Hide"}
      </button>
      <div hidden={isFolded}>
        <Card approval={shown} deck={deck} onSent={onSent} />
      </div>
    </div>
  );
}
