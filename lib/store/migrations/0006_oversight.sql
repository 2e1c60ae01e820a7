ALTER TABLE tasks ADD COLUMN stalled_at BIGINT;
ALTER TABLE tasks ADD COLUMN stalled_by TEXT;

CREATE TABLE directives (
    seq SERIAL_KEY,
    task TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX directives_of_task ON directives (task, seq);

CREATE TABLE interventions (
    seq SERIAL_KEY,
    task TEXT NOT NULL,
    body TEXT NOT NULL,
    at BIGINT NOT NULL
);
CREATE INDEX interventions_of_task ON interventions (task, seq);

-- A workspace's changes to the commit `base` before step `step`, as a patch in base64.
CREATE TABLE checkpoints (
    task TEXT NOT NULL,
    step BIGINT NOT NULL,
    base TEXT NOT NULL,
    patch TEXT NOT NULL,
    PRIMARY KEY (task, step)
);
