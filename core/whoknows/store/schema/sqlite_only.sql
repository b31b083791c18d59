-- The loopback ports on which processes wait to hear of a commit.
CREATE TABLE listeners (port INTEGER PRIMARY KEY);

-- How many synced commits the store has had. A file beside it holds the same number.
CREATE TABLE commits (count INTEGER NOT NULL);
INSERT INTO commits VALUES (1);
