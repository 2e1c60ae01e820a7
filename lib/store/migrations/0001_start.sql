-- Only TEXT and BIGINT, so that every query runs unchanged on SQLite and PostgreSQL.
-- Times are milliseconds since 1970. SERIAL_KEY stands for each database's rising primary key.

CREATE TABLE events (
    seq SERIAL_KEY,
    key TEXT NOT NULL UNIQUE,
    place TEXT NOT NULL,
    thread TEXT NOT NULL,
    follows TEXT,
    body TEXT NOT NULL,
    heard_at BIGINT NOT NULL,
    stage TEXT NOT NULL,
    verdict TEXT,
    reason TEXT NOT NULL,
    policy TEXT,
    task TEXT,
    report BIGINT,
    failures BIGINT NOT NULL DEFAULT 0,
    due_at BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX events_in_place ON events (place, seq) WHERE stage = 'done';
CREATE INDEX events_to_filter ON events (place, seq) WHERE stage = 'filter';
CREATE INDEX events_to_route ON events (thread, seq) WHERE stage = 'router';
CREATE INDEX events_of_task ON events (task, seq) WHERE task IS NOT NULL;
CREATE INDEX events_of_report ON events (report) WHERE report IS NOT NULL;

-- In base64.
CREATE TABLE attachments (
    digest TEXT PRIMARY KEY,
    content TEXT NOT NULL
);

-- What a connector must remember: cursors, and which thread a message belongs to.
CREATE TABLE bookmarks (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE tasks (
    seq SERIAL_KEY,
    id TEXT NOT NULL UNIQUE,
    title TEXT NOT NULL,
    state TEXT NOT NULL,
    outcome TEXT,
    reason TEXT NOT NULL,
    result TEXT,
    mandate TEXT NOT NULL,
    epoch BIGINT NOT NULL,
    interruptions BIGINT NOT NULL,
    deadline BIGINT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);
CREATE INDEX tasks_by_state ON tasks (state, deadline);
CREATE INDEX tasks_by_age ON tasks (created_at);

CREATE TABLE subscriptions (
    anchor TEXT PRIMARY KEY,
    task TEXT NOT NULL
);

CREATE TABLE steps (
    task TEXT NOT NULL,
    number BIGINT NOT NULL,
    body TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (task, number)
);

CREATE TABLE notices (
    seq SERIAL_KEY,
    id TEXT NOT NULL UNIQUE,
    task TEXT,
    lane TEXT NOT NULL,
    body TEXT NOT NULL,
    delivery TEXT NOT NULL,
    detail TEXT NOT NULL DEFAULT '',
    attempts BIGINT NOT NULL DEFAULT 0,
    unclear BIGINT NOT NULL DEFAULT 0,
    due_at BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);
CREATE INDEX notices_in_lane ON notices (lane, delivery, seq);
CREATE INDEX notices_of_task ON notices (task) WHERE task IS NOT NULL;

CREATE TABLE outbox (
    id SERIAL_KEY,
    queue TEXT NOT NULL,
    item TEXT NOT NULL,
    due_at BIGINT NOT NULL,
    published BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX outbox_to_publish ON outbox (due_at, id) WHERE published = 0;

CREATE TABLE usage (
    seq SERIAL_KEY,
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    task TEXT,
    input BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    output BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    at BIGINT NOT NULL
);
CREATE INDEX usage_of_task ON usage (task) WHERE task IS NOT NULL;
CREATE INDEX usage_by_time ON usage (at);
