app: {name: finance}
inputs:
  - {id: customer_value, format: parquet, options: {path: out/marts/customer_value}}
steps:
  - id: markets
    kind: sql
    options:
      query: |
        SELECT country, count(*) AS customers, sum(orders) AS orders, sum(lifetime_value) AS revenue,
               avg(lifetime_value) AS mean_value
        FROM customer_value
        GROUP BY country
outputs:
  - {id: markets, format: parquet, mode: overwrite, options: {path: out/exports/markets}}
