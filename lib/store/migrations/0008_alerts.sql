-- One row for each fault of Tomte's own, from its first sign until its all-clear is out.
CREATE TABLE alerts (
    subject TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

CREATE INDEX outbox_by_time ON outbox (due_at);
CREATE INDEX notices_retried ON notices (lane) WHERE delivery = 'pending' AND attempts > 1;
CREATE INDEX usage_failed ON usage (at) WHERE failed = 1;
CREATE INDEX usage_answered ON usage (model, at) WHERE failed = 0;
CREATE INDEX events_direct ON events (seq) WHERE body LIKE '%"audience":{"person":%';
