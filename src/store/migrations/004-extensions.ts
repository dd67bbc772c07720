/** An owner is a session or an agent. `session_id` repeats a session's id, so that its rows go with it. */
export const extensions = `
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
