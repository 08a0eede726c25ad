app: {name: clean-orders}
inputs:
  - {id: orders, format: parquet, options: {path: out/raw/orders}}
  - {id: fx_rates, format: parquet, options: {path: out/raw/fx_rates}}
steps:
  - id: paid
    kind: sql
    options:
      query: |
        SELECT order_id, customer_id, to_date(placed_at) AS day,
               round((amount - discount) * to_eur, 2) AS net_eur
        FROM orders JOIN fx_rates USING (currency)
        WHERE status = 'paid' AND placed_at < '${UNTIL:-2027-01-01}'
outputs:
  - {id: paid, format: parquet, mode: overwrite, options: {path: out/staging/paid_orders}}
