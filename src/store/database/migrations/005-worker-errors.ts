export const workerErrors = `
alter table workers add column error text;
`;
