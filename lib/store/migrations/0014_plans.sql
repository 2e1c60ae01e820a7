-- Every version of a task's plan: as it was written, and as JSON.
CREATE TABLE plans (
    task TEXT NOT NULL,
    number BIGINT NOT NULL,
    written TEXT NOT NULL,
    body TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (task, number)
);

-- Each stay in a state. A poll's rounds are counted here, so that they add no steps.
-- `due_at` is null until the task has waited in it.
CREATE TABLE visits (
    task TEXT NOT NULL,
    step BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    state TEXT NOT NULL,
    at BIGINT NOT NULL,
    deadline BIGINT,
    left_as TEXT,
    rounds BIGINT NOT NULL DEFAULT 0,
    worked_ms BIGINT NOT NULL DEFAULT 0,
    due_at BIGINT,
    PRIMARY KEY (task, step)
);

-- Signals that no wait has taken yet.
CREATE TABLE signals (
    seq SERIAL_KEY,
    task TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX signals_of_task ON signals (task, name, seq);

-- What wakes a task besides messages and its deadline: 'signal NAME', or 'task ID' when that ends.
CREATE TABLE waits (
    task TEXT NOT NULL,
    cause TEXT NOT NULL,
    PRIMARY KEY (task, cause)
);
CREATE INDEX waits_by_cause ON waits (cause);

-- The epoch in which its idle workspace was looked at, so that a long wait is looked at once.
ALTER TABLE tasks ADD COLUMN swept_epoch BIGINT NOT NULL DEFAULT -1;
