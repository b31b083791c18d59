-- What a person needs to judge, correct and pause a running team.

-- A recent decision's own features, as in `requests`. A later correction or rating learns from them.
ALTER TABLE decisions ADD shape TEXT;
ALTER TABLE decisions ADD encoder TEXT;
ALTER TABLE decisions ADD vectors BLOB;
UPDATE decisions SET (shape, encoder, vectors) =
    (SELECT shape, encoder, vectors FROM requests r WHERE r.team = decisions.team AND r.id = decisions.turn)
    WHERE excerpt IS NOT NULL;
CREATE INDEX decisions_with_features ON decisions (team, at) WHERE shape IS NOT NULL;

-- Conversations with no id that open with the same words share their turns, so a turn names no one decision.
ALTER TABLE entries ADD decision TEXT NOT NULL DEFAULT ''; -- which one a verdict or a rating is about
ALTER TABLE entries ADD at DOUBLE PRECISION;               -- when it was stored; NULL before version 3
CREATE INDEX decisions_by_turn ON decisions (team, turn, at); -- or each verdict would search them all
UPDATE entries SET decision = coalesce(
    (SELECT id FROM decisions d WHERE d.team = entries.team AND d.turn = entries.turn ORDER BY d.at LIMIT 1), '')
    WHERE kind IN ('confirmation', 'rejection');
DROP INDEX decisions_by_turn;
ALTER TABLE decisions DROP COLUMN verdict;

-- Apart from `teams`, so that a pause outlasts an import and covers the teams that are made later.
CREATE TABLE pauses (
    team TEXT PRIMARY KEY, -- '' for every team
    at DOUBLE PRECISION NOT NULL
);
