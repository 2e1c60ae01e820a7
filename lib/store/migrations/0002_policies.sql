-- Each text that has been in force. A row with neither version nor text says that the file was deleted.
CREATE TABLE policy_versions (
    seq SERIAL_KEY,
    name TEXT NOT NULL,
    version TEXT,
    text TEXT,
    at BIGINT NOT NULL
);
CREATE INDEX policy_versions_by_name ON policy_versions (name, seq);
