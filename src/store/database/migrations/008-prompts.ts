export const prompts = `
create table prompts (session_id text primary key references sessions on delete cascade, detail text not null);
`;
