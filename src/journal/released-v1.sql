-- A journal as version 0.1.0 wrote it. Every later version must open it, so never edit this file.
PRAGMA application_id = 1853122916;
PRAGMA user_version = 1;
CREATE TABLE nodes (name TEXT PRIMARY KEY, owner TEXT NOT NULL, cluster TEXT NOT NULL, cloud TEXT NOT NULL,
    place TEXT NOT NULL, size TEXT NOT NULL, price_billionths INTEGER NOT NULL, state TEXT NOT NULL, instance TEXT,
    zone TEXT, created_ms INTEGER NOT NULL, joined INTEGER NOT NULL, lost INTEGER NOT NULL, node_order TEXT,
    evicts INTEGER NOT NULL, billed_from_ms INTEGER, billed_until_ms INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE events (id INTEGER PRIMARY KEY, at_ms INTEGER NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,
    message TEXT NOT NULL, alert TEXT, state TEXT, cloud TEXT, size TEXT, price_billionths INTEGER) STRICT;
INSERT INTO nodes VALUES
    ('lab-b1-0', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'requested', NULL, NULL, 1800000000000, 0, 0,
        NULL, 0, NULL, 1800000002000),
    ('lab-b1-1', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'booting', 'i-1', NULL, 1800000000000, 0, 0,
        NULL, 0, 1800000001000, 1800000002000),
    ('lab-b1-2', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'ready', 'i-2', NULL, 1800000000000, 1, 0,
        'hold', 0, 1800000001000, 1800000002000),
    ('lab-b1-3', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'draining', 'i-3', 'zone-a', 1800000000000, 1, 0,
        'drain', 1, 1800000001000, 1800000002000),
    ('lab-b1-4', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'destroying', 'i-4', NULL, 1800000000000, 1, 0,
        'destroy', 0, 1800000001000, 1800000002000),
    ('lab-b1-5', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'gone', 'i-5', NULL, 1800000000000, 1, 1,
        NULL, 0, 1800000001000, 1800000002000),
    ('lab-b1-6', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'failed', NULL, NULL, 1800000000000, 0, 0,
        NULL, 0, NULL, 1800000002000);
INSERT INTO events VALUES
    (1, 1800000000000, 'node', 'lab-b1-0', 'bought for job 7', NULL, 'requested', 'main', 'm.large', 96000000);
CREATE TABLE memo (only_row INTEGER PRIMARY KEY CHECK (only_row = 1), mode TEXT NOT NULL,
    counted_since_ms INTEGER NOT NULL, booked_until_ms INTEGER NOT NULL, shared_until_ms INTEGER NOT NULL,
    longest_limit_ms INTEGER NOT NULL, earlier_limit_ms INTEGER NOT NULL, limits_since_ms INTEGER NOT NULL) STRICT;
CREATE TABLE spend (day_ms INTEGER NOT NULL, cloud TEXT NOT NULL, size TEXT NOT NULL, billionths INTEGER NOT NULL,
    PRIMARY KEY (day_ms, cloud, size)) STRICT, WITHOUT ROWID;
CREATE TABLE group_spend (day_ms INTEGER NOT NULL, job_group TEXT NOT NULL, billionths INTEGER NOT NULL,
    PRIMARY KEY (day_ms, job_group)) STRICT, WITHOUT ROWID;
CREATE TABLE samples (step_ms INTEGER NOT NULL, at_ms INTEGER NOT NULL, booting INTEGER NOT NULL, idle INTEGER NOT NULL,
    busy INTEGER NOT NULL, other INTEGER NOT NULL, waiting INTEGER NOT NULL, running INTEGER NOT NULL,
    price_billionths INTEGER NOT NULL, PRIMARY KEY (step_ms, at_ms)) STRICT, WITHOUT ROWID;
INSERT INTO memo VALUES (1, 'paused', 1799000000000, 1800000060000, 1800000050000, 7200000, 3600000, 1799500000000);
INSERT INTO spend VALUES (1799971200000, 'main', 'm.large', 8000000);
INSERT INTO group_spend VALUES (1799971200000, 'ana', 3000000);
INSERT INTO samples VALUES (10000, 1800000000000, 2, 1, 1, 1, 7, 3, 480000000);
