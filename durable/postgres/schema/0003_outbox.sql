-- Every read and write of an older process names this column, so the new name makes it fail.
ALTER TABLE retry_outbox_status RENAME COLUMN cost TO step_attempts;
ALTER TABLE retry_outbox_status ADD COLUMN step_unsafe bigint NOT NULL DEFAULT 0; -- before the running step makes an unsafe write, 1; before it commits, 2

-- Version 2 stored some versions as -1 - version, and part of the ledger beside it.
UPDATE retry_outbox_status SET version = -1 - version WHERE version < 0;
UPDATE retry_outbox_status SET ledger = substr(ledger, 1, length(ledger) - 1) || ',"notes":' || notes || '}' WHERE notes <> '';
ALTER TABLE retry_outbox_status DROP COLUMN notes;
