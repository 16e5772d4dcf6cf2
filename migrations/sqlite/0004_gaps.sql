-- A span with settled_slot 0 is from before gaps were kept. Its gaps are worked out from its blocks.
ALTER TABLE collected_spans ADD COLUMN settled_slot BIGINT NOT NULL DEFAULT 0;
ALTER TABLE collected_spans ADD COLUMN gaps TEXT NOT NULL DEFAULT '[]';
