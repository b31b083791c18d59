-- Version 3 of the queue. Retried tasks are screened too, so the lane no longer tells a guest's task.

ALTER TABLE delegations ADD is_guest INTEGER NOT NULL DEFAULT 0;

-- The lane of unscreened tasks is a tab, which alone sorts between these two.
UPDATE delegations SET is_guest = 1 WHERE lane > '' AND lane < ' ';
