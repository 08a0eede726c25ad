"""Streaming queries."""

import contextlib
import io
import json
import os
import threading
import time
from pathlib import Path

from pyspark.errors import AnalysisException, StreamingQueryException
from pyspark.sql import functions as F
from pyspark.sql.streaming import StreamingQueryListener

from support import OnServer, start_server


class WithStreams(OnServer):
    def setUp(self):
        super().setUp()
        self.files = 0
        self.home = self.folder / self._testMethodName
        (self.home / "in").mkdir(parents=True)

    def path(self, name):
        return str(self.home / name)

    def arrive(self, *events):
        """Each event is its second, its key and its number."""
        lines = [json.dumps(dict(zip(("at", "k", "n"), it, strict=True))) for it in events]
        self.files += 1
        (self.home / "next").write_text("\n".join(lines))
        (self.home / "next").rename(self.home / "in" / f"{self.files}.json")

    def events_stream(self):
        return self.spark.readStream.schema("at timestamp, k string, n int").json(self.path("in"))

    def until_now(self, frame):
        writer = frame.writeStream.option("checkpointLocation", self.path("checkpoint"))
        return writer.trigger(availableNow=True)


class Streams(WithStreams):
    def test_a_query_is_watched_and_stopped(self):
        marked = self.events_stream().withWatermark("at", "10 seconds")
        counts = marked.groupBy(F.window("at", "1 minute"), "k").count().select("k", "count")
        query = counts.writeStream.format("memory").queryName("counts").start()
        for events in [[(11, "a", 1), (12, "a", 1)], [(70, "b", 1)], [(3, "a", 1)]]:
            self.arrive(*events)
            query.processAllAvailable()
        self.assertRows(self.spark.table("counts"), [("a", 2)])
        last = query.lastProgress
        self.assertEqual([it.numInputRows for it in query.recentProgress], [2, 0, 1, 0, 1])
        self.assertEqual((last.batchId, last.name, str(last.id)), (4, "counts", query.id))
        self.assertEqual(last.eventTime["watermark"], "1970-01-01T00:01:00.000Z")
        self.assertEqual(last.stateOperators[0].numRowsDroppedByWatermark, 1)
        self.assertEqual([it.name for it in self.spark.streams.active], ["counts"])
        self.assertEqual(self.spark.streams.get(query.id).runId, query.runId)
        again = counts.writeStream.format("memory").queryName("counts")
        self.assertIn("already active", str(self.error_of(again.start)))
        self.assertFalse(query.awaitTermination(0.01))
        query.stop()
        self.assertEqual((query.isActive, query.status["message"]), (False, "Stopped"))
        self.assertEqual((query.exception(), self.spark.streams.active), (None, []))
        self.assertTrue(self.spark.streams.awaitAnyTermination(1))

    def test_a_join_of_two_streams_goes_on_after_a_restart(self):
        def side(key):
            return self.events_stream().filter(F.col("k") == key).withWatermark("at", "0 seconds")

        ads, clicks = side("ad"), side("click")
        soon = clicks.at.between(ads.at, ads.at + F.expr("INTERVAL 10 SECONDS"))
        joined = ads.join(clicks, (ads.n == clicks.n) & soon, "left")
        writer = self.until_now(joined.select(ads.n, clicks.k))
        for events in [
            [(1, "ad", 1), (1, "ad", 2)],
            [(5, "click", 1), (50, "ad", 3), (50, "click", 4)],
        ]:
            self.arrive(*events)
            writer.start(self.path("out")).awaitTermination()
        self.assertRows(self.spark.read.parquet(self.path("out")), [(1, "click"), (2, None)])

    def test_sql_over_a_view_goes_from_table_to_table(self):
        self.arrive((1, "a", 1), (2, "a", 2), (3, "b", 3))
        marked = self.events_stream().withWatermark("at", "1 hour")
        marked.dropDuplicatesWithinWatermark(["k"]).createTempView("firsts")
        firsts = self.spark.sql("SELECT k, n FROM firsts")
        self.assertTrue(firsts.isStreaming)
        self.until_now(firsts).toTable("bronze").awaitTermination()
        total = self.spark.readStream.table("bronze").agg(F.sum("n")).writeStream
        total = total.outputMode("complete").format("memory").queryName("total")
        total.trigger(once=True).start().awaitTermination()
        self.assertRows(self.spark.table("total"), [(4,)])

    def test_a_failure_reaches_the_program_and_its_listener(self):
        heard, ended = [], threading.Event()

        class Listener(StreamingQueryListener):
            def onQueryStarted(self, event):
                heard.append(event.name)

            def onQueryProgress(self, event):
                heard.append(event.progress.numInputRows)

            def onQueryTerminated(self, event):
                heard.append(event.errorClassOnException)
                ended.set()

        listener = Listener()
        self.spark.streams.addListener(listener)
        self.addCleanup(self.spark.streams.removeListener, listener)
        shares = self.events_stream().selectExpr("1 / n").writeStream
        query = shares.format("memory").queryName("shares").start()
        self.arrive((1, "a", 1))
        query.processAllAvailable()
        self.arrive((1, "a", 0))
        for wait in [query.awaitTermination, self.spark.streams.awaitAnyTermination]:
            self.assertIn("DIVIDE_BY_ZERO", str(self.error_of(wait, StreamingQueryException)))
        self.assertIn("DIVIDE_BY_ZERO", str(query.exception()))
        self.assertTrue(ended.wait(10))
        self.assertEqual(heard, ["shares", 1, "STREAM_FAILED"])

    def test_a_query_ends_with_its_session(self):
        def start(session):
            writer = session.readStream.format("rate").load().writeStream
            return writer.start(self.path("out"), checkpointLocation=self.path("checkpoint"))

        other = self.new_session()
        first = start(other)
        self.assertEqual(self.spark.streams.active, [])
        self.assertIn("another stream is using", str(self.error_of(lambda: start(self.spark))))
        other.stop()
        self.assertEqual(start(self.spark).id, first.id)

    def test_a_row_knows_its_file(self):
        self.arrive((1, "a", 1))
        names = self.until_now(self.events_stream().select("_metadata.file_name"))
        query = names.format("memory").queryName("names").start()
        query.awaitTermination()
        self.assertRows(self.spark.table("names"), [("1.json",)])
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            query.explain()
        self.assertIn("as a stream", printed.getvalue())

    def test_misuse_is_refused_by_name(self):
        events = self.events_stream()
        self.assertIn("writeStream.start()", str(self.error_of(events.show, AnalysisException)))
        for writer, wanted in [
            (events.writeStream.option("path", self.path("out")), "checkpointLocation"),
            (events.writeStream.format("memory"), "queryName"),
            (events.sort("n").writeStream.format("console"), "ORDER BY"),
            (events.writeStream.format("console").outputMode("complete"), "needs an aggregate"),
        ]:
            self.assertIn(wanted, str(self.error_of(writer.start)))


class Functions(WithStreams):
    def test_a_batch_comes_again_until_its_function_returns(self):
        spark, out, broken = self.spark, self.path("out"), self.home / "broken"
        names = spark.createDataFrame([("a", "Ada")], "k string, name string")

        def save(batch, number):
            if broken.exists():
                raise ValueError(f"batch {number}")
            if not batch.rdd.isEmpty():
                batch.join(names, "k").createOrReplaceTempView("named")
                spark.sql(f"SELECT {number} AS batch, name, n FROM named").write.parquet(
                    out, "append"
                )

        writer = self.until_now(self.events_stream()).foreachBatch(save)
        self.arrive((1, "a", 1))
        broken.touch()
        error = self.error_of(writer.start().awaitTermination, StreamingQueryException)
        self.assertRegex(str(error), r"(?s)in save.*ValueError: batch 0")
        broken.unlink()
        self.arrive((1, "a", 2))
        writer.start().awaitTermination()
        self.assertRows(spark.read.parquet(out), [(0, "Ada", 1), (1, "Ada", 2)])
        write = next(it for it in self.events() if [o["name"] for o in it["outputs"]] == [out])
        self.assertEqual([it["name"] for it in write["inputs"]], [self.path("in")])

    def test_foreach_opens_takes_each_row_and_closes(self):
        log = self.home / "log"

        class Writer:
            def open(self, partition, batch):
                self.seen = [partition, batch]
                return True

            def process(self, row):
                self.seen.append(row.k)

            def close(self, error):
                log.write_text(str([*self.seen, error]))

        self.arrive((1, "a", 1), (2, "b", 2))
        self.until_now(self.events_stream()).foreach(Writer()).start().awaitTermination()
        self.assertEqual(log.read_text(), "[0, 0, 'a', 'b', None]")

    def test_the_process_hides_the_token_and_ends_with_a_killed_server(self):
        server, address = start_server(self.home)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        # The client would try for minutes to say goodbye to a server that is gone.
        self.spark = self.new_session(address)
        self.spark.release_session_on_close = False
        noted = self.home / "process"

        def hang(batch, number):
            noted.symlink_to(f"/proc/{os.getpid()}")
            time.sleep(600)

        self.arrive((1, "a", 1))
        self.until_now(self.events_stream()).foreachBatch(hang).start()
        command = Path(noted, "cmdline")
        self.wait_until(command.exists)
        self.assertNotIn(address.split("token=")[1], command.read_text())
        self.spark.stop()
        server.kill()
        self.wait_until(lambda: not command.exists() or not command.read_text())

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)
