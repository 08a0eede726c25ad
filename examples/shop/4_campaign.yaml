app: {name: campaign}
inputs:
  - {id: customer_value, format: parquet, options: {path: out/marts/customer_value}}
steps:
  - id: audience
    kind: sql
    options:
      query: |
        SELECT email_hash, CASE WHEN lifetime_value > 1000 THEN 'gold' ELSE 'standard' END AS tier,
               round(lifetime_value * 0.02) AS voucher_eur
        FROM customer_value
        WHERE opted_in
outputs:
  - {id: audience, format: parquet, mode: overwrite, options: {path: out/exports/audience}}
