CREATE TABLE baselines (
    id TEXT PRIMARY KEY,
    body TEXT NOT NULL,
    kept_at BIGINT NOT NULL
);

CREATE TABLE flakes (
    repo TEXT NOT NULL,
    suite TEXT NOT NULL,
    test TEXT NOT NULL,
    seen_at BIGINT NOT NULL,
    PRIMARY KEY (repo, suite, test)
);
