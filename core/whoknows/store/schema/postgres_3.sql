-- Lets a frozen team say that it is in use, although its role may only read. It can do nothing else.
CREATE FUNCTION note_use(team VARCHAR) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE whoknows.teams SET opened_at = date_part('epoch', clock_timestamp())
    WHERE name IN (SELECT name FROM whoknows.teams WHERE name = $1 FOR NO KEY UPDATE SKIP LOCKED)
$$;
