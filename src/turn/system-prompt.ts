// The system prompt of a turn. It is stored, and not built anew, so that a provider's cache keeps the conversation.
import { machine, release, type } from "node:os";
import { resolve } from "node:path";
import { computeDigest } from "../domain/ids.js";
import { LIMITS } from "../domain/limits.js";
import { isWithin } from "../domain/paths.js";
import { findWorktree } from "../domain/records.js";
import { firstChars } from "../domain/text.js";
import { visibleLine } from "../domain/visible.js";
import { addNote } from "../store/notes.js";
import { findPrompt, savePrompt } from "../store/prompts.js";
import type { PromptRecord } from "../store/records.js";
import { loadSandboxLimits } from "../tools/files/locate.js";
import type { ToolScope } from "../tools/tool.js";
import { type GitState, readGitState } from "../workspace/git-state.js";
import type { TurnContext } from "./context.js";
import { buildInstructions } from "./instructions.js";
import { findProjectRepository } from "./project-files.js";
import { describeWorktree } from "./worktree.js";

const MAX_LINE_CHARS = 300;

/** What can change comes last. The place is not stored, since a session can move to another host. */
export async function loadSystemPrompt(turn: TurnContext): Promise<string> {
  const stored = await findPrompt(turn.store, turn.session.id);
  const { instructions, opening } =
    stored?.executionId === turn.execution.id ? stored : await renewPrompt(turn, stored);
  const system = type() === "Darwin" ? `macOS (Darwin ${release()})` : type();
  const place = [
    `Working directory: ${visibleLine(turn.scope.workspaceDir)}`,
    ...describeWorktree(turn.session.workspace),
    `System: ${system}, ${machine()}`,
    "Temporary files: under $TMPDIR, which the file tools take as it is written",
  ];
  return turn.mask.text(`${instructions}

# What needs approval

${toList(turn.policy.describe())}

# Where you are

${toList(place)}

When this conversation began:

${opening}`);
}

/**
 * An execution reads the project's files again. The date and git stay as the session first saw them, and a new day,
 * branch or commit is told at the end of the conversation.
 */
async function renewPrompt(turn: TurnContext, earlier: PromptRecord | undefined): Promise<PromptRecord> {
  const { scope, input, mask } = turn;
  const { agent, workspaceDir, home, sessionId, executionId } = scope;
  const subdirectory = findWorktree(turn.session.workspace)?.subdirectory;
  const [instructions, { digest, text }] = await Promise.all([
    buildInstructions({ agent, workspaceDir, home, subdirectory, wantsOutput: input.outputSchema !== null }),
    describePresent(turn),
  ]);
  const prompt = {
    executionId,
    instructions: mask.text(instructions),
    opening: earlier?.opening ?? mask.text(text),
    digest,
  };
  await turn.write(async (locked) => {
    await savePrompt(locked, sessionId, prompt);
    if (!earlier || earlier.digest === digest) return;
    const news = `[This is how things stand now. It needs no answer.]\n${mask.text(text)}`;
    await addNote(locked, { sessionId, executionId: null, text: news });
  });
  return prompt;
}

/** `digest` leaves out what the model does itself all the time, such as changing files. */
async function describePresent({ store, policy, scope }: TurnContext) {
  const { workspaceDir, home, environment } = scope;
  const repository = await findProjectRepository(workspaceDir, home);
  const git = repository && (await readGitState(repository, { cwd: workspaceDir, environment }));
  const date = formatDate(new Date(store.now()), environment.TZ);
  const remembered = policy.describeRemembered();
  const facts = [
    `Date: ${date}`,
    ...(remembered ? [`People had also allowed: ${remembered}`] : []),
    repository ? `Git repository: ${visibleLine(repository.top)}` : "This is not a git repository.",
  ];
  return {
    digest: computeDigest([date, git?.branch, git?.unfinished, git?.commits[0]].join()),
    text: [toList(facts), ...(git ? describeGit(git, scope) : [])].join("\n"),
  };
}

function describeGit({ branch, unfinished, status, commits }: GitState, scope: ToolScope): string[] {
  const quote = (lines: string[]) => lines.map((line) => `    ${visibleLine(firstChars(line, MAX_LINE_CHARS))}`);
  const [tracking = "", ...changes] = status ?? [];
  const listed = changes.slice(0, LIMITS.prompt.changedFiles).filter((line) => mayBeNamed(line, scope));
  const unlisted = changes.length - listed.length;
  return [
    ...(branch ? [`- Branch: ${visibleLine(branch)}`] : status ? ["- No branch: HEAD is detached."] : []),
    ...(unfinished ? [`- A ${unfinished} is in progress.`] : []),
    status ? `- Status: ${changes.length > 0 ? "uncommitted changes" : "clean"}` : "- Git did not give its status.",
    ...(status ? quote([tracking, ...listed]) : []),
    ...(unlisted > 0 ? quote([`and ${unlisted} more`]) : []),
    ...(commits.length > 0 ? ["- Latest commits:", ...quote(commits)] : []),
  ];
}

/** Whether the model could have listed the files on a line of the status. Git puts an unusual name in quotes. */
function mayBeNamed(line: string, scope: ToolScope): boolean {
  const paths = line.slice(3).replaceAll('"', "").split(" -> ");
  const isHidden = (path: string) =>
    loadSandboxLimits(scope).hidden.some((dir) => isWithin(dir, resolve(scope.workspaceDir, path)));
  return paths.every((path) => scope.mayRead(path, { namesOnly: true }) && !isHidden(path));
}

/** In the zone of the person's commands. `TZ` may also hold a rule or a path, which `Intl` cannot read. */
function formatDate(now: Date, zone: string | undefined): string {
  try {
    const timeZone = zone?.replace(/^:/, "") || undefined;
    return `${now.toLocaleDateString("sv", { timeZone })} (${now.toLocaleDateString("en", { timeZone, weekday: "long" })})`;
  } catch {
    return formatDate(now, "UTC");
  }
}

const toList = (lines: string[]): string => lines.map((line) => `- ${line}`).join("\n");
