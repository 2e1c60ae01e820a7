-- An account is a source and an author, as in `github:ana`.
CREATE TABLE accounts (
    account TEXT PRIMARY KEY,
    person TEXT NOT NULL
);
