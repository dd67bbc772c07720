export const operations = `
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
`;
