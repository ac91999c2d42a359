-- An older process would take a repeat of a new key for another request. The new name makes it fail.
ALTER TABLE retry_inbox RENAME COLUMN fingerprint TO digest;
