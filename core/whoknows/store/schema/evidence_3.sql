-- Version 3 of a team's evidence and decisions.

-- A fourth series of entries: ratings, and confirmations that correct nothing.
ALTER TABLE teams ADD opinions BIGINT NOT NULL DEFAULT 0;
ALTER TABLE entries ADD score INTEGER NOT NULL DEFAULT 0;       -- a rating's, in thousandths
ALTER TABLE entries ADD needs_model INTEGER NOT NULL DEFAULT 0; -- whether a pick's call held more than a name

-- The host's conditions, as digests, and the choices that were not on offer (JSON).
ALTER TABLE wordings ADD prompt TEXT NOT NULL DEFAULT '';
ALTER TABLE wordings ADD model TEXT NOT NULL DEFAULT '';
ALTER TABLE wordings ADD progress TEXT NOT NULL DEFAULT '';
ALTER TABLE wordings ADD withheld TEXT NOT NULL DEFAULT '[]';

ALTER TABLE decisions ADD charge TEXT; -- what it means for the ledger (JSON); NULL if a fact or a rule settled it
ALTER TABLE decisions ADD prompt TEXT NOT NULL DEFAULT '';   -- as in `wordings`
ALTER TABLE decisions ADD model TEXT NOT NULL DEFAULT '';
ALTER TABLE decisions ADD progress TEXT NOT NULL DEFAULT '';
ALTER TABLE decisions ADD wording TEXT NOT NULL DEFAULT '';  -- the team's own, without those three
ALTER TABLE decisions ADD replaced TEXT NOT NULL DEFAULT ''; -- the poorly rated member in whose place it was made
CREATE INDEX decisions_by_wording ON decisions (team, wording);
