-- Every stored message, void ones included. Nothing that a void one says is to be believed.
CREATE TABLE events (
    campaign VARCHAR,
    position BIGINT,      -- in the campaign's log, from 1
    time     TIMESTAMPTZ, -- by the broker's clock
    role     VARCHAR,
    type     VARCHAR,
    author   VARCHAR,
    void     BOOLEAN,
    reason   VARCHAR,     -- why it is void
    body     JSON,
    hash     VARCHAR      -- the running hash after it
);

CREATE TABLE campaigns (
    campaign    VARCHAR,
    name        VARCHAR,
    started     TIMESTAMPTZ,
    status      VARCHAR,
    stop_reason VARCHAR,
    message     VARCHAR,
    seconds     DOUBLE,   -- charged to the budget, as of the last event
    launches    BIGINT,
    gain        DOUBLE,   -- of the final comparison, with its 95% interval
    gain_low    DOUBLE,
    gain_high   DOUBLE,
    best_node   BIGINT,
    command     VARCHAR[],
    engine      VARCHAR,
    model       VARCHAR,
    hardware    VARCHAR,
    root_key    VARCHAR,
    spec        JSON
);

CREATE TABLE nodes (
    campaign VARCHAR,
    id       BIGINT,
    parent   BIGINT,
    outcome  VARCHAR,
    title    VARCHAR,
    reason   VARCHAR,
    ratio    DOUBLE,      -- against the original, by screening
    launches BIGINT,
    change   JSON,
    settings JSON         -- all the changes on its path
);

CREATE TABLE trials (
    campaign   VARCHAR,
    id         BIGINT,
    node       BIGINT,
    purpose    VARCHAR,
    comparison BIGINT,
    seed       HUGEINT,
    verdict    VARCHAR,
    findings   VARCHAR[],
    settings   JSON,
    seconds    DOUBLE,
    failure    VARCHAR,
    kl         DOUBLE,
    score      DOUBLE,    -- the goal's metric; a latency is inverted, so more is better
    throughput DOUBLE,
    completion DOUBLE,
    ttft_p50   DOUBLE,    -- seconds
    ttft_p95   DOUBLE,
    tpot_p50   DOUBLE,
    tpot_p95   DOUBLE
);
