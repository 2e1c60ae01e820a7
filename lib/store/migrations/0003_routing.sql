-- Bugs that people are fixing. `event` is the one that said so.
CREATE TABLE claims (
    event BIGINT PRIMARY KEY,
    member BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- Tasks that do one part of a message. `rest` names the other parts.
CREATE TABLE parts (
    task TEXT PRIMARY KEY,
    rest TEXT NOT NULL
);

-- Open tasks that came from one thread. While there are two, its anchor has no subscriber.
CREATE TABLE shares (
    anchor TEXT NOT NULL,
    task TEXT NOT NULL,
    PRIMARY KEY (anchor, task)
);
CREATE INDEX shares_of_task ON shares (task);

-- The files that open tasks have changed.
CREATE TABLE touches (
    task TEXT NOT NULL,
    repo TEXT NOT NULL,
    path TEXT NOT NULL,
    PRIMARY KEY (task, path)
);
CREATE INDEX touches_of_file ON touches (repo, path);

-- One row for each side of a pair.
CREATE TABLE meetings (
    task TEXT NOT NULL,
    other TEXT NOT NULL,
    PRIMARY KEY (task, other)
);
