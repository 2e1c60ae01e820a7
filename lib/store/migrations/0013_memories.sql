-- `seq` is the order of arrival. A forgotten memory leaves its key in an empty row.
CREATE TABLE memories (
    seq SERIAL_KEY,
    key TEXT NOT NULL UNIQUE,
    -- Rises with every change, a new vector included, so that an index can catch up.
    revision BIGINT NOT NULL,
    -- The revision at which the body last changed.
    edition BIGINT NOT NULL,
    weight BIGINT NOT NULL,
    id TEXT,
    -- 'current', 'message', 'stranger' or 'replaced'.
    shelf TEXT,
    kind TEXT,
    audiences TEXT,
    repo TEXT,
    task TEXT,
    reflection TEXT,
    replaced_by TEXT,
    body TEXT
);
CREATE INDEX memories_by_revision ON memories (revision);
CREATE INDEX memories_by_id ON memories (id);
CREATE INDEX memories_by_kind ON memories (kind, seq);
CREATE INDEX memories_in_scope ON memories (shelf, audiences, repo, weight);
CREATE INDEX memories_of_task ON memories (task) WHERE task IS NOT NULL;
CREATE INDEX memories_of_reflection ON memories (reflection) WHERE reflection IS NOT NULL;
CREATE INDEX memories_replaced ON memories (replaced_by) WHERE replaced_by IS NOT NULL;

CREATE TABLE memory_events (
    event TEXT NOT NULL,
    memory TEXT NOT NULL,
    PRIMARY KEY (event, memory)
);
CREATE INDEX memory_events_of_memory ON memory_events (memory);

-- What a task was shown, word for word, so that forgetting can take it out of the task's journal.
-- `line` is then NULL, until the task's worker has read its journal again.
CREATE TABLE memory_uses (
    task TEXT NOT NULL,
    memory TEXT NOT NULL,
    line TEXT
);
CREATE INDEX memory_uses_of_task ON memory_uses (task, memory);
CREATE INDEX memory_uses_of_memory ON memory_uses (memory);
