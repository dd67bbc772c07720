export const applies = `
create table applies (
  session_id text not null references sessions on delete cascade, position integer not null,
  execution_id text not null, snapshot text not null, files_before text not null, files_after text not null,
  state text not null, created_at text not null,
  primary key (session_id, position)
);
`;
