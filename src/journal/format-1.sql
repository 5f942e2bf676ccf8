-- Version 1. Times are milliseconds since the Unix epoch; prices are billionths per hour.
CREATE TABLE nodes (
    name TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    cluster TEXT NOT NULL,
    cloud TEXT NOT NULL,
    place TEXT NOT NULL,
    size TEXT NOT NULL,
    price_billionths INTEGER NOT NULL,
    state TEXT NOT NULL,
    instance TEXT,
    zone TEXT,
    created_ms INTEGER NOT NULL,
    joined INTEGER NOT NULL,
    lost INTEGER NOT NULL,
    node_order TEXT,
    evicts INTEGER NOT NULL,
    billed_from_ms INTEGER,
    billed_until_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    at_ms INTEGER NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    message TEXT NOT NULL,
    alert TEXT,
    state TEXT,
    cloud TEXT,
    size TEXT,
    price_billionths INTEGER
) STRICT;

CREATE TABLE memo (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    mode TEXT NOT NULL,
    counted_since_ms INTEGER NOT NULL,
    booked_until_ms INTEGER NOT NULL,
    shared_until_ms INTEGER NOT NULL,
    longest_limit_ms INTEGER NOT NULL,
    earlier_limit_ms INTEGER NOT NULL,
    limits_since_ms INTEGER NOT NULL
) STRICT;

-- A day starts at midnight in the budget's time zone.
CREATE TABLE spend (
    day_ms INTEGER NOT NULL,
    cloud TEXT NOT NULL,
    size TEXT NOT NULL,
    billionths INTEGER NOT NULL,
    PRIMARY KEY (day_ms, cloud, size)
) STRICT, WITHOUT ROWID;

-- The part of `spend` for which nodes had jobs.
CREATE TABLE group_spend (
    day_ms INTEGER NOT NULL,
    job_group TEXT NOT NULL,
    billionths INTEGER NOT NULL,
    PRIMARY KEY (day_ms, job_group)
) STRICT, WITHOUT ROWID;

-- The last sample of each step, at several lengths of step.
CREATE TABLE samples (
    step_ms INTEGER NOT NULL,
    at_ms INTEGER NOT NULL,
    booting INTEGER NOT NULL,
    idle INTEGER NOT NULL,
    busy INTEGER NOT NULL,
    other INTEGER NOT NULL,
    waiting INTEGER NOT NULL,
    running INTEGER NOT NULL,
    price_billionths INTEGER NOT NULL,
    PRIMARY KEY (step_ms, at_ms)
) STRICT, WITHOUT ROWID;
