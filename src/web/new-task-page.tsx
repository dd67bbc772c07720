import { useLayoutEffect, useRef } from "preact/hooks";
import type { ExecutionRequest } from "../client/index.js";
import { LIMITS } from "../domain/limits.js";
import { visibleLine } from "../domain/visible.js";
import { hasRole, useAccount } from "./account.js";
import { useMutation, useQuery } from "./api-hooks.js";
import { Button, Checkbox, Segments, TextField, VERBATIM } from "./components/controls.js";
import { ErrorMessage } from "./components/status.js";
import { useFormDraft } from "./form-draft.js";
import { navigate } from "./router.js";
import { PLAN_LABEL, RunOptionFields, toRequestOptions } from "./run-options.js";

type WorkspaceKind = "path" | "repo" | "empty";

const WORKSPACE_KINDS: Record<string, WorkspaceKind> = { "A repository": "repo", Empty: "empty" };
const OPERATOR_WORKSPACE_KINDS: typeof WORKSPACE_KINDS = { "A directory": "path", ...WORKSPACE_KINDS };

const BLANK_TASK = {
  message: "",
  path: "",
  worktree: false,
  repo: "",
  ref: "",
  agent: "",
  model: "",
  preset: "",
  plan: false,
};

type Task = typeof BLANK_TASK & { workspaceKind: WorkspaceKind };

function toRequest({
  message,
  workspaceKind,
  path,
  worktree,
  repo,
  ref,
  agent,
  model,
  preset,
  plan,
}: Task): ExecutionRequest {
  const workspaces = {
    path: { path: path.trim(), worktree: worktree || undefined },
    repo: { repo: repo.trim(), ref: ref.trim() || undefined },
    empty: undefined,
  };
  return {
    message: message.trim(),
    workspace: workspaces[workspaceKind],
    agent: agent || undefined,
    mode: plan ? "plan" : undefined,
    ...toRequestOptions({ model, preset: agent ? "" : preset }),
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
  const { fields, idempotencyKey, change, clear } = useFormDraft<Task>("task", {
    ...BLANK_TASK,
    workspaceKind: me.operator ? "path" : "repo",
  });
  const { workspaceKind } = fields;
  const bindText = (name: "message" | "path" | "repo" | "ref" | "agent") => ({
    value: fields[name],
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => change({ [name]: currentTarget.value }),
  });
  const bindBox = (name: "worktree" | "plan") => ({
    checked: fields[name],
    onChange: () => change({ [name]: !fields[name] }),
  });
  const { mutate, isBusy, error } = useMutation();
  const task = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => task.current?.focus(), []);

  const { value: known } = useQuery(async () => {
    const [agents, instances, runs] = await Promise.all([
      client.agents.list({ limit: LIMITS.inbox.agentChoices }),
      client.instances.list({ limit: LIMITS.inbox.agentChoices }),
      client.executions.list(),
    ]);
    const workspaces = runs.items.map(({ workspace }) => workspace);
    const used = (values: (string | undefined)[]) => [...new Set(values.flatMap((value) => value ?? []))];
    const paths = used(workspaces.map(({ path, worktree }) => worktree?.source ?? path)).filter(
      (path) => !/\/sessions\/ses_\w+$/.test(path),
    );
    return { agents: agents.items, instances: instances.items, paths, repos: used(workspaces.map(({ repo }) => repo)) };
  }, []);
  const renderOptions = (items: { id: string; name: string }[] = []) =>
    items.map(({ id, name }) => (
      <option key={id} value={id}>
        {visibleLine(name)}
      </option>
    ));

  function onSubmit(event: Event): void {
    event.preventDefault();
    void mutate(async () => {
      const { session_id: id } = await client.executions.create(toRequest(fields), { idempotencyKey });
      clear();
      navigate({ page: "sessions", id });
    });
  }

  return (
    <form class="panel form" onSubmit={onSubmit}>
      <label class="field">
        Task
        <textarea
          ref={task}
          {...bindText("message")}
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
        <Segments
          options={workspaceKinds}
          value={workspaceKind}
          onChange={(workspaceKind) => change({ workspaceKind })}
        />
      </fieldset>
      {workspaceKind === "path" && (
        <TextField
          label="Directory on the worker"
          {...bindText("path")}
          required
          list="used"
          placeholder="/home/you/project"
          {...VERBATIM}
        />
      )}
      {workspaceKind === "path" && (
        <Checkbox label="Work in a new worktree, on its own branch" {...bindBox("worktree")} />
      )}
      {workspaceKind === "repo" && (
        <div class="pair">
          <TextField
            label="Repository to clone"
            {...bindText("repo")}
            required
            list="used"
            placeholder="https://…"
            {...VERBATIM}
          />
          <TextField label="Branch or commit (optional)" {...bindText("ref")} {...VERBATIM} />
        </div>
      )}
      <datalist id="used">
        {(workspaceKind === "path" ? known?.paths : known?.repos)?.map((value) => (
          <option key={value} value={value} />
        ))}
      </datalist>
      <label class="field">
        Agent
        <select {...bindText("agent")}>
          <option value="">Default</option>
          {renderOptions(known?.agents)}
          {Boolean(known?.instances.length) && <optgroup label="Instances">{renderOptions(known?.instances)}</optgroup>}
        </select>
      </label>
      <RunOptionFields
        options={fields}
        defaults={{ model: null, preset: fields.agent ? null : "ask" }}
        onChange={change}
      />
      <Checkbox label={PLAN_LABEL} {...bindBox("plan")} />
      <ErrorMessage error={error} />
      <div class="buttons end">
        <Button label="Start" look="primary" type="submit" aria-disabled={isBusy} />
      </div>
    </form>
  );
}
