CREATE TABLE documents (
    cluster TEXT NOT NULL,
    collection TEXT NOT NULL,
    name TEXT NOT NULL,
    revision BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (cluster, collection, name)
);

CREATE TABLE audit_log (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    cluster TEXT NOT NULL,
    at TEXT NOT NULL,
    namespace TEXT NOT NULL,
    words TEXT NOT NULL,
    body TEXT NOT NULL
);

CREATE INDEX audit_log_by_namespace ON audit_log (cluster, namespace, id);

CREATE TRIGGER audit_log_is_not_updated BEFORE UPDATE ON audit_log
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;

CREATE TRIGGER audit_log_is_not_deleted BEFORE DELETE ON audit_log
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
