/** Written in the SQL that SQLite and Postgres share. A released migration is never edited. */
export const records = `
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

create table instances (
  id text primary key, org_id text not null references orgs, agent_id text not null references agents, name text,
  variables text not null, sealed_secrets text, created_at text not null, updated_at text not null, deleted_at text
);
create index instances_by_agent on instances (agent_id);

create table sessions (
  id text primary key, org_id text not null references orgs, instance_id text not null references instances,
  harness text not null, driver text not null, engine_thread_id text not null, engine_state text not null,
  workspace text not null, workspace_dir text, host_id text, lease integer not null, created_at text not null
);

create table executions (
  id text primary key, org_id text not null, session_id text not null references sessions on delete cascade,
  position integer not null, agent_id text not null, instance_id text not null, phase text not null,
  turn_seq integer not null, requested text, turn_open text not null, stalled_turns integer not null,
  seal text, seal_spent_by text, drift_accepted_by text, granted_tools text not null, usage text not null,
  last_event_id integer not null, last_call_position integer not null,
  idempotency_key text, request_digest text not null,
  created_at text not null, started_at text, deadline_at text, moved_at text not null, swept_at text, ended_at text,
  title text not null, submitter text not null, error text not null, engine_state text not null,
  result text not null, output text not null,
  unique (session_id, position), unique (org_id, idempotency_key)
);
create index executions_by_age on executions (org_id, created_at, id);
create index executions_open on executions (phase) where ended_at is null;

create table execution_inputs (
  execution_id text primary key references executions on delete cascade, sealed_environment text, model text,
  agent_file text, definition text not null, operator_policy text not null, output_schema text not null,
  message text not null, attachments text not null
);

create table calls (
  id text primary key, session_id text not null, execution_id text not null references executions on delete cascade,
  position integer not null, state text not null, run_number integer not null, cleared_by text,
  may_have_run text not null, in_engine text not null, delivered text not null, host_id text,
  streamed_offset double precision not null, parent_call_id text, created_at text not null, updated_at text not null,
  request_key text not null, tool text not null, hold text not null, approvers text not null, comment text not null,
  prepared text not null, rationale text not null, message text not null, args text not null,
  edited_args text not null, outcome text not null,
  unique (execution_id, position)
);
create index calls_by_state on calls (execution_id, state);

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
  action text not null, accept_drift text not null, always_allow text not null, created_at text not null,
  comment text not null, edited_args text not null
);
create index decisions_by_offer on decisions (offer_id);
create index decisions_by_age on decisions (org_id, created_at, id);

create table events (
  execution_id text not null references executions on delete cascade, id integer not null, at text not null,
  body text not null, primary key (execution_id, id)
);

create table notes (
  id text primary key, session_id text not null references sessions on delete cascade, execution_id text,
  position integer not null, delivered text not null, text text not null, unique (session_id, position)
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
create index change_decisions_by_execution on change_decisions (execution_id);

create table audit (
  id text primary key, org_id text not null, execution_id text, actor_name text not null, action text not null,
  created_at text not null, detail text not null
);
create index audit_by_age on audit (org_id, created_at, id);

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
`;
