/** Written in the SQL that SQLite and Postgres share. A released migration is never edited. */
export const initial = `
create table orgs (id text primary key, name text not null unique, created_at text not null);
insert into orgs values ('org_local', 'local', '1970-01-01T00:00:00.000Z');

create table tokens (
  id text primary key, org_id text not null references orgs, name text not null, role text not null,
  hash text not null unique, created_by text not null, created_at text not null, revoked_at text
);

create table agents (
  id text primary key, org_id text not null references orgs, name text, definition text not null,
  created_at text not null, updated_at text not null, deleted_at text
);
create index agents_stored on agents (org_id, name) where name is not null;

create table instances (
  id text primary key, org_id text not null references orgs, agent_id text not null references agents, name text,
  variables text not null, sealed_secrets text, created_at text not null, updated_at text not null, deleted_at text
);
create index instances_by_agent on instances (agent_id);
create index instances_stored on instances (org_id) where name is not null;

create table sessions (
  id text primary key, org_id text not null references orgs, instance_id text not null references instances,
  harness text not null, driver text not null, engine_thread_id text not null, engine_state text not null,
  workspace text not null, workspace_dir text, host_id text, lease integer not null, created_at text not null,
  opener text not null
);
create index sessions_by_age on sessions (created_at);
create index sessions_by_instance on sessions (instance_id);

create table executions (
  id text primary key, org_id text not null, session_id text not null references sessions on delete cascade,
  position integer not null, agent_id text not null, instance_id text not null, phase text not null,
  turn_seq integer not null, requested text, turn_open boolean not null, stalled_turns integer not null,
  seal text, seal_spent_by text, drift_accepted_by text, granted_tools text not null, usage text not null,
  last_event_id integer not null, last_call_position integer not null,
  idempotency_key text, request_digest text not null,
  created_at text not null, started_at text, deadline_at text, moved_at text not null, swept_at text, ended_at text,
  title text not null, submitter text not null, error text not null, engine_state text not null,
  result text not null, output text not null,
  unique (session_id, position), unique (org_id, idempotency_key)
);
create index executions_by_age on executions (org_id, created_at, id);
create index executions_by_phase on executions (org_id, phase, created_at, id);
create index executions_open on executions (phase) where ended_at is null;
create index executions_by_instance on executions (instance_id);
create index executions_at_work on executions (session_id) where turn_open = true;
create index executions_asked on executions (requested) where requested is not null;
create index executions_timed on executions (deadline_at) where ended_at is null and deadline_at is not null;

create table execution_inputs (
  execution_id text primary key references executions on delete cascade, sealed_environment text, model text,
  agent_file text, definition text not null, operator_policy text not null, output_schema text not null,
  message text not null, attachments text not null
);

create table calls (
  id text primary key, session_id text not null, execution_id text not null references executions on delete cascade,
  position integer not null, state text not null, run_number integer not null, cleared_by text,
  may_have_run boolean not null, in_engine boolean not null, delivered boolean not null, host_id text,
  streamed_offset double precision not null, parent_call_id text, created_at text not null, updated_at text not null,
  request_key text not null, tool text not null, hold text not null, approvers text not null, comment text not null,
  prepared text not null, rationale text not null, message text not null, args text not null,
  edited_args text not null, outcome text not null,
  unique (execution_id, position)
);
create index calls_by_state on calls (execution_id, state);
create index calls_in_doubt on calls (id) where may_have_run = true;

create table offers (
  id text primary key, org_id text not null, session_id text not null,
  execution_id text not null references executions on delete cascade, call_id text not null,
  position integer not null, state text not null, snapshot text not null, binding text not null,
  created_at text not null, expires_at text, closed_at text,
  terms text not null, approvers text not null, shown text not null
);
create index offers_by_execution on offers (execution_id, state);
create index offers_open on offers (org_id, created_at, position, id) where closed_at is null;
create index offers_expiring on offers (expires_at) where closed_at is null and expires_at is not null;
create unique index offers_one_open_per_call on offers (call_id) where closed_at is null;

create table decisions (
  id text primary key, org_id text not null, execution_id text not null,
  offer_id text not null references offers on delete cascade, actor_id text not null, actor_name text not null,
  action text not null, accept_drift boolean not null, always_allow boolean not null, created_at text not null,
  comment text not null, edited_args text not null
);
create index decisions_by_offer on decisions (offer_id);
create index decisions_by_execution on decisions (execution_id, created_at, id);
create index decisions_by_age on decisions (org_id, created_at, id);

create table events (
  execution_id text not null references executions on delete cascade, id integer not null, at text not null,
  body text not null, primary key (execution_id, id)
);

create table notes (
  id text primary key, session_id text not null references sessions on delete cascade, execution_id text,
  position integer not null, delivered boolean not null, text text not null, unique (session_id, position)
);

create table spans (
  execution_id text not null references executions on delete cascade, session_id text not null,
  lease integer not null, turn_seq integer not null, snapshot_before text not null, snapshot_after text,
  started_at text not null, ended_at text, primary key (execution_id, lease)
);
create index spans_by_session on spans (session_id, lease);

create table change_decisions (
  id text primary key, org_id text not null, execution_id text not null references executions on delete cascade,
  action text not null, actor_name text not null, created_at text not null, detail text not null
);
create index change_decisions_by_execution on change_decisions (execution_id, created_at, id);
create index change_decisions_by_age on change_decisions (org_id, created_at, id);

create table audit (
  id text primary key, org_id text not null, execution_id text, actor_name text not null, action text not null,
  created_at text not null, detail text not null
);
create index audit_by_age on audit (org_id, created_at, id);
create index audit_by_execution on audit (execution_id, created_at, id);

create table workspace_locks (
  execution_id text primary key references executions on delete cascade, host_id text not null, path text not null,
  unique (host_id, path)
);

create table rules (
  id text primary key, org_id text not null references orgs, scope text not null, rule text not null,
  created_by text not null, created_at text not null, unique (org_id, scope, rule)
);

create table outbox (
  id text primary key, kind text not null, attempts integer not null, due_at text not null,
  created_at text not null, payload text not null
);
create index outbox_due on outbox (kind, due_at);

-- A fleet. On SQLite only workers has rows, and the home holds the rest.
create table workers (
  id text primary key, host_id text not null, hostname text not null, task_queue text not null,
  harnesses text not null, manifest text not null, started_at text not null, in_touch_since text not null,
  last_seen_at text not null, draining_since text, stopped_at text
);
create index workers_by_host on workers (host_id);

create table fingerprints (name text primary key, fingerprint text not null);

create table blob_chunks (
  blob_key text not null, start double precision not null, bytes bytea not null, primary key (blob_key, start)
);

create table checkpoints (
  session_id text not null references sessions on delete cascade, thread_id text not null, namespace text not null,
  checkpoint_id text not null, parent_id text, position integer not null, execution_id text not null,
  encoding text not null, checkpoint_bytes bytea not null, metadata_bytes bytea not null,
  primary key (session_id, thread_id, namespace, checkpoint_id), unique (session_id, thread_id, namespace, position)
);

create table checkpoint_writes (
  session_id text not null references sessions on delete cascade, thread_id text not null, namespace text not null,
  checkpoint_id text not null, task_id text not null, slot integer not null, channel text not null,
  encoding text not null, value_bytes bytea not null,
  primary key (session_id, thread_id, namespace, checkpoint_id, task_id, slot)
);

create table saved_workspaces (
  session_id text primary key references sessions on delete cascade, saved_at text not null, detail text not null
);

create table leftovers (id text primary key, host_id text not null, session_id text not null, detail text not null);
create index leftovers_by_host on leftovers (host_id);

create table errands (
  id text primary key, host_id text not null, created_at text not null, taken_at text,
  payload text not null, outcome text not null
);

-- Operations.
create table rewound_executions (
  execution_id text primary key references executions on delete cascade, rewound_to text
);

create table deleted_sessions (id text primary key, deleted_at text not null, blobs_removed_at text);
create index deleted_sessions_unfinished on deleted_sessions (deleted_at) where blobs_removed_at is null;

create table schedules (
  id text primary key, org_id text not null references orgs, name text not null,
  cron text not null, time_zone text not null, overlap text not null, paused_at text, sealed_environment text,
  due_at text, last_due_at text not null, last_outcome text, created_at text not null, deleted_at text,
  title text not null, submitter text not null, error text not null, payload text not null
);
create unique index schedules_by_name on schedules (org_id, name) where deleted_at is null;
create index schedules_due on schedules (due_at) where due_at is not null;

create table scheduled_runs (
  execution_id text primary key references executions on delete cascade,
  schedule_id text not null references schedules on delete cascade, due_at text not null
);
create index scheduled_runs_by_schedule on scheduled_runs (schedule_id, due_at);

create table counters (series text primary key, total double precision not null);

-- Extensions. An owner is a session or an agent. session_id repeats a session's id, so that its rows go with it.
create table extension_revisions (
  owner_id text not null, revision text not null, session_id text references sessions on delete cascade,
  extension_id text not null, created_at text not null, package_json text not null, primary key (owner_id, revision)
);
create index extension_revisions_by_session on extension_revisions (session_id);

create table extension_bindings (
  owner_id text not null, extension_id text not null, org_id text not null,
  session_id text references sessions on delete cascade, latest text not null, active text, previous text,
  stopped_at text, updated_at text not null, config_json text, previous_config_json text,
  primary key (owner_id, extension_id)
);
create index extension_bindings_by_session on extension_bindings (session_id);

create table extension_leases (
  execution_id text not null references executions on delete cascade, owner_id text not null, revision text not null,
  extension_id text not null, stopped_at text, primary key (execution_id, owner_id, revision)
);

create table extension_sets (
  execution_id text not null references executions on delete cascade, position integer not null, digest text not null,
  call_id text, created_at text not null, members_json text not null, primary key (execution_id, position)
);

create table extension_runs (
  id text primary key, execution_id text not null references executions on delete cascade, org_id text not null,
  owner_id text not null, extension_id text not null, deadline_at text not null, stopped_at text
);

create table extension_safe_modes (org_id text primary key, set_by text not null, set_at text not null);
`;
