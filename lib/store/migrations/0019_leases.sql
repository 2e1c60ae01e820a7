-- Work that one node of a cluster does at a time. It holds no time of day: each node uses its own stopwatch.
CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    node TEXT NOT NULL,
    epoch BIGINT NOT NULL,
    beats BIGINT NOT NULL,
    free BIGINT NOT NULL
);

-- The epoch whose worker the watchdog last took for dead.
ALTER TABLE tasks ADD COLUMN presumed_dead BIGINT;
