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

/** The digests under which this file is trusted, here or in another worktree of its repository. */
export async function readTrustedDigests(path: string): Promise<string[]> {
  return (await readTrust(path)).lines.map((line) => line.replace(/ .*/, ""));
}

/** Replaces what was trusted at this path. Without a digest, it takes the trust back, in every worktree. */
export async function saveTrustedDigest(path: string, digest: string | undefined): Promise<void> {
  const { name, lines, mark } = await readTrust(path);
  const others = lines.filter((line) => line.replace(/^\S*/, "") !== mark);
  await saveAnswer(name, digest && [...others, digest + mark].join("\n"));
}

/** One answer serves a repository. It has a line for each checkout: a digest, marked unless it is the main one's. */
async function readTrust(path: string) {
  const mainPath = await (await import("../../workspace/checkout.js")).findMainPath(path);
  const name = join("trusted", computeDigest(mainPath ?? path));
  return { name, lines: readAnswer(name)?.split("\n") ?? [], mark: mainPath ? ` ${computeDigest(path)}` : "" };
}

export async function isStartedByAgent(): Promise<boolean> {
  const { createAgentProcessCheck } = await import("../../shell/process-marks.js");
  return createAgentProcessCheck(resolveHome(process.env))(process.pid);
}

const readAnswer = (name: string): string | undefined =>
  tryOrUndefined(() => readFileSync(join(resolveHome(process.env), name), "utf8").trim());

async function saveAnswer(name: string, answer: string | undefined): Promise<void> {
  if (await isStartedByAgent()) throw (await import("../../shell/process-marks.js")).startedByAgentError();
  const path = join(resolveHome(process.env), name);
  if (answer === undefined) return rmSync(path, { force: true });
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  replaceFile(path, `${answer}\n`);
}
