-- Each row's body is in the format of that number. 0 is what 0.1.0 wrote.
ALTER TABLE documents ADD COLUMN format BIGINT NOT NULL DEFAULT 0;

-- What is polled, filtered and counted gets tables of its own. A row is written with its document, and is true only
-- while the document's indexed_revision equals its revision.
DROP INDEX documents_by_state;
ALTER TABLE documents DROP COLUMN state;
ALTER TABLE documents DROP COLUMN state_at;
UPDATE documents SET indexed_revision = 0 WHERE collection IN ('changes', 'experiments', 'steering', 'notifications', 'jobs', 'outbox');

CREATE TABLE changes (
    cluster TEXT NOT NULL,
    collection TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    namespace TEXT NOT NULL,
    at BIGINT NOT NULL,
    next_run_at BIGINT NOT NULL,
    summary TEXT NOT NULL,
    PRIMARY KEY (cluster, collection, name),
    FOREIGN KEY (cluster, collection, name) REFERENCES documents ON DELETE CASCADE
);
CREATE INDEX changes_by_state ON changes (cluster, collection, state, at);
CREATE INDEX changes_by_next_run ON changes (cluster, collection, next_run_at);

CREATE TABLE experiments (
    cluster TEXT NOT NULL,
    collection TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    namespace TEXT NOT NULL,
    at BIGINT NOT NULL,
    next_run_at BIGINT NOT NULL,
    PRIMARY KEY (cluster, collection, name),
    FOREIGN KEY (cluster, collection, name) REFERENCES documents ON DELETE CASCADE
);
CREATE INDEX experiments_by_state ON experiments (cluster, collection, state, at);
CREATE INDEX experiments_by_namespace ON experiments (cluster, collection, namespace);

CREATE TABLE notifications (
    cluster TEXT NOT NULL,
    collection TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    namespace TEXT NOT NULL,
    at BIGINT NOT NULL,
    next_run_at BIGINT NOT NULL,
    PRIMARY KEY (cluster, collection, name),
    FOREIGN KEY (cluster, collection, name) REFERENCES documents ON DELETE CASCADE
);
CREATE INDEX notifications_by_state ON notifications (cluster, collection, state, at);
CREATE INDEX notifications_by_namespace ON notifications (cluster, collection, namespace);

CREATE TABLE jobs (
    cluster TEXT NOT NULL,
    collection TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    namespace TEXT NOT NULL,
    at BIGINT NOT NULL,
    next_run_at BIGINT NOT NULL,
    queue TEXT NOT NULL,
    PRIMARY KEY (cluster, collection, name),
    FOREIGN KEY (cluster, collection, name) REFERENCES documents ON DELETE CASCADE
);
CREATE INDEX jobs_by_state ON jobs (cluster, collection, state, at);
CREATE INDEX jobs_by_next_run ON jobs (cluster, collection, next_run_at);
CREATE INDEX jobs_by_queue ON jobs (cluster, collection, queue);

CREATE TABLE change_items (
    cluster TEXT NOT NULL,
    collection TEXT NOT NULL,
    name TEXT NOT NULL,
    place BIGINT NOT NULL,
    state TEXT NOT NULL,
    namespace TEXT NOT NULL,
    workload TEXT NOT NULL,
    PRIMARY KEY (cluster, collection, name, place),
    FOREIGN KEY (cluster, collection, name) REFERENCES documents ON DELETE CASCADE
);
CREATE INDEX change_items_by_namespace ON change_items (cluster, namespace, state);
