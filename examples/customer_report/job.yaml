# Customer 10101 gets twice her total, and 98989 is missing. docs/debugging.md finds out why.
app: {name: customer-report}
inputs:
  - {id: customers, format: csv, options: {path: "${DATA:-examples/customer_report}/customers.csv", header: true, inferSchema: true}}
  - {id: countries, format: csv, options: {path: "${DATA:-examples/customer_report}/countries.csv", header: true}}
  - {id: orders, format: csv, options: {path: "${DATA:-examples/customer_report}/orders.csv", header: true, inferSchema: true}}
steps:
  - id: paid
    kind: sql
    options:
      query: SELECT customer_id, amount FROM orders WHERE status = 'paid'
  - id: located
    kind: sql
    options:
      query: SELECT customer_id, name, region FROM customers JOIN countries ON country = code
  - id: report
    kind: sql
    options:
      query: |
        SELECT customer_id, name, sum(amount) AS total
        FROM located JOIN paid USING (customer_id)
        GROUP BY customer_id, name
outputs:
  - {id: report, format: parquet, mode: overwrite, options: {path: "${OUT:-out}/customer_report"}}
