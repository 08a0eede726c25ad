-- Makes up the raw data of a shop, for the five jobs in this folder. docs/lineage.md runs them.
INSERT OVERWRITE DIRECTORY 'out/raw/orders' USING parquet
SELECT id AS order_id,
       pmod(hash(id), 4000) AS customer_id,
       timestamp_seconds(1767225600 + id * 600) AS placed_at,
       if(pmod(hash(id, 1), 9) = 0, 'cancelled', 'paid') AS status,
       element_at(array('EUR', 'USD', 'NOK'), pmod(hash(id, 2), 3) + 1) AS currency,
       pmod(hash(id, 3), 20000) / 100 + 10 AS amount,
       pmod(hash(id, 4), 10) / 2 AS discount
FROM range(50000);

INSERT OVERWRITE DIRECTORY 'out/raw/fx_rates' USING parquet
SELECT * FROM VALUES ('EUR', 1.0D), ('USD', 0.92D), ('NOK', 0.085D) AS rates(currency, to_eur);

INSERT OVERWRITE DIRECTORY 'out/raw/customers' USING parquet
SELECT id,
       concat('Customer ', id) AS full_name,
       concat('Customer', id, '@example.org') AS email,
       element_at(array('de', 'us', 'no', 'fr'), pmod(hash(id), 4) + 1) AS country,
       pmod(hash(id, 1), 3) > 0 AS opted_in
FROM range(4000);
