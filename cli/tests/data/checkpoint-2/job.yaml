# The checkpoint beside this job has format version 1, and holds in/0.json. It must never be remade.
schemas: [{id: s, options: {value: "ts TIMESTAMP, k STRING, n INT, price DECIMAL(9,2)"}}]
inputs:
  - {id: events, kind: stream, format: json, schema: s, options: {path: in},
     watermark: {eventTime: ts, delayThreshold: 1 minute}}
steps:
  - id: sums
    options:
      query: |
        SELECT k, count(*), sum(n), sum(price), avg(n), avg(price), min(n), max(k), var_pop(n),
               first(n), last(n), array_join(collect_list(n), '+'), size(collect_set(n)), median(n),
               approx_count_distinct(n), bool_and(n > 0)
        FROM (SELECT DISTINCT * FROM events)
        GROUP BY k, window(ts, '1 minute')
outputs:
  - {id: sums, kind: stream, format: csv, trigger: availableNow,
     options: {path: out, checkpointLocation: checkpoint}}
