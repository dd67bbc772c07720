import { useState } from "preact/hooks";
import { hasRole, useAccount } from "./account.js";
import type { Notifications } from "./approvals/notifications.js";
import { Button, Checkbox } from "./components/controls.js";
import { Icon } from "./components/icon.js";
import type { Route } from "./router.js";
import { CopyForTerminal } from "./sign-in/copy-for-terminal.js";
import { readStorage, writeStorage } from "./storage.js";

const THEMES = { system: "System", light: "Light", dark: "Dark" };

interface Props {
  page: Route["page"];
  count: string;
  isOffline: boolean;
  notifications: Notifications;
}

type Theme = keyof typeof THEMES;

export function NavBar({ page, count, isOffline, notifications }: Props) {
  const { me } = useAccount();
  return (
    <header class="bar">
      <span class="brand">
        <img src="icon.svg" alt="" width="26" height="26" />
        <span class="wide-only">Holdfast</span>
      </span>
      <nav aria-label="Pages">
        <a href="#/inbox" aria-current={page === "inbox" ? "page" : undefined}>
          Inbox {count && <span class="count">{count}</span>}
        </a>
        <a href="#/runs" aria-current={page === "runs" ? "page" : page === "sessions" ? "true" : undefined}>
          Runs
        </a>
        <a href="#/extensions" aria-current={page === "extensions" ? "page" : undefined}>
          Extensions
        </a>
      </nav>
      <span class="connection" role="status">
        {isOffline && <span class="pill warn">Reconnecting…</span>}
      </span>
      {hasRole(me, "submitter") && (
        <a class="button small" href="#/new">
          <Icon name="plus" />
          <span class="wide-only">New task</span>
        </a>
      )}
      <button type="button" class="account" popovertarget="account-menu">
        <span class="avatar" data-initial={me.name[0]} />
        <span class="wide-only clip">{me.name}</span>
      </button>
      <AccountMenu notifications={notifications} />
    </header>
  );
}

function AccountMenu({ notifications }: { notifications: Notifications }) {
  const { me, signOut } = useAccount();
  const [theme, setTheme] = useState(loadTheme);
  function chooseTheme(chosen: Theme): void {
    applyTheme(chosen);
    setTheme(chosen);
  }
  return (
    <div id="account-menu" popover="auto" class="panel form menu">
      <p>
        <strong>{me.name}</strong>
        <br />
        <span class="muted">
          {me.role} in {me.org_id}
        </span>
      </p>
      <label class="field">
        Theme
        <select value={theme} onChange={({ currentTarget }) => chooseTheme(parseTheme(currentTarget.value))}>
          {Object.entries(THEMES).map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </select>
      </label>
      {notifications.state === "unavailable" ? (
        <p class="muted">This browser does not let the page send notifications.</p>
      ) : (
        <Checkbox
          label="Desktop notifications"
          checked={notifications.state === "on"}
          onChange={notifications.toggle}
        />
      )}
      <CopyForTerminal />
      <Button label="Sign out" onClick={signOut} />
    </div>
  );
}

const parseTheme = (name: string | undefined): Theme => (name === "light" || name === "dark" ? name : "system");

export const loadTheme = (): Theme => parseTheme(readStorage("localStorage", "theme"));

export function applyTheme(theme: Theme): void {
  document.documentElement.dataset.theme = theme;
  writeStorage("localStorage", "theme", theme === "system" ? undefined : theme);
}
