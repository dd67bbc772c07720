import { expect, test } from "vitest";
import { ProjectFiles } from "../../src/turn/project-files.js";
import { expandSkillCall, listSkills } from "../../src/turn/skills.js";
import { tempDir } from "../support/temp-dir.js";

const FILE = ".claude/skills/tidy/SKILL.md";
const parse = async (text: string) => (await listSkills(tempDir({ [FILE]: text })))[0];

test.each([
  ["description: Use when: asked", "Use when: asked"],
  ["description: Use when: asked,\n  or told", "Use when: asked, or told"],
  ['description: "Quoted: yes"\nargument-hint: [a] [b]', "Quoted: yes"],
  ["description: >-\n  Folded\n  text: yes\nother: a: b", "Folded text: yes"],
  ["description: |\n\tWith\n\ttabs", "With tabs"],
  ["description:\n  On the\n  next lines", "On the next lines"],
  ["description: [beta] Tidies", "[beta] Tidies"],
  ['description: "Tidy" it', '"Tidy" it'],
  ["description: *Always* use `this`", "*Always* use `this`"],
  ['{"description": "As JSON"}', "As JSON"],
  ["Description:No space", "No space"],
  ["  description: Indented\n  license: MIT", "Indented"],
  ["# A comment\nmetadata:\n  name: inner\n  description: inner\ndescription: Outer", "Outer"],
  ["description: Tidies.\nwhen_to_use: Before a commit.", "Tidies. Before a commit."],
  ["allowed-tools:\n- Read", "The body"],
])("the front matter %j is read, however the file was saved", async (frontMatter, description) => {
  const text = `---\n${frontMatter}\n---\n# The body\n`;
  for (const saved of [text, `\uFEFF${text.replaceAll("\n", "\r\n")}`, `\n${text}`])
    expect(await parse(saved)).toMatchObject({ name: "tidy", description, forModel: true, forUser: true });
});

test("empty front matter, a name of several words and a hint in brackets are read", async () => {
  expect(await parse("---\n---\nFirst line")).toMatchObject({ name: "tidy", description: "First line" });
  expect(await parse("---\nname: Tidy Up\nargument-hint: [file]\n---")).toMatchObject({
    name: "Tidy-Up",
    argumentHint: "[file]",
  });
});

test.each([
  ["disable-model-invocation: true", false],
  ['disable-model-invocation: "True"', false],
  ["disable_model_invocation: yes # risky", false],
  ["description: Use when: asked\ndisable-model-invocation: true", false],
  ["{ name: tidy, disable-model-invocation: true }", false],
  ["disable-model-invocation: false", true],
])("with %j, whether the model is told of a skill is %s", async (frontMatter, forModel) => {
  expect(await parse(`---\n${frontMatter}\n---\nBody`)).toMatchObject({ forModel, forUser: true });
});

test("Codex's way of keeping a skill from the model holds too", async () => {
  const policy = "policy:\n  allow_implicit_invocation: false\n";
  const dir = tempDir({ [FILE]: "Body", ".claude/skills/tidy/agents/openai.yaml": policy });
  expect(await listSkills(dir)).toMatchObject([{ forModel: false }]);
});

test("only the start of a message calls a skill, by its name or its folder's, and its arguments stay text", async () => {
  const project = await ProjectFiles.open(
    tempDir({
      [FILE]: "---\nname: clean\n---\nAll: $ARGUMENTS. Second: $ARGUMENTS[1].",
      ".claude/skills/inner/SKILL.md": "---\nuser-invocable: false\n---\nBody",
    }),
  );
  for (const name of ["clean", "TIDY"])
    expect(await expandSkillCall(project, `/${name} $& "b c"`)).toMatch(/\n\nAll: \$& "b c"\. Second: b c\.$/);
  for (const message of ["/inner", "/absent", "/clean/file is gone", "/cleaner", "Run /clean"])
    expect(await expandSkillCall(project, message)).toBe(message);
});
