-- Lets a frozen team say that it is in use, although its role may only read. It can do nothing else.
CREATE FUNCTION note_use(team VARCHAR) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE whoknows.teams SET opened_at = date_part('epoch', clock_timestamp())
    WHERE name IN (SELECT name FROM whoknows.teams WHERE name = $1 FOR NO KEY UPDATE SKIP LOCKED)
$$;

-- One row, which says where it was written. Nothing outside the server is shared by all of its clients, so a
-- restore has to be told from what it does to this row.
CREATE TABLE origin (
    written_by BIGINT NOT NULL, -- the transaction. Loading a dump writes the row again, in another
    in_table OID NOT NULL,
    in_database OID NOT NULL,
    timeline VARCHAR,           -- recovery to a point in time starts a new one, and so does a failover
    server_started TIMESTAMPTZ NOT NULL
);

CREATE FUNCTION current_timeline() RETURNS VARCHAR LANGUAGE plpgsql AS $$
BEGIN
    RETURN left(pg_walfile_name(pg_current_wal_lsn()), 8);
EXCEPTION WHEN OTHERS THEN -- Some hosted servers do not show their log.
    RETURN NULL;
END $$;

-- Takes the store as it is. A person calls this, having looked through the waiting tasks.
CREATE FUNCTION accept_restore() RETURNS void LANGUAGE sql AS $$
    UPDATE whoknows.origin SET
        written_by = mod(txid_current(), 4294967296),
        in_table = tableoid,
        in_database = (SELECT oid FROM pg_database WHERE datname = current_database()),
        timeline = whoknows.current_timeline(),
        server_started = pg_postmaster_start_time()
$$;

CREATE FUNCTION is_restored() RETURNS BOOLEAN LANGUAGE plpgsql AS $$
DECLARE
    seen RECORD;
BEGIN
    SELECT timeline, server_started,
        xmin::text::bigint = written_by AND tableoid = in_table
        AND in_database = (SELECT oid FROM pg_database WHERE datname = current_database()) AS is_in_place
    INTO seen FROM whoknows.origin;
    IF NOT seen.is_in_place THEN
        RETURN true;
    END IF;
    IF seen.server_started <> pg_postmaster_start_time() THEN
        -- A standby that took over has replayed commits made while it ran. A recovered backup has not.
        IF seen.timeline <> whoknows.current_timeline()
            AND NOT coalesce(pg_last_xact_replay_timestamp() > pg_postmaster_start_time(), false) THEN
            RETURN true;
        END IF;
        PERFORM whoknows.accept_restore();
    END IF;
    RETURN false;
END $$;

INSERT INTO origin VALUES (0, 0, 0, NULL, now());
SELECT accept_restore();
