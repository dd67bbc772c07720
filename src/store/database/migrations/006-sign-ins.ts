export const signIns = `
alter table tokens add column subject text;
alter table tokens add column expires_at text;
`;
