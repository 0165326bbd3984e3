-- Shipment routing uses the first database only.

-- The network, the rule sets and the like. A version is never changed.
CREATE TABLE routing_documents (kind TEXT NOT NULL, version BIGINT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (kind, version));

CREATE TABLE shipments (
    order_id TEXT PRIMARY KEY,
    version BIGINT NOT NULL,
    decided_at BIGINT NOT NULL,
    -- When its hold must next be seen to.
    due_at BIGINT,
    status TEXT NOT NULL,
    needs_review BIGINT NOT NULL,
    is_split BIGINT NOT NULL,
    is_fallback BIGINT NOT NULL,
    had_conflict BIGINT NOT NULL,
    latency_us BIGINT NOT NULL,
    shipping_minor BIGINT NOT NULL,
    on_time_ppm BIGINT NOT NULL,
    -- Of a single parcel.
    carrier_id TEXT,
    was_on_time BIGINT,
    record TEXT NOT NULL
);
CREATE INDEX shipments_by_time ON shipments (decided_at, order_id);
CREATE INDEX due_shipments ON shipments (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX shipments_for_review ON shipments (order_id) WHERE needs_review = 1;
CREATE INDEX delivered_shipments ON shipments (decided_at, carrier_id, was_on_time) WHERE was_on_time IS NOT NULL;

-- Each decision that an override changed, or in shadow mode would have.
CREATE TABLE override_effects (override_id TEXT NOT NULL, order_id TEXT NOT NULL, cost_minor BIGINT NOT NULL, PRIMARY KEY (override_id, order_id));
