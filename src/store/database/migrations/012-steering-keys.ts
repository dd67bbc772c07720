export const steeringKeys = `
create table steering_keys (
  execution_id text not null references executions on delete cascade, idempotency_key text not null,
  request_digest text not null, primary key (execution_id, idempotency_key)
);
`;
