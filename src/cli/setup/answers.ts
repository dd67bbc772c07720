// What the home remembers of a person's answers: their preset, and the project files that they trust.
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { resolveHome } from "../../config/home.js";
import { computeDigest } from "../../domain/ids.js";
import { PRESET_NAMES, type Preset } from "../../domain/presets.js";
import { replaceFile, tryOrUndefined } from "../../os/files.js";

/** A damaged answer counts as none, so the person is asked again. */
export function readRememberedPreset(): Preset | undefined {
  const answer = readAnswer("preset");
  return PRESET_NAMES.find((name) => name === answer);
}

export const rememberPreset = (preset: Preset): Promise<void> => saveAnswer("preset", preset);

/** The digest under which this file was last trusted. */
export const readTrustedDigest = (path: string): string | undefined => readAnswer(toTrustName(path));

/** Without a digest, it takes the trust back. */
export const saveTrustedDigest = (path: string, digest: string | undefined): Promise<void> =>
  saveAnswer(toTrustName(path), digest);

export async function isStartedByAgent(): Promise<boolean> {
  const { createAgentProcessCheck } = await import("../../shell/process-marks.js");
  return createAgentProcessCheck(resolveHome(process.env))(process.pid);
}

const toTrustName = (path: string): string => join("trusted", computeDigest(path));

const readAnswer = (name: string): string | undefined =>
  tryOrUndefined(() => readFileSync(join(resolveHome(process.env), name), "utf8").trim());

async function saveAnswer(name: string, answer: string | undefined): Promise<void> {
  if (await isStartedByAgent()) throw (await import("../../shell/process-marks.js")).startedByAgentError();
  const path = join(resolveHome(process.env), name);
  if (answer === undefined) return rmSync(path, { force: true });
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  replaceFile(path, `${answer}\n`);
}
