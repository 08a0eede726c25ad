"""Python functions of each kind, and the workers that run them."""

import datetime
import os
import threading
import time
import warnings
import zipfile
from collections.abc import Iterator
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import SparkFiles, TaskContext
from pyspark.errors import AnalysisException, PythonException
from pyspark.sql import Row, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from support import OnServer, rows, start_server


class Functions(OnServer):
    """These share one session, and so do not each wait for workers to start."""

    flags = ("--threads", "2")

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.spark = SparkSession.builder.remote(cls.address).create()
        cls.addClassCleanup(cls.spark.stop)

    def setUp(self):
        warnings.simplefilter("ignore")
        values = [("a", 1), ("b", 2), ("a", 3), (None, 4), ("b", None)]
        self.pairs = self.spark.createDataFrame(values, "k string, v long")

    def results(self, value, data_type, **options):
        return self.spark.range(1).select(F.udf(lambda: value, data_type, **options)()).first()[0]

    def test_values_of_each_type_come_back_as_they_went(self):
        schema = (
            "b boolean, i int, d double, s string, y binary, n decimal(9,2), day date, t timestamp, "
            "z timestamp_ntz, span interval day to second, a array<int>, m map<string,date>, "
            "r struct<x:int,t:timestamp>"
        )
        day, moment = datetime.date(2026, 1, 31), datetime.datetime(2026, 1, 31, 8, 0, 0, 5)
        row = (True, 1, 0.5, "é", b"\0", Decimal("1.50"), day, moment, moment)
        row += (datetime.timedelta(hours=3), [1, None], {"k": day}, (7, moment))
        frame = self.spark.createDataFrame([row, (None,) * len(row)], schema)
        kinds = [
            lambda it: F.udf(lambda value: value, it, useArrow=False),
            lambda it: F.udf(lambda value: value, it, useArrow=True),
            lambda it: F.arrow_udf(lambda values: values, it),
        ]
        for make in kinds:
            same = frame.select([make(it.dataType)(it.name) for it in frame.schema])
            self.assertEqual(rows(same), rows(frame))
        self.assertEqual(rows(frame.mapInPandas(lambda it: it, schema))[0], rows(frame)[0])
        self.assertEqual(rows(frame.mapInArrow(lambda it: it, schema)), rows(frame))

    def test_a_plain_result_of_another_type_is_null_or_text(self):
        for value, data_type, expected in [
            (1, "double", None),
            (1.5, "int", None),
            (True, "int", None),
            ("1", "int", None),
            (300, "tinyint", 44),
            (2**70, "long", None),
            (Decimal("1.005"), "decimal(9,2)", Decimal("1.01")),
            (True, "string", "true"),
            (1e10, "string", "1.0E10"),
            ([1, None, "a"], "string", "[1, null, a]"),
            ({"a": 1}, "string", "{a=1}"),
            ((1, "x"), "array<int>", [1, None]),
            ({"a": 1}, "a int, b int", Row(a=1, b=None)),
        ]:
            with self.subTest(value=value, data_type=data_type):
                self.assertEqual(self.results(value, data_type, useArrow=False), expected)

    def test_an_arrow_optimized_result_is_cast(self):
        self.assertEqual(self.results(1, "double", useArrow=True), 1.0)
        self.assertEqual(self.results("12", "int", useArrow=True), 12)
        self.error_of(lambda: self.results(300, "tinyint", useArrow=True), PythonException)

    def test_timestamps_are_in_the_sessions_zone(self):
        self.spark.conf.set("spark.sql.session.timeZone", "+09:30")
        self.addCleanup(self.spark.conf.unset, "spark.sql.session.timeZone")
        seconds = F.pandas_udf(lambda it: it.astype("int64") // 10**9, "long")
        zone = F.arrow_udf(lambda it: pa.array([it.type.tz]), "string")
        moment = F.timestamp_seconds("id")
        self.assertRows(
            self.spark.range(1).select(seconds(moment), zone(moment)), [(34_200, "+09:30")]
        )

    def test_a_function_may_use_its_buffer_again(self):
        def count(_):
            buffer = np.zeros(1, "int64")
            for buffer[0] in range(3):
                yield pa.record_batch({"n": buffer})

        self.assertRows(self.spark.range(1).mapInArrow(count, "n long"), [(0,), (1,), (2,)])

    def test_functions_of_one_name_and_named_arguments(self):
        first, second = (F.udf(lambda v, n=n: v + n, "long") for n in (1, 2))
        less = F.udf(lambda a, b: a - b, "long")
        frame = self.spark.range(5, 6).select(first("id"), second("id"), less(b="id", a=F.lit(7)))
        self.assertEqual(frame.columns[0], "<lambda>(id)")
        self.assertEqual(rows(frame), [(6, 7, 2)])

    def test_a_registered_function_hides_a_built_in_one(self):
        self.spark.udf.register("soundex", lambda text, by=1: text * by)
        self.addCleanup(self.spark.sql, "DROP TEMPORARY FUNCTION soundex")
        self.assertRows(self.spark.sql("SELECT soundex('a', by => 3)"), [("aaa",)])

    def test_no_state_passes_from_one_query_to_the_next(self):
        seen = set()
        is_new = F.udf(lambda n: n not in seen and not seen.add(n), "boolean")
        frame = self.spark.range(3).where(is_new("id"))
        self.assertEqual([frame.count(), frame.count()], [3, 3])

    def test_what_a_function_prints_or_reads_does_no_harm(self):
        def noisy(n):
            os.write(1, b"\n")
            return len(os.read(0, 9)) + n

        self.assertRows(self.spark.range(2).select(F.udf(noisy, "long")("id")), [(0,), (1,)])

    def test_an_iterator_sets_up_once_or_may_read_ahead(self):
        @F.pandas_udf("long")
        def number_of_batch(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
            for number, batch in enumerate(batches):
                yield batch * 0 + number

        @F.pandas_udf("long")
        def ahead(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
            yield pd.concat(list(batches)) + 1

        frame = self.spark.range(50_000)
        most, wrong = F.max(number_of_batch("id")), F.count_if(ahead("id") != F.col("id") + 1)
        ((most, wrong),) = rows(frame.select(most, wrong))
        self.assertEqual((most > 0, wrong), (True, 0))

    def test_a_wrong_number_of_results_is_an_error(self):
        @F.pandas_udf("long")
        def nothing(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
            return iter(())

        for function in [F.pandas_udf(lambda it: it[1:], "long"), nothing]:
            error = self.error_of(self.spark.range(3).select(function("id")).collect)
            self.assertIn("was given 3 rows", str(error))

    def test_aggregates_of_groups_and_of_windows(self):
        @F.pandas_udf("double")
        def mean(values: pd.Series) -> float:
            return values.mean()

        @F.arrow_udf("long")
        def size(values: pa.Array) -> int:
            return len(values)

        groups = self.pairs.groupBy("k").agg(mean("v"), size("v"), F.max("v"))
        self.assertRows(groups, [("a", 2.0, 2, 3), ("b", 2.0, 2, 2), (None, 4.0, 1, 4)])
        self.assertRows(self.pairs.where("v > 9").agg(mean("v")), [])
        whole, sliding = Window.partitionBy(), Window.orderBy("id").rowsBetween(-1, 0)
        frame = self.spark.range(3).select(mean("id").over(whole), mean("id").over(sliding))
        self.assertRows(frame, [(1.0, 0.0), (1.0, 0.5), (1.0, 1.5)])

    def test_each_group_has_its_own_dtypes_and_index(self):
        def describe(key, group):
            return pd.DataFrame({"text": [f"{group.v.dtype} {list(group.index)}"], "k": key})

        frame = self.pairs.where("k IS NOT NULL").groupBy("k")
        expected = [("a", "int64 [0, 1]"), ("b", "float64 [0, 1]")]
        self.assertRows(frame.applyInPandas(describe, "k string, text string"), expected)

    def test_groups_larger_and_smaller_than_a_batch(self):
        frame = self.spark.range(60_000).groupBy(F.least(F.col("id") % 1000, F.lit(400)))
        sizes = frame.applyInPandas(lambda it: pd.DataFrame([len(it)]), "n int")
        self.assertRows(sizes.groupBy("n").count(), [(60, 400), (36_000, 1)])
        sizes = frame.applyInArrow(lambda it: pa.table({"n": [len(it)]}), "n long")
        self.assertRows(sizes.groupBy("n").count(), [(60, 400), (36_000, 1)])

    def test_a_group_with_other_columns_is_an_error(self):
        frame = self.pairs.groupBy("k").applyInPandas(lambda it: it, "k string, w long")
        self.assertIn("Missing: ['w']", str(self.error_of(frame.collect, PythonException)))

    def test_cogroups_with_an_empty_side(self):
        other = self.spark.createDataFrame([("a",), ("c",)], "name string")
        both = self.pairs.groupBy("k").cogroup(other.groupBy("name"))
        sizes = both.applyInArrow(
            lambda key, a, b: pa.table({"k": [key[0]], "a": [len(a)], "b": [len(b)]}),
            "k string, a long, b long",
        )
        self.assertRows(sizes, [("a", 2, 1), ("b", 2, 0), ("c", 0, 1), (None, 1, 0)])

    def test_a_function_of_partitions_sees_a_repartition(self):
        def sizes(frame):
            def count(batches):
                yield pa.record_batch({"n": [sum(map(len, batches))]})

            return sorted(n for (n,) in rows(frame.mapInArrow(count, "n long")))

        frame = self.spark.range(300_000).withColumn("k", F.col("id") % 2)
        self.assertEqual(sizes(frame.coalesce(1)), [300_000])
        self.assertEqual(sizes(frame.repartition(5, "k")), [150_000] * 2)
        self.assertEqual(len(sizes(frame.repartition(3).where("id > 5"))), 3)

    def test_a_limit_stops_a_function_that_never_ends(self):
        def endless(_):
            while True:
                yield pd.DataFrame({"n": range(5000)})

        self.assertEqual(len(self.spark.range(1).mapInPandas(endless, "n long").take(3)), 3)

    def test_table_functions(self):
        @F.udtf(returnType="n long")
        class Count:
            def eval(self, up_to):
                yield from ((n,) for n in range(up_to or 0))

        self.assertRows(Count(F.lit(2)), [(0,), (1,)])
        self.spark.udtf.register("count_to", Count)
        lateral = "SELECT id, n FROM range(3) {} JOIN LATERAL count_to(id)"
        self.assertRows(self.spark.sql(lateral.format("")), [(1, 0), (2, 0), (2, 1)])
        self.assertEqual(self.spark.sql(lateral.format("LEFT")).count(), 4)
        many = self.spark.range(20_000).lateralJoin(Count(F.col("id").outer() % 3))
        self.assertRows(many.select(F.sum(F.col("id") % 3 - F.col("n"))), [(26_665,)])

    def test_a_table_argument_in_partitions(self):
        @F.udtf(returnType="k string, text string")
        class Listing:
            def __init__(self):
                self.rows = []

            def eval(self, row, separator):
                self.rows.append(row)
                self.separator = separator

            def terminate(self):
                yield self.rows[0].k, self.separator.join(str(row.v) for row in self.rows)

        table = self.pairs.asTable().partitionBy("k").orderBy(F.desc("v"))
        expected = [("a", "3 1"), ("b", "2 None"), (None, "4")]
        self.assertRows(Listing(table, separator=F.lit(" ")), expected)

    def test_a_table_function_that_analyzes_its_arguments(self):
        @F.udtf
        class Total:
            @staticmethod
            def analyze(name, table):
                schema = T.StructType().add(name.value, "long")
                selected = [F.SelectedColumn("v * 2", "twice")]
                return F.AnalyzeResult(schema, withSinglePartition=True, select=selected)

            def eval(self, name, row):
                self.total = getattr(self, "total", 0) + (row.twice or 0)

            def terminate(self):
                yield (self.total,)

        self.assertEqual(Total(F.lit("t"), self.pairs.asTable()).collect(), [Row(t=20)])
        self.error_of(Total(F.lit(1), self.pairs.asTable()).collect, AnalysisException)

    def test_a_traceback_reaches_the_user_and_not_the_lineage(self):
        def parse(text):
            return int(text)

        frame = self.spark.range(1).select(F.udf(parse)(F.concat(F.lit("pri"), F.lit("vate"))))
        error = str(self.error_of(frame.collect, PythonException))
        self.assertIn("in parse", error)
        self.assertIn("ValueError: invalid literal for int() with base 10: 'private'", error)
        self.assertNotIn("'private'", str(self.events()))

    def test_another_version_of_python_is_refused(self):
        column = F.udf(lambda: 1)()
        column._expr._function._python_ver = "2.7"
        error = self.error_of(self.spark.range(1).select(column).collect, PythonException)
        self.assertIn("PYTHON_VERSION_MISMATCH", str(error))


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Workers(OnServer):
    flags = ("--threads", "1")

    def worker(self):
        return self.spark.range(1).select(F.udf(lambda: os.getpid(), "int")()).first()[0]

    def wait_until(self, condition):
        deadline = time.monotonic() + 20
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def start_endless_function(self, spark):
        """Gives the id of its worker, once that holds the interpreter's lock for good."""
        path = self.folder / f"{self.id()}.pid"

        def endless():
            path.with_suffix(".new").write_text(str(os.getpid()))
            path.with_suffix(".new").rename(path)
            return sum(range(10**15))

        def collect():
            try:
                spark.range(1).select(F.udf(endless)()).collect()
            except Exception:
                pass

        threading.Thread(target=collect, daemon=True).start()
        self.wait_until(path.exists)
        return int(path.read_text())

    def test_a_worker_is_used_again_until_it_dies(self):
        first = self.worker()
        self.error_of(self.spark.range(1).select(F.udf(lambda: 1 / 0)()).collect)
        self.assertEqual(self.worker(), first)
        dying = self.spark.range(1).select(F.udf(lambda: os._exit(7))())
        self.assertIn("exit status: 7", str(self.error_of(dying.collect, PythonException)))
        last = self.worker()
        self.spark.stop()
        self.wait_until(lambda: not is_running(last))

    def test_an_interrupt_kills_a_busy_worker(self):
        worker = self.start_endless_function(self.spark)
        self.spark.interruptAll()
        self.wait_until(lambda: not is_running(worker))

    def test_no_worker_outlives_a_server_that_is_killed(self):
        server, address = start_server(self.folder)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        spark = SparkSession.builder.remote(address).create()
        spark.client.set_retry_policies([])
        self.addCleanup(spark.stop)
        worker = self.start_endless_function(spark)
        server.kill()
        self.wait_until(lambda: not is_running(worker))

    def test_functions_find_artifacts(self):
        with zipfile.ZipFile(self.folder / "more.zip", "w") as archive:
            archive.writestr("zipped.py", "WORD = 'b'")
        self.worker()
        self.spark.addArtifacts(self.write("plain.py", "WORD = 'a'"), pyfile=True)
        self.spark.addArtifacts(str(self.folder / "more.zip"), pyfile=True)
        self.spark.addArtifacts(self.write("word.txt", "c"), file=True)
        self.spark.addArtifacts(f"{self.folder / 'more.zip'}#unpacked", archive=True)
        self.spark.conf.set("spark.executorEnv.WORD", "d")

        def words():
            with open(SparkFiles.get("word.txt")) as file:
                found = [__import__("plain").WORD, __import__("zipped").WORD, file.read()]
            found += [os.environ["WORD"], str(TaskContext.get().partitionId())]
            return found + os.listdir(SparkFiles.get("unpacked"))

        found = self.spark.range(1).select(F.udf(words, "array<string>")())
        self.assertRows(found, [(["a", "b", "c", "d", "0", "zipped.py"],)])
