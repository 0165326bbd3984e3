-- A database gets its position after its migrations, so only one that has been used before has one here.
INSERT INTO facts SELECT 'is_from_first_release', 1 FROM facts WHERE name = 'shard';

-- For a shop's shipment, order_id holds a digest of these two.
ALTER TABLE shipments ADD COLUMN shop TEXT;
ALTER TABLE shipments ADD COLUMN shop_order_id TEXT;
CREATE INDEX shipments_by_shop ON shipments (shop, decided_at, order_id) WHERE shop IS NOT NULL;
CREATE INDEX shipments_by_shop_order ON shipments (shop_order_id) WHERE shop_order_id IS NOT NULL;
