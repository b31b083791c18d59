-- When a conversation was forgotten. A decision made before that, and written late, is dropped.
-- An empty conversation or member stands for all of them.
CREATE TABLE erasures (
    team TEXT NOT NULL,
    conversation TEXT NOT NULL,
    member TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (team, conversation, member)
);
