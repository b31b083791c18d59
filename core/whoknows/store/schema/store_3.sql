-- Recent calls of `forget`. What was made before one, and is written after it, is dropped.
CREATE TABLE erasures (
    team TEXT NOT NULL,
    conversation TEXT NOT NULL, -- a digest, or empty for all
    member TEXT NOT NULL,       -- likewise
    at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (team, conversation, member)
);
CREATE INDEX erasures_in_order ON erasures (team, at);
