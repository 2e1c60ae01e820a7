CREATE TABLE briefings (
    person TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

CREATE TABLE mail_notes (
    person TEXT NOT NULL,
    message TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (person, message)
);
