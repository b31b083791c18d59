-- The queue: openmaus.delegations.v2.

CREATE TABLE targets (
    scope       TEXT NOT NULL,      -- a queue's name, or the private id of an unnamed queue
    name        TEXT NOT NULL,
    cost        TEXT NOT NULL,
    capacity    BIGINT NOT NULL,
    per_thread  INTEGER NOT NULL,
    retry_safe  INTEGER NOT NULL,
    lease_until DOUBLE PRECISION,   -- unnamed queues only: past this, the source is dead
    PRIMARY KEY (scope, name)
);

-- The columns are the fields of whoknows.queue.Delegation, which explains them.
CREATE TABLE delegations (
    seq          INTEGER PRIMARY KEY,
    task_id      TEXT NOT NULL UNIQUE,  -- a repeated request cannot become a second task
    scope        TEXT NOT NULL,
    source       TEXT NOT NULL,
    thread       TEXT NOT NULL,
    run_id       TEXT NOT NULL,
    max_attempts BIGINT NOT NULL,
    max_age      DOUBLE PRECISION NOT NULL,
    keep_for     DOUBLE PRECISION NOT NULL,
    created_at   DOUBLE PRECISION NOT NULL,
    status       TEXT NOT NULL,
    reason       TEXT,
    target       TEXT NOT NULL,
    lane         TEXT NOT NULL,
    step         INTEGER NOT NULL,
    attempts     BIGINT NOT NULL,
    approved     INTEGER NOT NULL,
    slot         INTEGER,
    claim        TEXT,
    renewed_at   DOUBLE PRECISION,
    lease_until  DOUBLE PRECISION,
    ticket       TEXT,
    updated_at   DOUBLE PRECISION NOT NULL,
    expires_at   DOUBLE PRECISION NOT NULL,
    timeline     TEXT NOT NULL,         -- this and the next two are JSON
    output       TEXT,
    request      TEXT NOT NULL
);

-- A target has as many slots as its capacity, and no slot can be taken twice.
CREATE UNIQUE INDEX delegations_slots ON delegations (scope, target, lane, slot) WHERE slot IS NOT NULL;

-- The next in line is found in the same time however long the line is.
CREATE INDEX delegations_lines ON delegations (scope, target, status, lane, seq)
    WHERE status = 'waiting' OR status = 'awaiting_approval';

-- A source cannot be owed two outcomes under one ticket.
CREATE UNIQUE INDEX delegations_tickets ON delegations (scope, source, thread, ticket) WHERE ticket IS NOT NULL;

-- Only an inbox's work runs without a slot.
CREATE INDEX delegations_taken ON delegations (scope, target, seq) WHERE status = 'running' AND slot IS NULL;

CREATE INDEX delegations_denied ON delegations (run_id) WHERE reason = 'approval_denied';

CREATE INDEX delegations_expiry ON delegations (expires_at);
