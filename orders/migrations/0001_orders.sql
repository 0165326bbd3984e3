-- For SQLite and PostgreSQL alike; {SERIAL} is each one's self-numbering key. Times are Unix milliseconds.
-- A record is JSON, and the columns beside it repeat what queries need.

CREATE TABLE facts (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
INSERT INTO facts VALUES ('catalog_revision', 0);

-- In the first database only.
CREATE TABLE restaurants (restaurant_id TEXT PRIMARY KEY, revision BIGINT NOT NULL, record TEXT NOT NULL);
CREATE INDEX restaurants_by_revision ON restaurants (revision);
CREATE TABLE zones (zone TEXT PRIMARY KEY, record TEXT NOT NULL);

CREATE TABLE orders (
    order_id TEXT PRIMARY KEY,
    customer_id TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    restaurant_id TEXT NOT NULL,
    zone TEXT NOT NULL,
    courier_id TEXT,
    -- Its zone, while it is to be offered to somebody.
    waits_in TEXT,
    state TEXT NOT NULL,
    version BIGINT NOT NULL,
    is_open BIGINT NOT NULL DEFAULT 1,
    was_sent BIGINT NOT NULL DEFAULT 0,
    has_alert BIGINT NOT NULL DEFAULT 0,
    record TEXT NOT NULL,
    UNIQUE (customer_id, idempotency_key)
);
CREATE INDEX orders_by_customer ON orders (customer_id, order_id);
CREATE INDEX orders_by_restaurant ON orders (restaurant_id, order_id);
CREATE INDEX orders_by_courier ON orders (courier_id, order_id) WHERE courier_id IS NOT NULL;
CREATE INDEX orders_by_zone ON orders (zone, order_id);
CREATE INDEX waiting_orders ON orders (waits_in, order_id) WHERE waits_in IS NOT NULL;
CREATE INDEX open_orders ON orders (restaurant_id, order_id) WHERE is_open = 1;
CREATE INDEX alerted_orders ON orders (order_id) WHERE has_alert = 1;

-- Only ever appended to.
CREATE TABLE order_events (
    seq {SERIAL},
    order_id TEXT NOT NULL,
    version BIGINT NOT NULL,
    restaurant_id TEXT NOT NULL,
    is_status BIGINT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (order_id, version)
);

-- The outbox and the timers: what remains to be done for each order, and when.
CREATE TABLE steps (
    order_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    lane BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    generation BIGINT NOT NULL DEFAULT 0,
    locked_until BIGINT NOT NULL DEFAULT 0,
    failures BIGINT NOT NULL DEFAULT 0,
    last_error TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (order_id, kind)
);
CREATE INDEX steps_by_time ON steps (lane, due_at);

-- With several databases, a copy of each order that was sent to a restaurant, in that restaurant's.
CREATE TABLE restaurant_orders (
    order_id TEXT PRIMARY KEY,
    restaurant_id TEXT NOT NULL,
    state TEXT NOT NULL,
    version BIGINT NOT NULL,
    is_open BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX copies_by_restaurant ON restaurant_orders (restaurant_id, order_id);
CREATE INDEX open_copies ON restaurant_orders (restaurant_id, order_id) WHERE is_open = 1;
