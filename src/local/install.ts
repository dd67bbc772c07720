import { existsSync } from "node:fs";
import { distPath } from "../config/dist.js";
import { readBuildRecord } from "../config/manifest.js";
import type { StackRecord } from "./records.js";

type Install = StackRecord["install"];

export function thisInstall(): Install {
  const { version, build } = readBuildRecord();
  return { version, build, path: distPath("cli.js") };
}

const releaseOf = (version: string): string => version.replace(/[-+].*/, "");

/** A newer release is left alone: it may have moved the store to a format that this one cannot open. */
export function isOutdated(running: Install, ours: Install = thisInstall()): boolean {
  if (!existsSync(running.path)) return true;
  const newer = releaseOf(running.version).localeCompare(releaseOf(ours.version), "en", { numeric: true }) > 0;
  return running.build !== ours.build && !newer;
}
