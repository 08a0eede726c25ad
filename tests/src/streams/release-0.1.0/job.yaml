inputs:
  - {id: numbers, kind: stream, format: rate-micro-batch,
     options: {rowsPerBatch: 4, advanceMillisPerBatch: 30000},
     watermark: {eventTime: timestamp, delayThreshold: 0 seconds}}
steps:
  - id: sums
    options:
      query: >-
        SELECT minute(window.start) AS minute, value % 2 AS odd, sum(value) AS total, first(value) AS earliest
        FROM numbers GROUP BY window(timestamp, '1 minute'), value % 2
outputs:
  - {id: sums, kind: stream, format: parquet, mode: append, trigger: availableNow,
     options: {path: '${DIR}/out', checkpointLocation: '${DIR}/checkpoint'}}
