# Sorts first and filters last. The plan filters first all the same.
# From the project's root: etl explain examples/page_views/job.yaml
app:
  name: page-views

inputs:
  - id: lines
    format: text
    options:
      path: ${DATA:-examples/page_views}/views.txt

steps:
  - id: views
    kind: sql
    options:
      query: |
        SELECT fields[0] AS domain, fields[1] AS page, CAST(fields[2] AS INT) AS views
        FROM (SELECT split(value, '\\s+') AS fields FROM lines)
  - id: ranked
    kind: sql
    options:
      query: SELECT * FROM views ORDER BY views DESC
  - id: english
    kind: sql
    options:
      query: SELECT * FROM ranked WHERE startswith(domain, 'en')

outputs:
  - id: english
    format: csv
    mode: overwrite
    coalesce: 1
    options:
      path: ${OUT:-out}/english
      header: true
