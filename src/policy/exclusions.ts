// What the sandbox preset leaves to a person: commands that change something elsewhere, which no undo takes back, and
// a shell that runs a download.
import type { Command } from "./bash/command.js";
import type { Script } from "./bash/script.js";
import { literal, programName, UNKNOWN_WORD } from "./bash/word.js";
import { isShell } from "./bash/wrappers.js";
import { matchLoosely, type Pattern } from "./match.js";

/** By program. A `+` joins the words of one subcommand. */
const SUBCOMMANDS: Record<string, string> = {
  git: "push send-email lfs+push subtree+push",
  "npm pnpm yarn bun": "publish unpublish deprecate dist-tag+add dist-tag+rm owner+add owner+rm npm+publish",
  "cargo poetry uv hatch flit pdm deno jsr lerna changeset vsce gradle gradlew": "publish yank",
  "gem docker podman": "push yank compose+push",
  twine: "upload",
  dotnet: "nuget+push",
  "mvn mvnw": "deploy clean+deploy",
  gh: `pr+create pr+merge pr+close pr+comment pr+edit pr+review issue+create issue+close issue+comment issue+edit
    issue+delete release+create release+delete release+upload repo+create repo+delete repo+edit gist+create
    secret+set workflow+run api+-X api+--method api+-f api+-F`,
  "terraform tofu terragrunt": "apply destroy import",
  pulumi: "up destroy",
  kubectl: "apply create delete drain patch replace scale rollout+restart rollout+undo",
  helm: "install upgrade uninstall rollback push",
  aws: "s3+cp s3+mv s3+rm s3+sync cloudformation+deploy",
  gcloud: "app+deploy functions+deploy run+deploy",
  "cdk firebase fly flyctl netlify sam serverless vercel wrangler": "deploy destroy --prod",
};

const PATTERNS = new Map(
  Object.entries(SUBCOMMANDS).flatMap(([programs, subcommands]) =>
    programs.split(" ").map((program): [string, Pattern[]] => {
      const lists = subcommands.split(/\s+/).map((subcommand) => [program, ...subcommand.split("+")]);
      return [program, lists.map((words) => ({ kind: "command", words, variables: [], exact: false }))];
    }),
  ),
);

function publishes({ words: given }: Command): boolean {
  const isModule = /^python[\d.]*$/.test(programName(given[0])) && given[1]?.value === "-m";
  const [name, ...args] = given.slice(isModule ? 2 : 0);
  // A package runner takes a version after the name.
  const program = programName(name).replace(/@.*/, "");
  const command = { words: [literal(program), ...args] };
  return PATTERNS.get(program)?.some((pattern) => matchLoosely(pattern, command) === "yes") ?? false;
}

/** Tells why the preset leaves out a command of this script, if it does. A package runner goes with what it starts. */
export function createExclusionCheck({ commands }: Script): (command: Command) => string | undefined {
  const found = new Set(commands.filter(publishes).map((each) => (each.launched ? each.within?.words : each.words)));
  const downloads = commands.some(({ words }) => /^(?:curl|wget)$/.test(programName(words[0])));
  const startsUnknown = new Set(
    commands.flatMap(({ words, within }) => (words[0] === UNKNOWN_WORD && within ? [within.words] : [])),
  );
  return ({ words, within }) => {
    if (found.has(words) || (within && found.has(within.words))) return "changes things beyond the sandbox";
    const runsDownload = downloads && isShell(words) && startsUnknown.has(within?.words ?? words);
    return runsDownload ? "may run a download that nobody has read" : undefined;
  };
}
