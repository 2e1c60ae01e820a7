-- `seq` is the order of arrival. `revision` rises with every change, so that an index can catch up.
-- A forgotten memory leaves its key and an empty row.
CREATE TABLE memories (
    seq SERIAL_KEY,
    key TEXT NOT NULL UNIQUE,
    revision BIGINT NOT NULL,
    id TEXT,
    -- 'current', 'stranger', 'message' or 'replaced'; NULL once forgotten.
    shelf TEXT,
    kind TEXT,
    audiences TEXT,
    repo TEXT,
    weight BIGINT,
    reflection TEXT,
    replaced_by TEXT,
    body TEXT
);
CREATE INDEX memories_by_revision ON memories (revision);
CREATE INDEX memories_by_id ON memories (id);
CREATE INDEX memories_in_scope ON memories (shelf, audiences, repo, weight);
CREATE INDEX memories_of_reflection ON memories (reflection) WHERE reflection IS NOT NULL;
CREATE INDEX memories_replaced ON memories (replaced_by) WHERE replaced_by IS NOT NULL;

CREATE TABLE memory_events (
    event TEXT NOT NULL,
    memory TEXT NOT NULL,
    PRIMARY KEY (event, memory)
);
CREATE INDEX memory_events_of_memory ON memory_events (memory);

-- What a task was shown, word for word, so that forgetting can take it out of the task's journal.
CREATE TABLE memory_uses (
    task TEXT NOT NULL,
    memory TEXT NOT NULL,
    line TEXT NOT NULL,
    PRIMARY KEY (task, memory, line)
);
CREATE INDEX memory_uses_of_memory ON memory_uses (memory);
