import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { listChanges } from "../../src/workspace/diff.js";
import { openLedger } from "../../src/workspace/ledger.js";
import { planMerge } from "../../src/workspace/merge.js";
import { openObjectStore } from "../../src/workspace/object-store.js";
import { sampleWorkspace } from "./sample.js";

type File = { name: string; text: string; mode: number };

/** Any two of these give the same file in either order, so that is what merging them must give. */
const EDITS: Record<string, (file: File) => File> = {
  none: (file) => file,
  top: (file) => ({ ...file, text: file.text.replace("first", "top") }),
  bottom: (file) => ({ ...file, text: file.text.replace("last", "bottom") }),
  rename: (file) => ({ ...file, name: file.name.replace(/(\.new)?$/, ".new") }),
  chmod: (file) => ({ ...file, mode: 0o755 }),
  crlf: (file) => ({ ...file, text: file.text.replace(/\r?\n/g, "\r\n") }),
};

test("every pair of edits that do not clash merges into both of them", async () => {
  const place = sampleWorkspace();
  const store = openObjectStore(place.home, place.workspaceDir);
  const pairs = Object.keys(EDITS).flatMap((ours) => Object.keys(EDITS).map((theirs) => ({ ours, theirs })));
  function snapshot(...sides: ("ours" | "theirs")[]): Promise<string> {
    for (const name of readdirSync(place.workspaceDir)) rmSync(place.at(name));
    for (const pair of pairs) {
      const name = `${pair.ours}-${pair.theirs}`;
      const original = { name, text: `first\n${`${name}\n`.repeat(20)}last\n`, mode: 0o644 };
      const file = sides.reduce((edited, side) => EDITS[pair[side]](edited), original);
      writeFileSync(place.at(file.name), file.text, { mode: file.mode });
    }
    return openLedger(place).snapshot();
  }
  const [base, theirs, both] = [await snapshot(), await snapshot("theirs"), await snapshot("ours", "theirs")];
  const ours = await snapshot("ours");

  const { changes, conflicts } = await planMerge(store, {
    root: place.workspaceDir,
    changes: await listChanges(store, base, theirs),
    listNewFiles: async () => readdirSync(place.workspaceDir).filter((name) => name.endsWith(".new")),
  });
  expect(conflicts).toEqual([]);
  expect(changes).toMatchObject(await listChanges(store, ours, both));
});
