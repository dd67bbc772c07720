import { HoldfastError } from "../domain/errors.js";
import { LIMITS } from "../domain/limits.js";
import { withoutCredentials } from "../domain/repository.js";
import { GitError, runGit, settingsOf } from "./git.js";

interface CloneRequest {
  repo: string;
  ref?: string;
  environment: Readonly<Record<string, string>>;
  signal?: AbortSignal;
}

/** Hides the user and password, and the query, of every URL in a text. */
const withoutSecretsInUrls = (text: string): string =>
  text.replace(/([a-z][a-z0-9+.-]{0,30}:\/\/)\S*@/gi, "$1").replace(/(:\/\/[^\s?]*)\?[^\s']*/g, "$1");

export async function cloneInto(dir: string, { repo, ref, environment, signal }: CloneRequest): Promise<void> {
  const refuse = (reason: string): HoldfastError => {
    const source = `${withoutSecretsInUrls(repo)}${ref === undefined ? "" : ` at ${ref}`}`;
    const advice = "check the address, the ref and that git can reach it without a prompt";
    return new HoldfastError("clone_failed", `Could not clone ${source} (${reason}); ${advice}.`);
  };
  if (/^-|^[\w+.-]+::|\p{Cc}/u.test(repo)) throw refuse("that is not the address of a repository");
  if (ref !== undefined && /^[-+]|[\p{Cc} :*?[\\~^]/u.test(ref)) throw refuse("that is not the name of a ref");

  const deadline = AbortSignal.timeout(LIMITS.workspace.cloneMs);
  const git = (...args: string[]) =>
    runGit([...settingsOf({ "core.hooksPath": "/dev/null", "core.fsmonitor": "" }), ...args], {
      cwd: dir,
      signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
      environment: {
        ...environment,
        GIT_ALLOW_PROTOCOL: "file:git:http:https:ssh",
        GIT_TERMINAL_PROMPT: "0",
        GCM_INTERACTIVE: "never",
        SSH_ASKPASS_REQUIRE: "never",
        LC_ALL: "C",
      },
    });

  try {
    // Hard links would let a command in the clone damage the objects of a local source.
    await git("clone", "--quiet", "--no-hardlinks", "--origin=origin", "--", repo, ".");
    if (ref !== undefined) {
      await git("checkout", "--quiet", ref, "--").catch(async (error: unknown) => {
        if (!(error instanceof GitError)) throw error;
        // A clone brings only branches and tags, not a pull request's ref or a commit on no branch.
        await git("fetch", "--quiet", "--", "origin", ref);
        await git("checkout", "--quiet", "--detach", "FETCH_HEAD");
      });
    }
    // The agent can read .git/config, so a token in the address must not stay there.
    if (/^https?:/i.test(repo) && withoutCredentials(repo) !== repo) {
      await git("remote", "set-url", "--", "origin", withoutCredentials(repo));
    }
  } catch (error) {
    signal?.throwIfAborted();
    if (deadline.aborted) throw refuse(`it took more than ${LIMITS.workspace.cloneMs / 60_000} minutes`);
    if (!(error instanceof GitError)) throw error;
    throw refuse(
      withoutSecretsInUrls(error.message)
        .replace(/^(fatal|error): /gm, "")
        .replace(/\s+/g, " "),
    );
  }
}
