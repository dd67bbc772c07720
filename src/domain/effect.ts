/** What a call would do, in the terms that policy judges. Paths are workspace-relative, with symlinks resolved. */
export type Effect =
  | { kind: "none" }
  | {
      kind: "read";
      path: string;
      /** The call shows the names of files, and nothing of what they hold. */
      namesOnly?: boolean;
      /** The path as the call gave it, which may be a link. */
      named?: string;
      /** Set for a file in the session's temp directory, whose `path` is the absolute one that commands know. */
      hostPath?: string;
    }
  | {
      kind: "write";
      path: string;
      /** Everything below the path goes too. */
      recursive?: boolean;
      /** A sentence on why the bytes that this destroys cannot be saved first. A person must then approve the call. */
      irreversible?: string;
      /** The call's result depends on what the file holds, so it counts as a read too. */
      reads?: boolean;
      named?: string;
      hostPath?: string;
      /** No review shows the file, and a command with no sandbox may load it, as from a cache in its TMPDIR. */
      unconfined?: boolean;
    }
  | { kind: "shell"; command: string; confinement: "none" | "sandboxed" | "leaves_sandbox" }
  | { kind: "mcp"; server: string; tool: string }
  | { kind: "fetch"; url: string }
  /** Lets sandboxed commands connect to one more `name` or `name:port`. */
  | { kind: "host"; host: string }
  /** Runs an extension's code: one tool of an approved revision, or, with no `tool`, a test or an activation. */
  | { kind: "extension"; extension: string; revision: string; tool?: string; sandboxed: boolean }
  /** Something that no rule can describe. It is always put to a person. */
  | { kind: "opaque"; explanation: string };

export type Judgement =
  | { kind: "allow"; explanation: string }
  | { kind: "deny"; explanation: string }
  | { kind: "ask"; explanation: string; terms: ApprovalTerms };

export interface ApprovalTerms {
  /** How many different people must approve. */
  approvers: number;
  /** Whether the person who submitted the execution is barred from approving. */
  notSubmitter: boolean;
  /** Whether `approve_all` may answer it. */
  grantable: boolean;
  /** The narrow rules that "always allow" would store, one to a line, where they would have let the call run. */
  suggestedRule?: string;
}
