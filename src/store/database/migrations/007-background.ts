/** Written in the SQL that SQLite and Postgres share. A released migration is never edited. */
export const background = `
alter table executions add column background text not null default '[]';
alter table executions add column interrupted text not null default '[]';
alter table executions add column seen_note integer not null default 0;
create index executions_background on executions (id) where background <> '[]';
`;
