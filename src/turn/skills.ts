// Finds a project's skills, and gives the model the one that a user calls with `/name`.
import { basename, dirname, join } from "node:path";
import { LIMITS } from "../domain/limits.js";
import { firstChars } from "../domain/text.js";
import { ProjectFiles, quoteFile } from "./project-files.js";

const USUAL_DIRECTORIES = [".agents/skills", ".claude/skills", ".github/skills"];

export interface Skill {
  /** One word. */
  name: string;
  description: string;
  /** What the user may type after the name. */
  argumentHint: string;
  /** Its `SKILL.md`, relative to the workspace. */
  path: string;
  /** Whether the model is told of it. */
  forModel: boolean;
  /** Whether `/name` calls it. */
  forUser: boolean;
}

export const listSkills = async (workspaceDir: string, directories?: string[]): Promise<Skill[]> =>
  findSkills(await ProjectFiles.open(workspaceDir), directories);

/** A directory is a folder of skills, or one skill. The first of a name wins, and so the nearest to the workspace. */
export async function findSkills(project: ProjectFiles, directories?: string[]): Promise<Skill[]> {
  const skills = new Map<string, Skill>();
  const searched = directories ?? project.levels.flatMap((level) => USUAL_DIRECTORIES.map((dir) => join(level, dir)));
  for (const directory of searched) {
    const names = (await project.list(directory)).slice(0, LIMITS.prompt.skillFolders);
    if (names.length === 0) continue;
    for (const folder of [directory, ...names.map((name) => join(directory, name))]) {
      const skill = await readSkill(project, folder);
      if (skill && !skills.has(skill.name.toLowerCase())) skills.set(skill.name.toLowerCase(), skill);
    }
  }
  return [...skills.values()];
}

/** The message, followed by the skill that it calls. A message that calls none is returned as it is. */
export async function expandSkillCall(project: ProjectFiles, message: string, directories?: string[]): Promise<string> {
  const [call, typed] = /^\s*\/([^\s/]+)(?=\s|$)/.exec(message) ?? [];
  if (!call || !typed) return message;
  const skills = (await findSkills(project, directories)).filter(({ forUser }) => forUser);
  const isTyped = (name: string): boolean => name.toLowerCase() === typed.toLowerCase();
  const skill = skills.find(({ name }) => isTyped(name)) ?? skills.find(({ path }) => isTyped(basename(dirname(path))));
  const file = skill && (await project.read(skill.path, LIMITS.prompt.agentsFileBytes));
  if (!skill || !file) return message;

  const text = fillArguments(splitFrontMatter(file.text).body, message.slice(call.length).trim());
  const heading = `[The user has called the skill ${skill.name}. Follow it. Paths in it are relative to ${dirname(skill.path)}.]`;
  return `${message}\n\n${heading}\n\n${quoteFile({ ...file, text })}`;
}

/** Long arguments are not repeated: they stand in the message, and a skill may name them many times. */
function fillArguments(body: string, given: string): string {
  if (given.length > LIMITS.prompt.skillDescriptionChars) return body.replaceAll("$ARGUMENTS", "(the text above)");
  const words = [...given.matchAll(/"([^"]*)"|'([^']*)'|\S+/g)].map(
    ([word, double, single]) => double ?? single ?? word,
  );
  return body.replace(/\$ARGUMENTS(?:\[(\d+)\])?/g, (_, index?: string) =>
    index ? (words[Number(index)] ?? "") : given,
  );
}

async function readSkill(project: ProjectFiles, folder: string): Promise<Skill | undefined> {
  const file = await project.read(join(folder, "SKILL.md"), LIMITS.prompt.skillHeadBytes);
  if (!file) return undefined;
  const { frontMatter, body } = splitFrontMatter(file.text);
  const fields = await parseFrontMatter(frontMatter);
  const field = (key: string): string => fields.get(key)?.replace(/\s+/g, " ").trim() ?? "";
  const name = field("name") || basename(dirname(file.path)).replace(/^\.+$/, "") || "skill";
  const firstLine = body.trim().split("\n", 1)[0]?.replace(/^#+/, "").trim();
  const description = [field("description") || firstLine, field("when-to-use")].filter(Boolean).join(" ");
  // Codex keeps this setting in a file beside the skill.
  const codex = await project.read(join(folder, "agents/openai.yaml"), LIMITS.prompt.skillHeadBytes);
  return {
    name: firstChars(name.replace(/[\s/]+/g, "-"), LIMITS.prompt.skillNameChars),
    description: firstChars(description, LIMITS.prompt.skillDescriptionChars),
    argumentHint: firstChars(field("argument-hint"), LIMITS.prompt.skillDescriptionChars),
    path: file.path,
    forModel:
      !/^(?:true|yes|on|1)\b/i.test(field("disable-model-invocation")) &&
      !/^[^#\n]*\ballow_implicit_invocation: *false\b/im.test(codex?.text ?? ""),
    forUser: !/^(?:false|no|off|0)\b/i.test(field("user-invocable")),
  };
}

/** Front matter that does not end within the text, as in the start of a long file, is all of it. */
function splitFrontMatter(text: string): { frontMatter: string; body: string } {
  const [opening] = /^\s*---[ \t]*(?=\n)/.exec(text) ?? [];
  if (!opening) return { frontMatter: "", body: text };
  const rest = text.slice(opening.length);
  const closing = /\n(?:---|\.\.\.)[ \t]*(?:\n|$)/.exec(rest);
  if (!closing) return { frontMatter: rest, body: rest };
  return { frontMatter: rest.slice(0, closing.index), body: rest.slice(closing.index + closing[0].length) };
}

/**
 * People write values that YAML refuses or takes for a list, such as `Use when: …` and `[file] [line]`, and one of those
 * must not cost the others. So each field is read by itself first, as it is written if need be. Valid YAML overrules that.
 */
async function parseFrontMatter(frontMatter: string): Promise<Map<string, string>> {
  const { isMap, isScalar, parseDocument } = await import("yaml");
  const fields = new Map<string, string>();
  const set = (key: string, text: string) => fields.set(key.toLowerCase().replaceAll("_", "-"), text);
  const indent = /^ *(?=["']?\w)/m.exec(frontMatter)?.[0] ?? "";
  for (const entry of frontMatter.replaceAll(`\n${indent}`, "\n").split(/\n(?=["']?[\w-]+["']?[ \t]*:)/)) {
    const [, key, written] = /^["']?([\w-]+)["']?[ \t]*:(.*)$/s.exec(entry) ?? [];
    if (key === undefined || written === undefined) continue;
    const document = parseDocument(`value: ${written}`, { schema: "failsafe" });
    const value = document.errors.length === 0 && document.get("value");
    const text = typeof value === "string" ? value : written.replace(/^ *[>|][+-]?\n/, "");
    set(key, text);
  }
  const { contents, errors } = parseDocument(frontMatter, { schema: "failsafe" });
  for (const { key, value } of errors.length === 0 && isMap(contents) ? contents.items : [])
    if (isScalar(value)) set(String(key), String(value.value));
  return fields;
}
