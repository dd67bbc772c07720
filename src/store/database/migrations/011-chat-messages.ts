export const chatMessages = `
create table chat_messages (
  offer_id text not null references offers on delete cascade, queue text not null,
  reference text, state text not null, approvers text not null, queued_at text,
  primary key (offer_id, queue)
);
`;
