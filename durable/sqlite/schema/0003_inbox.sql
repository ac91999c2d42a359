-- Fence out older inboxes. One would take a repeat of a new key for another request.
ALTER TABLE retry_inbox RENAME COLUMN fingerprint TO digest;
