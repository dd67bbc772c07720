import { useEffect } from "preact/hooks";
import { LIMITS } from "../domain/limits.js";
import { useAccount } from "./account.js";
import { useQuery } from "./api-hooks.js";
import { InboxPage } from "./approvals/inbox-page.js";
import { useNotifications } from "./approvals/notifications.js";
import { ExtensionsPage } from "./extensions/extensions-page.js";
import { HealthBanner } from "./health-banner.js";
import { NavBar } from "./nav-bar.js";
import { NewTaskPage } from "./new-task-page.js";
import { type Route, useRoute } from "./router.js";
import { RunsPage } from "./runs-page.js";
import { SessionPage } from "./session/session-page.js";

const TITLES: Record<Route["page"], string> = {
  inbox: "Inbox",
  runs: "Runs",
  new: "New task",
  sessions: "Session",
  extensions: "Extensions",
};

export function App() {
  const { client } = useAccount();
  const route = useRoute();
  const listWaiting = () => client.approvals.list({ limit: LIMITS.inbox.approvals });
  const waiting = useQuery(listWaiting, [], { everyMs: 1000, whileHidden: true });
  const { items, next_cursor: more } = waiting.value ?? {};
  const notifications = useNotifications(items);
  const count = items?.length ? `${items.length}${more ? "+" : ""}` : "";

  useEffect(() => {
    document.title = `${count && `(${count}) `}${TITLES[route.page]} · Holdfast`;
  }, [count, route.page]);

  return (
    <>
      <NavBar page={route.page} count={count} isOffline={waiting.error !== undefined} notifications={notifications} />
      <HealthBanner />
      {route.page === "inbox" && <InboxPage waiting={waiting} route={route} notifications={notifications} />}
      {route.page === "runs" && <RunsPage query={route.query} />}
      {route.page === "extensions" && <ExtensionsPage />}
      {route.page === "new" && <NewTaskPage />}
      {route.page === "sessions" && <SessionPage key={route.id} sessionId={route.id} />}
    </>
  );
}
