CREATE TABLE usage_blocks (
    cluster TEXT NOT NULL,
    namespace TEXT NOT NULL,
    kind TEXT NOT NULL,
    workload TEXT NOT NULL,
    container TEXT NOT NULL,
    day BIGINT NOT NULL,
    block BLOB NOT NULL,
    PRIMARY KEY (cluster, namespace, kind, workload, container, day)
);

CREATE INDEX usage_blocks_by_day ON usage_blocks (cluster, day, namespace);

CREATE TABLE collected_spans (
    cluster TEXT NOT NULL,
    namespace TEXT NOT NULL,
    source TEXT NOT NULL,
    fidelity TEXT NOT NULL,
    start_slot BIGINT NOT NULL,
    end_slot BIGINT NOT NULL,
    PRIMARY KEY (cluster, namespace)
);
