import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ExecutionRequest } from "../../client/index.js";
import { LIMITS } from "../../domain/limits.js";
import { visibleLine } from "../../domain/visible.js";
import { hasRole, useAccount } from "../access/account.js";
import { Problem } from "../controls/problem.js";
import { go } from "../frame/route.js";
import { useAct, useLoad } from "../load.js";
import { useSubmit } from "./submission.js";

const PLACES = { path: "A directory", repo: "A repository", empty: "Empty" };

type Place = keyof typeof PLACES;

function requestOf(form: HTMLFormElement, place: Place): ExecutionRequest {
  const fields = new FormData(form);
  const text = (name: string): string | undefined => String(fields.get(name) ?? "").trim() || undefined;
  const workspaces = {
    path: { path: text("path") ?? "" },
    repo: { repo: text("repo") ?? "", ref: text("ref") },
    empty: undefined,
  };
  return {
    message: text("message") ?? "",
    workspace: workspaces[place],
    agent: text("agent"),
    model: text("model"),
    mode: fields.has("plan") ? "plan" : undefined,
  };
}

export function NewTaskPage() {
  const { client, me } = useAccount();
  const places: Place[] = me.operator ? ["path", "repo", "empty"] : ["repo", "empty"];
  const [place, setPlace] = useState<Place>(me.operator ? "path" : "repo");
  const { act, isBusy, error } = useAct();
  const submit = useSubmit();
  const task = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => task.current?.focus(), []);

  const { value: known } = useLoad(async () => {
    const [agents, instances, runs] = await Promise.all([
      client.agents.list({ limit: LIMITS.inbox.agentChoices }),
      client.instances.list({ limit: LIMITS.inbox.agentChoices }),
      client.executions.list(),
    ]);
    const used = (key: "path" | "repo") => [...new Set(runs.items.flatMap(({ workspace }) => workspace[key] ?? []))];
    const paths = used("path").filter((path) => !/\/sessions\/ses_\w+$/.test(path));
    return { agents: agents.items, instances: instances.items, paths, repos: used("repo") };
  }, []);
  const optionsOf = (items: { id: string; name: string }[] = []) =>
    items.map(({ id, name }) => (
      <option key={id} value={id}>
        {visibleLine(name)}
      </option>
    ));

  function onSubmit(event: Event & { currentTarget: HTMLFormElement }): void {
    event.preventDefault();
    const request = requestOf(event.currentTarget, place);
    void act(async () => go({ page: "sessions", id: (await submit(request)).session_id }));
  }

  return (
    <main class="page narrow">
      <div class="page-head">
        <h1>New task</h1>
      </div>
      {hasRole(me, "submitter") ? (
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
            <div class="segments">
              {places.map((each) => (
                <button key={each} type="button" aria-pressed={each === place} onClick={() => setPlace(each)}>
                  {PLACES[each]}
                </button>
              ))}
            </div>
          </fieldset>
          {place === "path" && (
            <label class="field">
              Directory on the worker
              <input
                name="path"
                required
                list="used"
                placeholder="/home/you/project"
                autocapitalize="off"
                spellcheck={false}
              />
            </label>
          )}
          {place === "repo" && (
            <div class="pair">
              <label class="field">
                Repository to clone
                <input
                  name="repo"
                  required
                  list="used"
                  placeholder="https://…"
                  autocapitalize="off"
                  spellcheck={false}
                />
              </label>
              <label class="field">
                Branch or commit (optional)
                <input name="ref" autocapitalize="off" spellcheck={false} />
              </label>
            </div>
          )}
          <datalist id="used">
            {(place === "path" ? known?.paths : known?.repos)?.map((value) => (
              <option key={value} value={value} />
            ))}
          </datalist>
          <div class="pair">
            <label class="field">
              Agent
              <select name="agent">
                <option value="">Default</option>
                {optionsOf(known?.agents)}
                {Boolean(known?.instances.length) && (
                  <optgroup label="Instances">{optionsOf(known?.instances)}</optgroup>
                )}
              </select>
            </label>
            <label class="field">
              Model (optional)
              <input name="model" placeholder="anthropic:… or openai:…" autocapitalize="off" spellcheck={false} />
            </label>
          </div>
          <label class="check">
            <input type="checkbox" name="plan" />
            Only plan: read, and change nothing
          </label>
          <Problem error={error} />
          <div class="buttons end">
            <button type="submit" class="button primary" aria-disabled={isBusy}>
              Start
            </button>
          </div>
        </form>
      ) : (
        <p class="muted">Starting a task takes the submitter role, and yours is {me.role}.</p>
      )}
    </main>
  );
}
