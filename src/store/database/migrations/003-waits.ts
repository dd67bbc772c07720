/** Written in the SQL that SQLite and Postgres share. A released migration is never edited. */
export const waits = `
alter table executions add column wait text not null default 'null';
alter table executions add column queued_dir text;
alter table executions add column queued_at text;
create index executions_queued on executions (queued_at, id) where queued_at is not null;

alter table workers add column slots integer;
`;
