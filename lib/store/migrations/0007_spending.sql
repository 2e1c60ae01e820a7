-- Money is in billionths. A call to a model without a price has no cost, and counts as `unpriced`.
ALTER TABLE usage ADD COLUMN cost BIGINT;

-- Running totals of `usage`, written with each of its rows. `day` is midnight UTC; `policy` may be empty.
CREATE TABLE daily_spending (
    day BIGINT NOT NULL,
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    policy TEXT NOT NULL,
    calls BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    output BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    unpriced BIGINT NOT NULL,
    PRIMARY KEY (day, role, model, policy)
);

CREATE TABLE task_spending (
    task TEXT PRIMARY KEY,
    calls BIGINT NOT NULL,
    input BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    output BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    unpriced BIGINT NOT NULL
);

-- A task's first event names the policy that started it.
INSERT INTO daily_spending
SELECT day, role, model, policy, COUNT(*), SUM(input), SUM(cached), SUM(output), 0, COUNT(*)
FROM (
    SELECT at - at % 86400000 AS day, role, model, input, cached, output,
        COALESCE((SELECT policy FROM events WHERE events.task = usage.task ORDER BY seq LIMIT 1), '') AS policy
    FROM usage
) AS calls
GROUP BY day, role, model, policy;

INSERT INTO task_spending
SELECT task, COUNT(*), SUM(input), SUM(cached), SUM(output), 0, COUNT(*)
FROM usage WHERE task IS NOT NULL GROUP BY task;
