-- The updates of one transaction, as a JSON list. They are numbered without a gap, and `seq` is the last one's.
CREATE TABLE updates (
    seq BIGINT PRIMARY KEY,
    body TEXT NOT NULL,
    at BIGINT NOT NULL
);

-- How many things of each kind happened in the hour that began at `hour`. They outlive what they count.
CREATE TABLE tallies (
    hour BIGINT NOT NULL,
    name TEXT NOT NULL,
    count BIGINT NOT NULL,
    PRIMARY KEY (hour, name)
);
INSERT INTO tallies SELECT heard_at - heard_at % 3600000, 'heard', COUNT(*) FROM events GROUP BY 1;
INSERT INTO tallies SELECT heard_at - heard_at % 3600000, 'matched', COUNT(*) FROM events WHERE policy IS NOT NULL GROUP BY 1;
INSERT INTO tallies SELECT heard_at - heard_at % 3600000, verdict, COUNT(*) FROM events WHERE stage IN ('done', 'worker') GROUP BY 1, 2;

CREATE INDEX events_matched ON events (seq) WHERE policy IS NOT NULL;

-- What operators did. `status` is null until it is done; `key` is the request's idempotency key.
CREATE TABLE actions (
    seq SERIAL_KEY,
    at BIGINT NOT NULL,
    via TEXT NOT NULL,
    path TEXT NOT NULL,
    request TEXT NOT NULL,
    key TEXT UNIQUE,
    status BIGINT,
    response TEXT
);

-- The digests of sign-in codes.
CREATE TABLE sign_ins (
    code TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
