export const cronDialect = `
alter table schedules add column dialect text not null default 'temporal';
`;
