import { useEffect, useRef, useState } from "preact/hooks";
import type { Approval } from "../../client/index.js";
import { describeCall } from "../../client/narration.js";
import { LIMITS } from "../../domain/limits.js";
import { headOf } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { titleOf } from "../approvals/wording.js";
import { readStored, store } from "../stored.js";
import { go } from "./route.js";

export interface Notifications {
  state: "on" | "off" | "unavailable";
  toggle(): Promise<void>;
}

function stateNow(): Notifications["state"] {
  if (!("Notification" in window) || Notification.permission === "denied") return "unavailable";
  return Notification.permission === "granted" && readStored("localStorage", "notify") !== "off" ? "on" : "off";
}

/** Tells the desktop of each approval that arrives while the person is elsewhere, and withdraws it once it closes. */
export function useNotifications(waiting: Approval[] | undefined): Notifications {
  const [state, setState] = useState(stateNow);
  const known = useRef<Map<string, Notification | undefined> | undefined>(undefined);

  useEffect(() => {
    if (!waiting) return;
    const before = known.current;
    let room = before && stateNow() === "on" && !document.hasFocus() ? LIMITS.inbox.notifications : 0;
    const now = new Map<string, Notification | undefined>();
    for (const approval of waiting) {
      const isToTell = !before?.has(approval.id) && room-- > 0;
      now.set(approval.id, isToTell ? notify(approval) : before?.get(approval.id));
    }
    for (const [id, notification] of before ?? []) if (!now.has(id)) notification?.close();
    known.current = now;
  }, [waiting]);

  async function toggle(): Promise<void> {
    store("localStorage", "notify", state === "on" ? "off" : undefined);
    if (state === "off") await Notification.requestPermission();
    setState(stateNow());
  }
  return { state, toggle };
}

function notify(approval: Approval): Notification | undefined {
  const subject = describeCall(approval);
  const body = visibleLine(
    subject.length > LIMITS.inbox.notificationChars ? `${headOf(subject, LIMITS.inbox.notificationChars)}…` : subject,
  );
  try {
    // The tag makes several open tabs share one notification.
    const notification = new Notification(titleOf(approval), { body, tag: approval.id, icon: "icon.svg" });
    notification.addEventListener("click", () => {
      window.focus();
      go({ page: "inbox", id: approval.id });
    });
    return notification;
  } catch {
    // Phones let only a service worker notify.
    return undefined;
  }
}
