/** Written in the SQL that SQLite and Postgres share. A released migration is never edited. */
export const safeDefaults = `
alter table sessions add column inherited text;

alter table execution_inputs add column mode text;
update execution_inputs set mode = 'plan' where definition like '%"mode":"plan"%';
alter table execution_inputs add column push_command text;

alter table notes add column steering boolean not null default false;
-- Format 1 had only two other notes that belonged to an execution.
update notes set steering = true where execution_id is not null
  and text not like '"You have not handed over a valid result.%' and text not like '"The store was restored from%';

create table witnesses (host_id text primary key, number integer not null, identity text not null);

create table past_changes (place text not null, began_at text not null, ended_at text not null);
create index past_changes_by_end on past_changes (ended_at);

alter table calls add column reply text;

-- File review.
alter table spans add column detail text;

create table session_files (
  session_id text not null references sessions on delete cascade, path_digest text not null, path text not null,
  seen_version text, written boolean not null, primary key (session_id, path_digest)
);

create table saved_files (
  execution_id text not null references executions on delete cascade, lease integer not null,
  position integer not null, kind text not null, tree text not null, saved_at text not null,
  primary key (execution_id, position)
);

create table first_commits (execution_id text primary key references executions on delete cascade, detail text not null);
`;
