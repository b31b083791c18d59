-- A team's evidence and its recent decisions. No column but decisions.excerpt holds the text of a message.

CREATE TABLE teams (
    name TEXT PRIMARY KEY,
    sequence BIGINT NOT NULL DEFAULT 0, -- entries ever written; writers take turns by locking this row
    picks BIGINT NOT NULL DEFAULT 0,    -- how many of them were teaching picks
    epoch BIGINT NOT NULL DEFAULT 0     -- moves when entries are forgotten, so that readers start again
);

CREATE TABLE members (
    team TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT NOT NULL,
    since BIGINT NOT NULL, -- the team's picks when this description was first seen
    place INTEGER,         -- in the roster that was last opened; NULL once the member has left
    PRIMARY KEY (team, name)
);

CREATE TABLE entries (
    team TEXT NOT NULL,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    member TEXT NOT NULL,
    left_by TEXT NOT NULL,
    turn TEXT NOT NULL,
    request TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    picks BIGINT NOT NULL,
    conversation TEXT NOT NULL, -- a digest of the host's id, here and below
    lesson TEXT,                -- for a teaching pick, what the directory thought before it (JSON)
    cues BLOB,                  -- and its cues, as little-endian float16
    PRIMARY KEY (team, id)      -- a trace that is read again is not written again
);
CREATE UNIQUE INDEX entries_in_order ON entries (team, sequence);
CREATE INDEX entries_by_request ON entries (team, request);

CREATE TABLE requests (
    team TEXT NOT NULL,
    id TEXT NOT NULL,
    conversation TEXT NOT NULL,
    terms TEXT NOT NULL,   -- hashes of its plain words (JSON)
    shape TEXT NOT NULL,   -- the form of the message and who had spoken (JSON)
    encoder TEXT,          -- whose vector follows the n-grams, if one does
    vectors BLOB NOT NULL, -- little-endian float16
    PRIMARY KEY (team, id)
);

-- Only words that have appeared in several conversations.
CREATE TABLE words (
    team TEXT NOT NULL,
    term BIGINT NOT NULL,
    word TEXT NOT NULL,
    PRIMARY KEY (team, term)
);

CREATE TABLE decisions (
    team TEXT NOT NULL,
    id TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    conversation TEXT NOT NULL,
    member TEXT,
    reason TEXT NOT NULL,
    sure INTEGER NOT NULL,
    risk DOUBLE PRECISION,    -- the directory's own estimate, if it had one
    doubt TEXT,               -- why it did not rely on its scores
    candidates TEXT NOT NULL, -- the best few names and their scores (JSON)
    asked INTEGER NOT NULL,   -- whether a selector was asked
    saved INTEGER NOT NULL,   -- whether a selector call was saved or, in shadow mode, would have been
    agreed INTEGER,           -- whether the selector bore out a sure decision; NULL if it was not put to it
    excerpt TEXT,             -- the latest messages, cut short (JSON); NULL unless the host opted in
    verdict TEXT              -- whom a person named as the right choice
);
CREATE INDEX decisions_in_order ON decisions (team, at);
CREATE INDEX decisions_with_excerpts ON decisions (team, at) WHERE excerpt IS NOT NULL;
