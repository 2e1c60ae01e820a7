-- `next_at` is the first occurrence that has no event yet, and NULL while the schedule is paused.
CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    next_at BIGINT,
    planned_at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX schedules_due ON schedules (next_at);
CREATE INDEX schedules_planned ON schedules (planned_at);
