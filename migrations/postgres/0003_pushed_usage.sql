-- An experiment's id is random and unique across clusters, so these rows need no cluster name.
CREATE TABLE pushed_heads (
    experiment BIGINT PRIMARY KEY,
    newest BIGINT NOT NULL,
    small BIGINT NOT NULL
);

CREATE TABLE pushed_chunks (
    experiment BIGINT NOT NULL,
    last_end BIGINT NOT NULL,
    first_end BIGINT NOT NULL,
    intervals BIGINT NOT NULL,
    chunk BYTEA NOT NULL,
    PRIMARY KEY (experiment, last_end)
);

CREATE TABLE answers (
    experiment BIGINT NOT NULL,
    interval_end BIGINT NOT NULL,
    answer BYTEA NOT NULL,
    PRIMARY KEY (experiment, interval_end)
);
