-- `chat` is set once the sender has looked at a notice; the others, if it draws on the daily budgets.
ALTER TABLE notices ADD COLUMN chat TEXT;
ALTER TABLE notices ADD COLUMN account TEXT;
ALTER TABLE notices ADD COLUMN counted_at BIGINT;
CREATE INDEX notices_counted ON notices (counted_at) WHERE counted_at IS NOT NULL;
CREATE INDEX notices_deferred ON notices (chat, seq) WHERE delivery = 'deferred';
