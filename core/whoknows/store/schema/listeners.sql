-- The loopback ports on which processes wait to hear of a commit.
CREATE TABLE listeners (port INTEGER PRIMARY KEY);
