import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { openLedger } from "../../src/workspace/ledger.js";
import { openObjectStore } from "../../src/workspace/object-store.js";
import { sampleWorkspace } from "./sample.js";

/** Writes a program that has `ledger` and `fs`, and returns its path. */
function programOf({ base, home, workspaceDir, sessionId }, body) {
  const outfile = join(base, "program.mjs");
  const contents = `
    import * as fs from "node:fs";
    import { openLedger } from "../../src/workspace/ledger.js";
    const ledger = openLedger(${JSON.stringify({ home, workspaceDir, sessionId })});
    ${body}`;
  buildSync({
    stdin: { contents, resolveDir: import.meta.dirname },
    bundle: true,
    platform: "node",
    format: "esm",
    outfile,
  });
  return outfile;
}

test("callers that are frozen or killed in mid-snapshot hold nobody up and damage nothing", async () => {
  const place = sampleWorkspace(Object.fromEntries(Array.from({ length: 50 }, (_, n) => [`dir${n % 5}/${n}`, `${n}`])));
  const program = programOf(
    place,
    `for (let n = 0; ; n++) {
       fs.writeFileSync("busy", process.pid + " " + n);
       await ledger.snapshot();
       console.log(n);
     }`,
  );
  const ledger = openLedger(place);
  const fresh = (n) => openLedger({ ...place, home: join(place.base, `home-${n}`) }).snapshot();
  const child = spawn(process.execPath, [program], { cwd: place.workspaceDir, stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => void child.kill("SIGKILL"));

  for (const [round, signal] of ["SIGSTOP", "SIGSTOP", "SIGSTOP", "SIGSTOP", "SIGKILL"].entries()) {
    child.kill("SIGCONT");
    await once(child.stdout, "data");
    // Snapshots of our own both race with the child and move the moment at which it is stopped.
    await Promise.all(Array.from({ length: round }, () => ledger.snapshot()));
    child.kill(signal);
    await expect.poll(async () => (await ledger.snapshot()) === (await fresh(round)), { timeout: 60_000 }).toBe(true);
  }
  expect((await openObjectStore(place.home, place.workspaceDir).git(["fsck", "--no-dangling"])).toString()).toBe("");
});

test("files that come and go during a snapshot do not fail it", async () => {
  const place = sampleWorkspace();
  const churn = "while :; do mkdir d; for n in 1 2 3 4 5; do seq 9999 > d/$n; seq 999 > log; done; rm -r d; done";
  const child = spawn("bash", ["-c", churn], { cwd: place.workspaceDir, detached: true, stdio: "ignore" });
  try {
    const ledger = openLedger(place);
    const snapshots = new Set();
    while (snapshots.size < 6) snapshots.add(await ledger.snapshot());
    expect([...snapshots]).toEqual(Array(6).fill(expect.stringMatching(/^[0-9a-f]{40}$/)));
  } finally {
    process.kill(-child.pid, "SIGKILL");
    await once(child, "exit");
  }
});

test("an unreadable file is listed without its content, and an unreadable directory is passed over", () => {
  const place = sampleWorkspace({ open: "1", closed: "1", "dir/in": "1" });
  const program = programOf(
    place,
    `const changes = await ledger.changes("4b825dc642cb6eb9a060e54bf8d69288fbee4904", await ledger.snapshot());
     console.log(changes.map(({ path, after }) => path + " " + after.mode).join());`,
  );
  fs.chmodSync(place.base, 0o777);
  for (const path of ["closed", "dir"]) fs.chmodSync(place.at(path), 0);
  try {
    // Root can read anything, so there the program drops its rights first.
    const dropRights = "data:text/javascript,if(process.getuid()===0)process.setuid(65534)";
    const output = execFileSync(process.execPath, ["--import", dropRights, program], {
      cwd: place.base,
      encoding: "utf8",
    });
    expect(output).toBe("closed 160000,open 100644\n");
  } finally {
    fs.chmodSync(place.at("dir"), 0o700);
  }
});
