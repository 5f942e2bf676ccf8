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
    lost INTEGER NOT NULL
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
