-- Format 2. Records are stored whole, as JSON, so that a new field with a default needs no new format.
CREATE TABLE node_records (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT, WITHOUT ROWID;

INSERT INTO node_records SELECT name, json_object(
    'name', name, 'owner', owner, 'cluster', cluster, 'cloud', cloud, 'place', place, 'zone', zone, 'size', size,
    'price', price_billionths / 1e9, 'state', state, 'instance', instance, 'created', created_ms,
    'joined', json(iif(joined, 'true', 'false')), 'lost', json(iif(lost, 'true', 'false')),
    'order', node_order, 'evicts', json(iif(evicts, 'true', 'false')),
    'billed_from', billed_from_ms, 'billed_until', billed_until_ms
) FROM nodes;
DROP TABLE nodes;
ALTER TABLE node_records RENAME TO nodes;

-- All else that outlasts a restart: the pool's record under 'pool', and a key for each part that keeps its own.
CREATE TABLE state (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

INSERT INTO state SELECT 'pool', json_object(
    'mode', mode, 'counted_since', counted_since_ms, 'booked_until', booked_until_ms, 'shared_until', shared_until_ms
) FROM memo;
DROP TABLE memo;

-- The peaks of each step, at several lengths of step. NULL is unknown.
CREATE TABLE peaks (
    step_ms INTEGER NOT NULL,
    at_ms INTEGER NOT NULL,
    nodes INTEGER,
    booting INTEGER,
    idle INTEGER,
    busy INTEGER,
    other INTEGER,
    waiting INTEGER,
    running INTEGER,
    price_billionths INTEGER,
    PRIMARY KEY (step_ms, at_ms)
) STRICT, WITHOUT ROWID;

INSERT INTO peaks
SELECT step_ms, at_ms, booting + idle + busy + other, booting, idle, busy, other, waiting, running, price_billionths
FROM samples;
DROP TABLE samples;
ALTER TABLE peaks RENAME TO samples;

-- `spend` by partition, and `group_spend` by account. `kind` says which of the two `name` is.
CREATE TABLE shares (
    kind TEXT NOT NULL,
    day_ms INTEGER NOT NULL,
    name TEXT NOT NULL,
    billionths INTEGER NOT NULL,
    PRIMARY KEY (kind, day_ms, name)
) STRICT, WITHOUT ROWID;

-- A row for each day of each run of a job. That of its last day has `ended_ms`. `record` is JSON.
CREATE TABLE jobs (
    day_ms INTEGER NOT NULL,
    started_ms INTEGER NOT NULL,
    job TEXT NOT NULL,
    billionths INTEGER NOT NULL,
    ended_ms INTEGER,
    record TEXT NOT NULL,
    UNIQUE (day_ms, started_ms, job)
) STRICT;
