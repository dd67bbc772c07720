import { useEffect, useRef, useState } from "preact/hooks";
import type { Approval } from "../../client/index.js";
import { describeCall } from "../../client/narration.js";
import { LIMITS } from "../../domain/limits.js";
import { firstChars } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { navigate } from "../router.js";
import { readStorage, writeStorage } from "../storage.js";
import { formatApprovalTitle } from "./details.js";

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
      now.set(approval.id, shouldNotify ? notify(approval) : before?.get(approval.id));
    }
    for (const [id, notification] of before ?? []) if (!now.has(id)) notification?.close();
    known.current = now;
  }, [waiting]);

  async function toggle(): Promise<void> {
    writeStorage("localStorage", "notify", state === "on" ? "off" : undefined);
    if (state === "off") await Notification.requestPermission();
    setState(readState());
  }
  return { state, toggle };
}

function notify(approval: Approval): Notification | undefined {
  const subject = describeCall(approval);
  const start = firstChars(subject, LIMITS.inbox.notificationChars);
  const body = visibleLine(start === subject ? subject : `${start}…`);
  try {
    // The tag makes several open tabs share one notification.
    const notification = new Notification(formatApprovalTitle(approval), { body, tag: approval.id, icon: "icon.svg" });
    notification.addEventListener("click", () => {
      window.focus();
      navigate({ page: "inbox", id: approval.id });
    });
    return notification;
  } catch {
    // Phones let only a service worker notify.
    return undefined;
  }
}
