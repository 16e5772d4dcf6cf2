-- What documents are polled and counted by. It is true of a row only while indexed_revision equals revision, so a row
-- from before this migration, from a backup or from a replica of an older release is never trusted.
ALTER TABLE documents ADD COLUMN state TEXT NOT NULL DEFAULT '';
ALTER TABLE documents ADD COLUMN state_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE documents ADD COLUMN indexed_revision BIGINT NOT NULL DEFAULT 0;

CREATE INDEX documents_by_state ON documents (cluster, collection, state, state_at);
CREATE INDEX documents_not_indexed ON documents (cluster, collection) WHERE indexed_revision <> revision;
