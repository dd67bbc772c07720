import { expect, test } from "vitest";
import { findRequiredHost, listAvailableHosts } from "../../src/domain/fleet.js";

const NOW = Date.UTC(2030, 0, 1);
const ago = (seconds: number) => new Date(NOW - seconds * 1000).toISOString();
const worker = (hostId: string, more = {}) => ({
  hostId,
  hostname: hostId,
  harnesses: [{ id: "deep-agent" }],
  inTouchSince: ago(3600),
  lastSeenAt: ago(1),
  drainingSince: null,
  stoppedAt: null,
  ...more,
});
const fleetOf = (...workers) => ({ workers, now: ago(0), hostTimeoutMs: 60_000 });
const DRAINED = { drainingSince: ago(9), stoppedAt: ago(1) };

test.each([
  ["serving", {}, { atRest: "a", turnOpen: "a", ending: "a" }],
  ["restarting", { lastSeenAt: ago(59) }, { atRest: "a", turnOpen: "a", ending: "a" }],
  ["draining", { drainingSince: ago(9) }, { atRest: undefined, turnOpen: "a", ending: "a" }],
  ["drained and stopped", DRAINED, { atRest: undefined, turnOpen: "a", ending: undefined }],
  ["without the harness", { harnesses: [] }, { atRest: undefined, turnOpen: undefined, ending: "a" }],
  ["away too long", { lastSeenAt: ago(61) }, { atRest: undefined, turnOpen: undefined, ending: undefined }],
])("who keeps the session of a host that is %s", (_, state, expected) => {
  const keeper = ({ turnOpen = false, onlyToEnd = false, kind = "managed" }) => {
    const session = { hostId: "a", harness: "deep-agent", workspace: { kind }, workspaceDir: "/w" };
    return findRequiredHost(
      { session, execution: { background: [], turnOpen, movedAt: ago(0) }, onlyToEnd },
      fleetOf(worker("a", state), worker("b")),
    );
  };
  expect({ atRest: keeper({}), turnOpen: keeper({ turnOpen: true }), ending: keeper({ onlyToEnd: true }) }).toEqual(
    expected,
  );
  expect(keeper({ kind: "directory" })).toBe("a");
});

test("a host is not given up for a silence that the whole fleet shared", () => {
  const session = { hostId: "a", harness: "deep-agent", workspace: { kind: "managed" }, workspaceDir: "/w" };
  const work = { session, execution: { turnOpen: true, movedAt: ago(600) }, onlyToEnd: false };
  const keeperOnceBackFor = (seconds: number) =>
    findRequiredHost(work, fleetOf(worker("a", { lastSeenAt: ago(600) }), worker("b", { inTouchSince: ago(seconds) })));
  expect([keeperOnceBackFor(5), keeperOnceBackFor(61)]).toEqual(["a", undefined]);
});

test("a new session goes only to a host that is up, is not draining and has its harness", () => {
  const fleet = fleetOf(
    worker("plain"),
    worker("plugin", { harnesses: [{ id: "deep-agent" }, { id: "own" }] }),
    worker("draining", { drainingSince: ago(9) }),
    worker("silent", { lastSeenAt: ago(31) }),
    worker("upgraded", DRAINED),
    worker("upgraded"),
  );
  expect([listAvailableHosts("deep-agent", fleet), listAvailableHosts("own", fleet)]).toEqual([
    ["plain", "plugin", "upgraded"],
    ["plugin"],
  ]);
});

test("a host whose disk is full gets no new session", () => {
  const fleet = fleetOf(worker("a", { error: { code: "disk_full", message: "Full." } }), worker("b"));
  expect(listAvailableHosts("deep-agent", fleet)).toEqual(["b"]);
});
