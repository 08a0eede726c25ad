# Joins characters to where they live, on a field inside a struct.
# From the project's root: etl run examples/characters/job.yaml
app:
  name: characters

inputs:
  - id: characters
    format: json
    options:
      path: ${DATA:-examples/characters}/characters.json
  - id: locations
    format: json
    options:
      path: ${DATA:-examples/characters}/locations.json

steps:
  - id: homes
    kind: sql
    options:
      query: |
        SELECT c.id AS character_id,
               c.name AS character_name,
               l.id AS location_id,
               l.name AS location_name,
               l.region.name AS region,
               size(c.stories) AS stories
        FROM characters c
        JOIN locations l ON c.location.url = l.url
        ORDER BY character_id

outputs:
  - id: homes
    format: parquet
    mode: overwrite
    options:
      path: ${OUT:-out}/homes
