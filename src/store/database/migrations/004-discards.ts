export const discards = `
create table discards (
  id text primary key, execution_id text not null references executions on delete cascade, path text not null,
  alive_at text not null, stage text not null, done integer not null, total integer not null
);
`;
