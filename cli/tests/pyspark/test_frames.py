"""DataFrames, columns and SQL. The expected values are Spark's."""

import contextlib
import datetime
import decimal
import io
import math

import pandas as pd
from pyspark.errors import AnalysisException
from pyspark.sql import Observation, Row, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from support import OnServer, rows


def printed(action):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        action()
    return out.getvalue()


class Frames(OnServer):
    def setUp(self):
        super().setUp()
        self.people = self.spark.createDataFrame(
            [(1, "Ada", 36), (2, "Bo", None), (3, "Cy", 20)], "id int, name string, age int"
        )
        self.pets = self.spark.createDataFrame([(1, "cat"), (1, "dog"), (4, "eel")], ["id", "pet"])

    def test_values_of_every_type_come_back(self):
        values = Row(
            flag=True,
            small=-3,
            real=1.5,
            exact=decimal.Decimal("12.50"),
            text="h\u00e9llo, a string of some length",
            data=b"\x00\xff",
            day=datetime.date(2024, 2, 29),
            moment=datetime.datetime(2024, 2, 29, 1, 2, 3, 4),
            span=datetime.timedelta(days=1, seconds=5),
            items=[1, None],
            entries={"a": [1.0]},
            nested=Row(a=1, b=Row(c="x")),
        )
        self.assertEqual(self.spark.createDataFrame([values]).first(), values)
        plain = [value for value in values if not isinstance(value, (dict, Row))]
        self.assertEqual(list(self.spark.range(1).select(*map(F.lit, plain)).first()), plain)

    def test_a_schema_keeps_its_nullability_and_metadata(self):
        inner = T.StructType([T.StructField("a", T.LongType(), False)])
        given = T.StructType(
            [
                T.StructField("id", T.IntegerType(), False, {"comment": "key"}),
                T.StructField("grid", T.ArrayType(T.ArrayType(inner, False), True)),
                T.StructField("map", T.MapType(T.StringType(), T.DoubleType(), False)),
            ]
        )
        frame = self.spark.createDataFrame([(1, [[(2,)]], {"k": 1.0})], given)
        self.assertEqual(frame.filter("id > 0").schema, given)
        self.assertEqual(self.spark.createDataFrame([], given).schema, given)
        self.assertEqual(frame.withMetadata("id", {"n": 1}).schema["id"].metadata, {"n": 1})
        self.assertFalse(frame.select(F.split(F.lit("a"), ",")).schema[0].dataType.containsNull)

    def test_show(self):
        frame = self.spark.sql("SELECT '\u6771\u4eac\\n' AS c, array(NULL, x'0A') AS `long name`")
        self.assertEqual(
            printed(frame.union(frame).limit(2).show).splitlines()[:4],
            [
                "+------+------------+",
                "|     c|   long name|",
                "+------+------------+",
                "|\u6771\u4eac\\n|[NULL, [0A]]|",
            ],
        )
        self.assertEqual(
            printed(lambda: self.people.show(1, vertical=True)),
            "-RECORD 0---\n id   | 1   \n name | Ada \n age  | 36  \nonly showing top 1 row\n",
        )

    def test_a_column_belongs_to_its_frame(self):
        people, pets = self.people, self.pets
        joined = people.join(pets, people.id == pets.id, "right")
        self.assertRows(joined.select(people.id, pets.id), [(1, 1), (1, 1), (None, 4)])
        self.assertEqual(joined.drop(pets.id).columns, ["id", "name", "age", "pet"])
        self.assertEqual(joined.select(pets["*"]).columns, ["id", "pet"])
        self.assertRows(pets.dropDuplicates(["id"]).select(pets.pet), [("cat",), ("eel",)])
        self.assertEqual(pets.union(pets).filter(pets.id == 4).count(), 2)
        error = self.error_of(lambda: people.select(pets.pet).collect(), AnalysisException)
        self.assertEqual(error.getCondition(), "CANNOT_RESOLVE_DATAFRAME_COLUMN")

    def test_a_column_that_both_sides_have_is_ambiguous(self):
        people = self.people
        young, named = people.filter("age < 30"), people.filter("id > 0").select("id", "name")
        self.assertRows(people.join(young, "age").select(people.id), [(3,)])
        both = young.join(named, young.id != named.id)
        error = self.error_of(both.select(people.name).collect, AnalysisException)
        self.assertEqual(error.getCondition(), "AMBIGUOUS_COLUMN_REFERENCE")

    def test_fields_are_named_as_in_spark(self):
        frame = self.spark.sql("SELECT struct(1 AS a) s, array(struct(2 AS a)) l, map('a', 3) m")
        self.assertEqual(
            frame.select(frame.s.a, frame.l.a, frame.m.a, frame["S"]).columns,
            ["s.a", "l.a", "m[a]", "S"],
        )

    def test_a_filter_or_a_sort_reads_what_was_dropped(self):
        names = self.people.select("id", "name").filter("id > 0").select("name")
        self.assertEqual(rows(names.filter("age > 0").orderBy("age")), [("Cy",), ("Ada",)])
        counts = self.pets.groupBy("id").agg(F.max("pet"))
        self.assertEqual(rows(counts.orderBy(F.count("*"))), [(4, "eel"), (1, "dog")])
        self.assertEqual(rows(counts.filter(F.count("*") > 1)), [(1, "dog")])

    def test_subqueries_read_the_frame_around_them(self):
        people, pets = self.people.alias("p"), self.pets.alias("q")
        own = pets.where(F.col("q.id") == F.col("p.id").outer())
        self.assertRows(people.where(own.exists()).select("name"), [("Ada",)])
        counted = people.select(own.select(F.count("*")).scalar())
        self.assertRows(counted, [(2,), (0,), (0,)])
        self.assertRows(people.lateralJoin(own.select("pet")).select("pet"), [("cat",), ("dog",)])
        self.assertEqual(people.where(F.col("id").isin(pets.select("id"))).count(), 1)

    def test_windows_pivots_and_structs(self):
        last_two = Window.orderBy("id").rowsBetween(-1, 0)
        self.assertEqual(rows(self.people.select(F.sum("id").over(last_two))), [(1,), (3,), (5,)])
        pivoted = self.pets.groupBy("id").pivot("pet").count()
        self.assertEqual(pivoted.columns, ["id", "cat", "dog", "eel"])
        self.assertRows(pivoted, [(1, 1, 1, None), (4, None, None, 1)])
        boxes = self.spark.createDataFrame(
            [((1, (2, 3)),), (None,)], "s struct<a:int,b:struct<c:int,d:int>>"
        )
        changed = boxes.select(boxes.s.withField("b.c", F.lit("x")).dropFields("a", "b.d"))
        self.assertEqual(rows(changed), [(Row(b=Row(c="x")),), (None,)])

    def test_union_by_name_matches_fields_too(self):
        left = self.spark.sql("SELECT 1 AS a, array(named_struct('x', 1, 'y', 2)) AS s")
        right = self.spark.sql("SELECT array(named_struct('y', 3, 'z', 4)) AS s, 'b' AS b")
        self.assertRows(
            left.unionByName(right, allowMissingColumns=True),
            [(1, [(1, 2, None)], None), (None, [(None, 3, 4)], "b")],
        )
        self.error_of(lambda: left.unionByName(right).collect(), AnalysisException)

    def test_joins_by_the_nearest_rows_and_zip(self):
        people, pets = self.people, self.pets
        distance = F.abs(people.id - pets.id)
        nearest = people.nearestByJoin(pets.where("pet != 'dog'"), distance, 1, "exact", "distance")
        self.assertRows(
            nearest.select("name", "pet"), [("Ada", "cat"), ("Bo", "cat"), ("Cy", "eel")]
        )
        later = pets._joinAsOf(
            people, "id", "id", how="left", direction="forward", allowExactMatches=False
        )
        self.assertRows(later.select("pet", "name"), [("cat", "Bo"), ("dog", "Bo"), ("eel", None)])
        zipped = people.select(F.upper("name")).zip(
            people.withColumn("n", people.id * 2).select("n")
        )
        self.assertEqual(rows(zipped), [("ADA", 2), ("BO", 4), ("CY", 6)])
        self.error_of(lambda: people.zip(people.filter("id > 1")).collect(), AnalysisException)

    def test_a_few_groups_come_in_the_order_of_their_first_rows(self):
        letters = self.spark.createDataFrame([(it,) for it in "mississippi"])
        self.assertEqual("".join(row[0] for row in letters.distinct().collect()), "misp")

    def test_missing_values(self):
        frame = self.spark.createDataFrame(
            [(None, math.nan, None), (1, 2.0, "a")], "i int, d double, s string"
        )
        self.assertEqual(rows(frame.fillna(7.9)), [(7, 7.9, None), (1, 2.0, "a")])
        self.assertEqual(rows(frame.fillna({"s": "?", "d": 0}))[0], (None, 0.0, "?"))
        self.assertEqual([frame.dropna(how).count() for how in ("any", "all")], [1, 1])
        self.assertEqual(self.people.dropna(thresh=2).count(), 3)
        self.assertEqual(rows(frame.replace(1, 5))[1], (5, 2.0, "a"))

    def test_statistics(self):
        self.assertEqual(
            rows(self.people.summary("count", "mean", "50%", "max")),
            [
                ("count", "3", "3", "2"),
                ("mean", "2.0", None, "28.0"),
                ("50%", "2", None, "20"),
                ("max", "3", "Cy", "36"),
            ],
        )
        self.assertEqual(self.people.approxQuantile("age", [0.0, 1.0], 0), [20.0, 36.0])
        self.assertEqual(self.people.cov("id", "age"), -8.0)
        self.assertRows(self.pets.crosstab("id", "pet"), [("1", 1, 1, 0), ("4", 0, 0, 1)])
        self.assertEqual(rows(self.pets.freqItems(["id"], 0.5)), [([1],)])

    def test_a_random_split_loses_no_row_and_repeats_none(self):
        parts = self.spark.range(50_000).randomSplit([1.0, 3.0], seed=7)
        first, second = ({row.id for row in part.collect()} for part in parts)
        self.assertEqual((len(first) + len(second), len(first | second)), (50_000, 50_000))
        self.assertAlmostEqual(len(first), 12_500, delta=500)
        self.assertAlmostEqual(
            self.spark.range(10_000).sample(True, 2.0, 1).count(), 20_000, delta=700
        )

    def test_sql_takes_values_and_frames(self):
        query = "SELECT name FROM {people} WHERE name = :name"
        self.assertRows(self.spark.sql(query, {"name": "Bo"}, people=self.people), [("Bo",)])
        self.assertRows(self.spark.sql("SELECT ? + size(?)", [1, [2, 3]]), [(3,)])
        self.assertEqual(self.spark.catalog.listTables(), [])

    def test_a_cache_and_a_checkpoint_keep_their_rows(self):
        drawn = self.spark.range(100).select(F.expr("uuid()").alias("u"))
        self.assertNotEqual(drawn.collect(), drawn.collect())
        kept = drawn.localCheckpoint()
        self.assertEqual(kept.join(kept, "u").count(), 100)
        self.assertEqual(drawn.cache().collect(), drawn.filter(drawn.u != "").collect())
        self.assertTrue(drawn.storageLevel.useMemory)
        self.assertFalse(drawn.unpersist().storageLevel.useMemory)

    def test_observed_metrics_are_those_of_the_rows_that_were_given(self):
        observation = Observation()
        drawn = self.spark.range(50).select(F.expr("uuid()").alias("u"))
        given = drawn.observe(
            observation, F.count("*").alias("n"), F.max("u").alias("last")
        ).collect()
        self.assertEqual(observation.get, {"n": 50, "last": max(row.u for row in given)})

    def test_pandas_in_both_directions_and_in_several_batches(self):
        local = pd.DataFrame({"n": range(200_000), "s": [f"{n:030}" for n in range(200_000)]})
        self.spark.conf.set("spark.sql.session.localRelationCacheThreshold", "1000")
        frame = self.spark.createDataFrame(local)
        self.assertEqual(frame.toPandas().values.tolist(), local.values.tolist())
        self.assertEqual([row.n for row in frame.tail(2)], [199_998, 199_999])
