-- A database gets its position after its migrations, so only one that has been used before has one here.
INSERT INTO facts SELECT 'is_from_first_release', 1 FROM facts WHERE name = 'shard';

-- For a shop's shipment, order_id holds a digest of these two.
ALTER TABLE shipments ADD COLUMN shop TEXT;
ALTER TABLE shipments ADD COLUMN shop_order_id TEXT;
CREATE INDEX shipments_by_shop ON shipments (shop, decided_at, order_id) WHERE shop IS NOT NULL;
CREATE INDEX shipments_by_shop_order ON shipments (shop_order_id) WHERE shop_order_id IS NOT NULL;

-- The promised time, while the order is open and if it has ended after that time. An open order of the first release
-- has 0 until it next changes, so that it is always looked at.
ALTER TABLE orders ADD COLUMN late_from BIGINT;
UPDATE orders SET late_from = 0 WHERE is_open = 1;
CREATE INDEX late_orders ON orders (order_id, late_from) WHERE late_from IS NOT NULL;

-- An order that the first release ended has 0 as its ended_at.
ALTER TABLE orders ADD COLUMN ended_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE orders ADD COLUMN is_erased BIGINT NOT NULL DEFAULT 0;
CREATE INDEX unerased_orders ON orders (ended_at, order_id) WHERE is_open = 0 AND is_erased = 0;

CREATE INDEX open_orders_by_customer ON orders (customer_id, state) WHERE is_open = 1;
