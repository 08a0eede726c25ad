app: {name: clean-customers}
inputs:
  - {id: customers, format: parquet, options: {path: out/raw/customers}}
steps:
  - id: contacts
    kind: sql
    options:
      query: |
        SELECT id AS customer_id, full_name AS name, lower(trim(email)) AS email,
               upper(country) AS country, opted_in
        FROM customers
outputs:
  - {id: contacts, format: parquet, mode: overwrite, options: {path: out/staging/contacts}}
