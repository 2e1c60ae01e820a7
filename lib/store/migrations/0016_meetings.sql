-- As listed in the configuration. `state` is the connector's own, and `version` counts its reads.
CREATE TABLE calendars (
    name TEXT PRIMARY KEY,
    person TEXT,
    -- A digest of the settings that decide what its meetings are.
    identity TEXT NOT NULL,
    version BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    read_at BIGINT,
    fresh_until BIGINT NOT NULL,
    fault TEXT,
    unreadable TEXT NOT NULL,
    state TEXT NOT NULL
);

-- What the last good read gave, to compare the next with.
CREATE TABLE calendar_documents (
    calendar TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- Occurrences near the present, each under the digest of its body. A cancelled one has no row.
CREATE TABLE calendar_meetings (
    calendar TEXT NOT NULL,
    id TEXT NOT NULL,
    starts_at BIGINT NOT NULL,
    ends_at BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (calendar, id)
);
CREATE INDEX calendar_meetings_by_start ON calendar_meetings (calendar, starts_at);

-- The last week's, whether or not a rule dropped their events.
CREATE TABLE meeting_changes (
    id TEXT PRIMARY KEY,
    calendar TEXT NOT NULL,
    seen_at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX meeting_changes_by_time ON meeting_changes (calendar, seen_at);
