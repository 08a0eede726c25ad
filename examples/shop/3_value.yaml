app: {name: customer-value}
inputs:
  - {id: paid_orders, format: parquet, options: {path: out/staging/paid_orders}}
  - {id: contacts, format: parquet, options: {path: out/staging/contacts}}
steps:
  - id: spend
    kind: sql
    options:
      query: |
        SELECT customer_id, count(*) AS orders, sum(net_eur) AS spent, max(day) AS last_order
        FROM paid_orders
        GROUP BY customer_id
  - id: value
    kind: sql
    options:
      query: |
        SELECT customer_id, sha2(email, 256) AS email_hash, country, opted_in, orders,
               round(coalesce(spent, 0), 2) AS lifetime_value, last_order
        FROM contacts LEFT JOIN spend USING (customer_id)
outputs:
  - {id: value, format: parquet, mode: overwrite, options: {path: out/marts/customer_value}}
