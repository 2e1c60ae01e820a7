-- The runner that holds the task's workspace, and how often that has changed.
ALTER TABLE tasks ADD COLUMN runner TEXT;
ALTER TABLE tasks ADD COLUMN runner_moves BIGINT NOT NULL DEFAULT 0;
-- The runners of which a queued task waits for one, each name between spaces.
ALTER TABLE tasks ADD COLUMN awaited_runners TEXT;
CREATE INDEX tasks_awaiting_runners ON tasks (state, awaited_runners) WHERE awaited_runners IS NOT NULL;
