-- As listed in the configuration at the last start.
CREATE TABLE people (
    name TEXT PRIMARY KEY,
    approver BIGINT NOT NULL
);

-- An account is a source and an author, as in `github:ana`. Unless `paired`, the configuration lists it.
CREATE TABLE accounts (
    account TEXT PRIMARY KEY,
    person TEXT NOT NULL,
    paired BIGINT NOT NULL
);

CREATE TABLE pairings (
    account TEXT PRIMARY KEY,
    code TEXT NOT NULL UNIQUE,
    expires_at BIGINT NOT NULL
);

-- Tool calls that wait for an approver, and every ruling. A notice that waits is in `notices` alone.
CREATE TABLE approvals (
    hash TEXT PRIMARY KEY,
    task TEXT NOT NULL,
    body TEXT NOT NULL,
    ruling TEXT,
    ruled_by TEXT,
    ruled_at BIGINT
);
CREATE INDEX approvals_of_task ON approvals (task);
CREATE INDEX approvals_open ON approvals (task) WHERE ruling IS NULL;
CREATE INDEX notices_held ON notices (seq) WHERE delivery = 'held';
