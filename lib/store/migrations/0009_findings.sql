ALTER TABLE tasks ADD COLUMN reproduced BIGINT NOT NULL DEFAULT 0;
UPDATE tasks SET reproduced = 1
WHERE id IN (SELECT task FROM notices WHERE lane LIKE 'change:%' AND body LIKE '%"reproductions":[{%');

CREATE TABLE findings (
    seq SERIAL_KEY,
    task TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);
