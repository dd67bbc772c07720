import { useEffect, useRef, useState } from "preact/hooks";
import type { ExecutionFilter } from "../../api/filters.js";
import { PHASE_LABELS } from "../../client/format.js";
import { type Approval, everyItem, type PageQuery } from "../../client/index.js";
import { describeCall } from "../../client/narration.js";
import { OPEN_PHASES } from "../../domain/execution.js";
import { LIMITS } from "../../domain/limits.js";
import { firstChars } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../account.js";
import { useQuery } from "../api-hooks.js";
import { navigate, type Route } from "../router.js";
import { readStorage, writeStorage } from "../storage.js";
import { formatApprovalTitle } from "./details.js";

const ENDINGS_POLL_MS = 2000;

export type Notifications = ReturnType<typeof useNotifications>;

function readState(): "on" | "off" | "unavailable" {
  if (!("Notification" in window) || Notification.permission === "denied") return "unavailable";
  return Notification.permission === "granted" && readStorage("localStorage", "notify") !== "off" ? "on" : "off";
}

/** Tells the desktop of each approval that arrives while the person is elsewhere, and withdraws it once it closes. */
export function useNotifications(waiting: Approval[] | undefined) {
  const [state, setState] = useState(readState);
  const known = useRef<Map<string, Notification | undefined> | undefined>(undefined);

  useEffect(() => {
    if (!waiting) return;
    const before = known.current;
    let room = before && readState() === "on" && !document.hasFocus() ? LIMITS.inbox.notifications : 0;
    const now = new Map<string, Notification | undefined>();
    for (const approval of waiting) {
      const shouldNotify = !before?.has(approval.id) && room-- > 0;
      now.set(approval.id, shouldNotify ? notifyOfApproval(approval) : before?.get(approval.id));
    }
    for (const [id, notification] of before ?? []) if (!now.has(id)) notification?.close();
    known.current = now;
  }, [waiting]);

  useEndingNotifications(state === "on");

  async function toggle(): Promise<void> {
    writeStorage("localStorage", "notify", state === "on" ? "off" : undefined);
    if (state === "off") await Notification.requestPermission();
    setState(readState());
  }
  return { state, toggle };
}

/** Tells the desktop how each of the person's own runs ended, with its result or its error. */
function useEndingNotifications(isOn: boolean): void {
  const { client, me } = useAccount();
  // The latest runs show one that began and ended between two looks, and the open ones hold any that is older.
  const known = useRef<{ latest: string[]; open: string[] } | undefined>(undefined);
  async function check(): Promise<void> {
    const before = known.current;
    if (!isOn) {
      known.current = undefined;
      return;
    }
    const list = (query: PageQuery & ExecutionFilter) => client.executions.list({ ...query, person: me.name });
    const latest = (await list({})).items.map(({ id }) => id);
    const open: string[] = [];
    for await (const { id } of everyItem((page) => list({ ...page, phase: [...OPEN_PHASES] }))) open.push(id);
    known.current = { latest, open };
    if (!before || document.hasFocus()) return;
    const firstKnown = latest.findIndex((id) => before.latest.includes(id));
    const begun = firstKnown < 0 ? latest : latest.slice(0, firstKnown);
    const ended = [...new Set([...before.open, ...begun])].filter((id) => !open.includes(id));
    for (const id of ended.slice(0, LIMITS.inbox.notifications)) {
      const { phase, title, result, error, plan, session_id } = await client.executions.get(id);
      const text = (result ?? error?.message ?? "").trim().replace(/\s+/g, " ");
      const state = plan?.state === "open" ? "A plan waits" : PHASE_LABELS[phase];
      const heading = `${state.replace(/^./, (it) => it.toUpperCase())}: ${visibleLine(title)}`;
      notify({ heading, text, tag: id, opens: { page: "sessions", id: session_id } });
    }
  }
  useQuery(check, [isOn], { everyMs: isOn ? ENDINGS_POLL_MS : undefined, whileHidden: true });
}

const notifyOfApproval = (approval: Approval): Notification | undefined =>
  notify({
    heading: formatApprovalTitle(approval),
    text: describeCall(approval),
    tag: approval.id,
    opens: { page: "inbox", id: approval.id },
  });

function notify({ heading, text, tag, opens }: { heading: string; text: string; tag: string; opens: Route }) {
  const start = firstChars(text, LIMITS.inbox.notificationChars);
  const body = visibleLine(start === text ? text : `${start}…`);
  try {
    // The tag makes several open tabs share one notification.
    const notification = new Notification(heading, { body, tag, icon: "icon.svg" });
    notification.addEventListener("click", () => {
      window.focus();
      navigate(opens);
    });
    return notification;
  } catch {
    // Phones let only a service worker notify.
    return undefined;
  }
}
