import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ExecutionRequest } from "../client/index.js";
import { LIMITS } from "../domain/limits.js";
import { visibleLine } from "../domain/visible.js";
import { hasRole, useAccount } from "./account.js";
import { useMutation, useQuery, useSubmit } from "./api-hooks.js";
import { Button, Checkbox, Segments, TextField } from "./components/controls.js";
import { ErrorMessage } from "./components/status.js";
import { navigate } from "./router.js";

type WorkspaceKind = "path" | "repo" | "empty";

const WORKSPACE_KINDS: Record<string, WorkspaceKind> = { "A repository": "repo", Empty: "empty" };
const OPERATOR_WORKSPACE_KINDS: typeof WORKSPACE_KINDS = { "A directory": "path", ...WORKSPACE_KINDS };

/** For a field whose text is not prose. */
const VERBATIM = { autocapitalize: "off", spellcheck: false } as const;

function toRequest(form: HTMLFormElement, workspaceKind: WorkspaceKind): ExecutionRequest {
  const fields = new FormData(form);
  const text = (name: string): string | undefined => String(fields.get(name) ?? "").trim() || undefined;
  const workspaces = { path: { path: text("path") ?? "" }, repo: { repo: text("repo") ?? "", ref: text("ref") } };
  return {
    message: text("message") ?? "",
    workspace: workspaceKind === "empty" ? undefined : workspaces[workspaceKind],
    agent: text("agent"),
    model: text("model"),
    mode: fields.has("plan") ? "plan" : undefined,
  };
}

export function NewTaskPage() {
  const { me } = useAccount();
  return (
    <main class="page narrow">
      <div class="page-head">
        <h1>New task</h1>
      </div>
      {hasRole(me, "submitter") ? (
        <TaskForm />
      ) : (
        <p class="muted">Starting a task takes the submitter role, and yours is {me.role}.</p>
      )}
    </main>
  );
}

function TaskForm() {
  const { client, me } = useAccount();
  const workspaceKinds = me.operator ? OPERATOR_WORKSPACE_KINDS : WORKSPACE_KINDS;
  const [workspaceKind, setWorkspaceKind] = useState<WorkspaceKind>(me.operator ? "path" : "repo");
  const { mutate, isBusy, error } = useMutation();
  const submit = useSubmit();
  const task = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => task.current?.focus(), []);

  const { value: known } = useQuery(async () => {
    const [agents, instances, runs] = await Promise.all([
      client.agents.list({ limit: LIMITS.inbox.agentChoices }),
      client.instances.list({ limit: LIMITS.inbox.agentChoices }),
      client.executions.list(),
    ]);
    const used = (key: "path" | "repo") => [...new Set(runs.items.flatMap(({ workspace }) => workspace[key] ?? []))];
    const paths = used("path").filter((path) => !/\/sessions\/ses_\w+$/.test(path));
    return { agents: agents.items, instances: instances.items, paths, repos: used("repo") };
  }, []);
  const renderOptions = (items: { id: string; name: string }[] = []) =>
    items.map(({ id, name }) => (
      <option key={id} value={id}>
        {visibleLine(name)}
      </option>
    ));

  function onSubmit(event: Event & { currentTarget: HTMLFormElement }): void {
    event.preventDefault();
    const request = toRequest(event.currentTarget, workspaceKind);
    void mutate(async () => navigate({ page: "sessions", id: (await submit(request)).session_id }));
  }

  return (
    <form class="panel form" onSubmit={onSubmit}>
      <label class="field">
        Task
        <textarea
          ref={task}
          name="message"
          rows={5}
          required
          placeholder="Fix the failing test"
          onKeyDown={(event) =>
            event.key === "Enter" && (event.ctrlKey || event.metaKey) && task.current?.form?.requestSubmit()
          }
        />
      </label>
      <fieldset class="field">
        <legend>Workspace</legend>
        <Segments options={workspaceKinds} value={workspaceKind} onChange={setWorkspaceKind} />
      </fieldset>
      {workspaceKind === "path" && (
        <TextField
          label="Directory on the worker"
          name="path"
          required
          list="used"
          placeholder="/home/you/project"
          {...VERBATIM}
        />
      )}
      {workspaceKind === "repo" && (
        <div class="pair">
          <TextField
            label="Repository to clone"
            name="repo"
            required
            list="used"
            placeholder="https://…"
            {...VERBATIM}
          />
          <TextField label="Branch or commit (optional)" name="ref" {...VERBATIM} />
        </div>
      )}
      <datalist id="used">
        {(workspaceKind === "path" ? known?.paths : known?.repos)?.map((value) => (
          <option key={value} value={value} />
        ))}
      </datalist>
      <div class="pair">
        <label class="field">
          Agent
          <select name="agent">
            <option value="">Default</option>
            {renderOptions(known?.agents)}
            {Boolean(known?.instances.length) && (
              <optgroup label="Instances">{renderOptions(known?.instances)}</optgroup>
            )}
          </select>
        </label>
        <TextField label="Model (optional)" name="model" placeholder="anthropic:… or openai:…" {...VERBATIM} />
      </div>
      <Checkbox label="Only plan: read, and change nothing" name="plan" />
      <ErrorMessage error={error} />
      <div class="buttons end">
        <Button label="Start" look="primary" type="submit" aria-disabled={isBusy} />
      </div>
    </form>
  );
}
