SELECT
  IF(id % 7 = 0, NULL, id % 3 = 0) AS b,
  CAST(id % 256 - 128 AS TINYINT) AS t,
  CAST(id DIV 5 * -300 AS SMALLINT) AS h,
  CAST(IF(id % 97 = 3, 1000000, pmod(hash(id), 16)) - 5 AS INT) AS i,
  IF(id % 11 = 0, NULL, IF(id < 200, id * id, xxhash64(id))) AS l,
  CAST(id / 8 AS FLOAT) AS f,
  IF(id = 5, double('NaN'), id / -7) AS d,
  IF(id % 5 = 0, NULL, repeat('é"a, ', CAST(id % 4 AS INT))) AS s,
  CAST(id * 1.25 - 100 AS DECIMAL(7, 2)) AS small,
  CAST(id * -1234567.891 AS DECIMAL(15, 3)) AS medium,
  CAST(IF(id % 9 = 0, NULL, (id - 150) * 123456789012345678901.5) AS DECIMAL(30, 4)) AS large,
  date_add(DATE '0900-01-01', CAST(id * 1900 AS INT)) AS day,
  timestamp_micros((id - 200) * 123456789012345 DIV 1000 * 1000 + id % 2) AS moment,
  CAST(timestamp_micros(id * 98765432101) AS TIMESTAMP_NTZ) AS clock,
  CAST(CAST(id AS STRING) AS BINARY) AS raw,
  IF(id % 6 = 0, NULL, slice(array('x', NULL, concat('tag ', id)), 1, CAST(id % 4 AS INT))) AS tags,
  array(array(1, CAST(id AS INT)), NULL, array()) AS grid,
  IF(id % 4 = 0, NULL, named_struct(
    'x', id / 2,
    'inner', IF(id % 3 = 0, NULL, named_struct('name', 'n', 'on', id % 2 = 0))
  )) AS place,
  map('k', array(named_struct('day', DATE '1500-03-01', 'price', CAST(id AS DECIMAL(20, 2))))) AS prices
FROM range(0, 300, 1, 1)
