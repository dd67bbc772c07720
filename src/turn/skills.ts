import { isAbsolute, join, relative } from "node:path";
import { parseDocument } from "yaml";
import { LIMITS } from "../domain/limits.js";
import { firstChars } from "../domain/text.js";
import { namesIn, readWorkspaceText } from "./workspace-text.js";

const USUAL_DIRECTORIES = [".agents/skills", ".claude/skills", ".github/skills"];

export interface Skill {
  name: string;
  description: string;
  /** Its `SKILL.md`, relative to the workspace. */
  path: string;
}

/** The skills in the given directories, each a folder of skills or one skill. The first of a name wins. */
export async function findSkills(workspaceDir: string, directories = USUAL_DIRECTORIES): Promise<Skill[]> {
  const skills = new Map<string, Skill>();
  for (const given of directories) {
    const directory = isAbsolute(given) ? relative(workspaceDir, given) : given;
    const names = (await namesIn(workspaceDir, directory)).slice(0, LIMITS.prompt.skillFolders);
    if (names.length === 0) continue;
    for (const folder of [directory, ...names.map((name) => join(directory, name))]) {
      const skill = await readSkill(workspaceDir, folder);
      if (skill && !skills.has(skill.name)) skills.set(skill.name, skill);
      if (skills.size === LIMITS.prompt.skills) return [...skills.values()];
    }
  }
  return [...skills.values()];
}

async function readSkill(workspaceDir: string, folder: string): Promise<Skill | undefined> {
  const file = await readWorkspaceText(workspaceDir, {
    directory: folder,
    name: "SKILL.md",
    maxBytes: LIMITS.prompt.skillHeadBytes,
  });
  if (!file) return undefined;
  const [, frontMatter = "", body = ""] = /^(?:---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$))?(.*)$/s.exec(file.text) ?? [];
  const { name, description } = fieldsOf(frontMatter);
  const firstLine = body.trim().split("\n", 1)[0]?.replace(/^#+/, "");
  return {
    name:
      oneLine(name, LIMITS.prompt.skillNameChars) ||
      oneLine(file.path.split("/").at(-2), LIMITS.prompt.skillNameChars) ||
      "skill",
    description:
      oneLine(description, LIMITS.prompt.skillDescriptionChars) ||
      oneLine(firstLine, LIMITS.prompt.skillDescriptionChars),
    path: file.path,
  };
}

function fieldsOf(frontMatter: string): Record<string, unknown> {
  const document = parseDocument(frontMatter, { schema: "failsafe" });
  if (document.errors.length === 0) return { name: document.get("name"), description: document.get("description") };
  // An unquoted description with a colon in it is not YAML, and is common.
  return Object.fromEntries([...frontMatter.matchAll(/^(\w+):(.*)$/gm)].map(([, key, value]) => [key, value]));
}

function oneLine(value: unknown, maxChars: number): string {
  return typeof value === "string" ? firstChars(value.replace(/\s+/g, " ").trim(), maxChars) : "";
}
