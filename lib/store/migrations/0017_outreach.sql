-- The threads that tasks start. `notice` is the first one, and `name` is what the task calls the thread.
-- `place` is the recipient, and `thread` is null, until the source has named them.
CREATE TABLE started (
    notice TEXT PRIMARY KEY,
    task TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    source TEXT NOT NULL,
    place TEXT NOT NULL,
    thread TEXT,
    direct BIGINT NOT NULL DEFAULT 0,
    sent_at BIGINT NOT NULL DEFAULT 0,
    answered_at BIGINT
);
CREATE INDEX started_by_task ON started (task);
CREATE INDEX started_in_place ON started (source, place);

-- The keys of events that may answer a thread whose name is not known yet.
CREATE TABLE early_replies (
    event TEXT PRIMARY KEY
);
