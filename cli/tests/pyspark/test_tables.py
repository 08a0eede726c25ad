"""Readers, writers and the catalog."""

from pyspark.errors import AnalysisException
from pyspark.sql import functions as F

from support import OnServer


class Tables(OnServer):
    def setUp(self):
        super().setUp()
        self.days = self.spark.createDataFrame([(1, "mon"), (2, "tue")], "n int, day string")

    def test_save_modes_and_the_number_of_files(self):
        self.spark.range(100_000).coalesce(1).write.csv("numbers", header=True)
        self.assertEqual(len(list((self.folder / "numbers").glob("part-*"))), 1)
        error = self.error_of(lambda: self.days.write.csv("numbers"), AnalysisException)
        self.assertEqual(error.getCondition(), "PATH_ALREADY_EXISTS")
        self.days.write.mode("ignore").csv("numbers")
        self.assertEqual(self.spark.read.csv("numbers", header=True).count(), 100_000)

    def test_frames_views_and_caches_follow_what_is_written(self):
        self.days.write.saveAsTable("followed")
        table, cached = self.spark.table("followed"), self.spark.table("followed").cache()
        table.createTempView("view")
        self.spark.table("view").filter("n > 0").createOrReplaceTempView("view")
        frames = [table, cached, self.spark.sql("SELECT * FROM view")]
        self.assertEqual([frame.count() for frame in frames], [2, 2, 2])
        self.days.write.insertInto("followed")
        self.assertEqual([frame.count() for frame in frames], [4, 4, 4])

    def test_a_global_view_may_be_replaced_by_a_query_of_itself(self):
        self.days.createGlobalTempView("days")
        self.spark.table("global_temp.days").filter("n > 1").createOrReplaceGlobalTempView("days")
        self.assertRows(self.spark.table("global_temp.days"), [(2, "tue")])

    def test_a_frame_of_strings_is_parsed(self):
        lines = self.spark.createDataFrame([('{"a": 1}',), ('{"b": "x"}',)])
        self.assertRows(self.spark.read.json(lines), [(1, None), (None, "x")])

    def test_a_frame_finds_files_that_have_come_since(self):
        self.write("arrivals/1.csv", "1\n")
        frame = self.spark.read.csv("arrivals", inferSchema=True)
        self.assertRows(frame, [(1,)])
        self.write("arrivals/2.csv", "x\n")
        self.assertRows(frame, [("1",), ("x",)])

    def test_only_the_partitions_that_are_written_are_replaced(self):
        self.days.writeTo("parts").partitionedBy(F.col("day")).create()
        self.days.filter("n = 1").withColumn("n", F.lit(5)).writeTo("parts").overwritePartitions()
        self.assertRows(self.spark.table("parts"), [(5, "mon"), (2, "tue")])
        writer = self.days.filter("n = 2").selectExpr("7", "day").write
        writer.option("partitionOverwriteMode", "dynamic").insertInto("parts", overwrite=True)
        self.assertRows(self.spark.table("parts"), [(5, "mon"), (7, "tue")])
        self.days.select("day", "n").writeTo("parts").append()
        self.assertEqual(self.spark.table("parts").count(), 4)

    def test_the_catalog(self):
        catalog = self.spark.catalog
        self.spark.sql("CREATE DATABASE shop")
        catalog.setCurrentDatabase("shop")
        self.days.write.partitionBy("day").saveAsTable("days")
        self.days.createTempView("draft")
        self.assertEqual(
            [(it.name, it.namespace, it.tableType) for it in catalog.listTables()],
            [("days", ["shop"], "MANAGED"), ("draft", [], "TEMPORARY")],
        )
        self.assertEqual(
            [(it.name, it.dataType, it.isPartition) for it in catalog.listColumns("shop.days")],
            [("n", "int", False), ("day", "string", True)],
        )
        names = ["shop.days", "shop.draft", "nowhere.days"]
        self.assertEqual([catalog.tableExists(name) for name in names], [True, False, False])
        self.assertEqual([catalog.dropTempView(name) for name in ["days", "draft"]], [False, True])
        self.assertTrue(catalog.functionExists("upper") and not catalog.databaseExists("nowhere"))

    def test_a_write_has_column_lineage(self):
        self.write("orders.csv", "city,amount\nOslo,5\n")
        orders = self.spark.read.csv("orders.csv", header=True, inferSchema=True)
        orders.groupBy("city").agg(F.sum("amount").alias("total")).write.parquet("totals")
        self.days.write.parquet("unrelated")
        self.assertRegex(self.etl("lineage", "upstream", "totals:total"), r"orders\.csv\s+amount")
