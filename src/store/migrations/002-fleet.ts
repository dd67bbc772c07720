/** Only `workers` has rows on SQLite, where the home holds the rest. */
export const fleet = `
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
`;
