import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { findOnPath } from "../../src/os/programs.js";
import { removeDir } from "../support/temp-dir.js";

// Not under the user's home, which the unprivileged user that runs Postgres for root cannot enter.
const CACHE = join(tmpdir(), `holdfast-programs-${process.getuid?.()}`);
const DEBIAN_POSTGRES = "/usr/lib/postgresql";

/** The directory of a conda-forge package's programs, which is fetched once. */
export function fetched(name: string): string {
  const link = join(CACHE, name);
  if (existsSync(link)) return join(link, "bin");
  const client = ["micromamba", "mamba", "conda"].map((it) => findOnPath(it, process.env)).find(Boolean);
  if (!client)
    throw new Error(`These tests need ${name}: put it on the PATH, or install micromamba to have it fetched.`);
  mkdirSync(CACHE, { recursive: true, mode: 0o755 });
  // A conda environment cannot be moved, so it is a link to it that appears at once.
  const scratch = mkdtempSync(`${link}-`);
  const prefix = join(scratch, "env");
  execFileSync(client, [
    "create",
    "--yes",
    "--quiet",
    "--prefix",
    prefix,
    "--override-channels",
    "-c",
    "conda-forge",
    name,
  ]);
  execFileSync("chmod", ["-R", "a+rX", scratch]);
  try {
    symlinkSync(prefix, link);
  } catch {
    removeDir(scratch);
  }
  return join(link, "bin");
}

export function postgresProgram(name: string): string {
  const onPath = findOnPath("initdb", process.env);
  const debian = existsSync(DEBIAN_POSTGRES)
    ? readdirSync(DEBIAN_POSTGRES).map((it) => join(DEBIAN_POSTGRES, it, "bin"))
    : [];
  const found = [...debian, ...(onPath ? [dirname(onPath)] : [])].find((it) => existsSync(join(it, "initdb")));
  return join(found ?? fetched("postgresql"), name);
}

export const seaweedProgram = (): string => findOnPath("weed", process.env) ?? join(fetched("seaweedfs"), "weed");
