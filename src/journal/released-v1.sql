-- A journal as version 0.1.0 wrote it. Every later version must open it, so never edit this file.
PRAGMA application_id = 1853122916;
PRAGMA user_version = 1;
CREATE TABLE nodes (name TEXT PRIMARY KEY, owner TEXT NOT NULL, cluster TEXT NOT NULL, cloud TEXT NOT NULL,
    place TEXT NOT NULL, size TEXT NOT NULL, price_billionths INTEGER NOT NULL, state TEXT NOT NULL, instance TEXT,
    zone TEXT, created_ms INTEGER NOT NULL, joined INTEGER NOT NULL, lost INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE events (id INTEGER PRIMARY KEY, at_ms INTEGER NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,
    message TEXT NOT NULL, alert TEXT, state TEXT, cloud TEXT, size TEXT, price_billionths INTEGER) STRICT;
INSERT INTO nodes VALUES
    ('lab-b1-0', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'requested', NULL, NULL, 1800000000000, 0, 0),
    ('lab-b1-1', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'booting', 'i-1', NULL, 1800000000000, 0, 0),
    ('lab-b1-2', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'ready', 'i-2', NULL, 1800000000000, 1, 0),
    ('lab-b1-3', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'draining', 'i-3', 'zone-a', 1800000000000, 1, 0),
    ('lab-b1-4', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'destroying', 'i-4', NULL, 1800000000000, 1, 0),
    ('lab-b1-5', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'gone', 'i-5', NULL, 1800000000000, 1, 1),
    ('lab-b1-6', 'lab', 'hpc', 'main', 'exec', 'm.large', 96000000, 'failed', NULL, NULL, 1800000000000, 0, 0);
INSERT INTO events VALUES
    (1, 1800000000000, 'node', 'lab-b1-0', 'bought for job 7', NULL, 'requested', 'main', 'm.large', 96000000);
