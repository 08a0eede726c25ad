"""What keeps a server safe: its token, its limits, and sessions that cannot harm each other."""

import subprocess
import threading
import time
import uuid

import grpc
from pyspark import errors
from pyspark.sql import functions as F
from pyspark.sql.connect import proto

from support import OnServer, start_server, stop_server


class Server(OnServer):
    flags = ("--memory-limit", "512MB")

    def stub(self):
        """The service itself, and the metadata that it takes."""
        host, token = self.address.removeprefix("sc://").split("/;token=")
        channel = self.enterContext(grpc.insecure_channel(host))
        return proto.SparkConnectServiceStub(channel), [("x-token", token)]

    def request(self, frame):
        request = proto.ExecutePlanRequest(
            session_id=str(uuid.uuid4()), operation_id=str(uuid.uuid4())
        )
        request.plan.CopyFrom(frame._plan.to_proto(self.spark.client))
        request.request_options.add().reattach_options.reattachable = True
        return request

    def test_a_request_needs_the_token(self):
        stub, _ = self.stub()
        for metadata in [(), [("x-token", "")], [("authorization", "Bearer guess")]]:
            with self.assertRaises(grpc.RpcError) as caught:
                stub.Config(proto.ConfigRequest(), metadata=metadata)
            self.assertEqual(caught.exception.code(), grpc.StatusCode.UNAUTHENTICATED)

    def test_another_host_needs_tls(self):
        refused = self.attempt("serve", "--port", "0", "--host", "0.0.0.0")
        self.assertEqual((refused.returncode, refused.stdout), (1, ""))
        self.assertIn("needs TLS", refused.stderr)

    def test_tls_and_a_given_token(self):
        subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
        files = ["-keyout", "key.pem", "-out", "certificate.pem"]
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        flags = ["--tls-certificate", "certificate.pem", "--tls-key", "key.pem"]
        server, address = start_server(
            self.folder, *flags, env={"SPARK_CONNECT_AUTHENTICATE_TOKEN": "t0ken"}
        )
        self.addCleanup(stop_server, server)
        host, parameters = address.removeprefix("sc://").split("/")
        self.assertEqual(parameters, ";use_ssl=true;token=t0ken")
        trusted = grpc.ssl_channel_credentials((self.folder / "certificate.pem").read_bytes())
        stub = proto.SparkConnectServiceStub(self.enterContext(grpc.secure_channel(host, trusted)))
        request = proto.AnalyzePlanRequest(session_id=str(uuid.uuid4()), spark_version={})
        answer = stub.AnalyzePlan(request, metadata=[("authorization", "Bearer t0ken")])
        self.assertRegex(answer.spark_version.version, r"^4\.")

    def test_sessions_are_apart(self):
        other = self.new_session()
        self.spark.range(3).createTempView("mine")
        self.spark.range(3).createGlobalTempView("ours")
        self.spark.conf.set("spark.sql.ansi.enabled", "false")
        self.assertIsNone(self.spark.sql("SELECT 1 / 0").first()[0])
        self.assertFalse(other.catalog.tableExists("mine"))
        self.assertEqual(other.table("global_temp.ours").count(), 3)
        self.error_of(other.sql("SELECT 1 / 0").collect, errors.ArithmeticException)

    def test_errors_are_sparks_exceptions(self):
        for query, kind, condition, state in [
            ("SELEC 1", errors.ParseException, "PARSE_SYNTAX_ERROR", "42601"),
            (
                "SELECT idd FROM range(1)",
                errors.AnalysisException,
                "UNRESOLVED_COLUMN.WITH_SUGGESTION",
                "42703",
            ),
            ("SELECT int('x')", errors.NumberFormatException, "CAST_INVALID_INPUT", "22018"),
            ("SELECT date('x')", errors.DateTimeException, "CAST_INVALID_INPUT", "22018"),
            (
                "SELECT array(1)[5]",
                errors.ArrayIndexOutOfBoundsException,
                "INVALID_ARRAY_INDEX",
                "22003",
            ),
        ]:
            error = self.error_of(lambda query=query: self.spark.sql(query).collect(), kind)
            self.assertEqual((error.getCondition(), error.getSqlState()), (condition, state))
        long = self.spark.range(1).select(F.raise_error(F.repeat(F.lit("\u00e9"), 9000)))
        self.assertIn(
            "\u00e9" * 900, str(self.error_of(long.collect, errors.SparkRuntimeException))
        )

    def test_a_setting_that_would_change_results_is_refused(self):
        error = self.error_of(
            lambda: self.spark.conf._set_all({"spark.sql.caseSensitive": "true"}, silent=True)
        )
        self.assertIn("caseSensitive", str(error))
        self.assertEqual(self.spark.conf.get("my.key", "none"), "none")

    def test_a_stalled_reader_and_an_endless_query_hold_up_no_one(self):
        reader = self.new_session().range(10**9).selectExpr("repeat('x', 100)").toLocalIterator()
        next(reader)
        busy, failures = self.new_session(), []

        def run_for_ever():
            busy.addTag("endless")
            failures.append(
                self.error_of(busy.sql("SELECT max(hash(id)) FROM range(1e13)").collect)
            )

        thread = threading.Thread(target=run_for_ever)
        thread.start()
        self.assertEqual(self.spark.range(10**5).count(), 10**5)
        self.assertEqual(busy.interruptTag("another") + self.spark.interruptAll(), [])
        while not busy.interruptTag("endless"):
            time.sleep(0.01)
        thread.join()
        self.assertEqual(failures[0].getCondition(), "OPERATION_CANCELED")
        self.assertEqual(busy.range(3).count(), 3)

    def test_a_client_that_comes_back_gets_each_row_once(self):
        (stub, metadata), request = self.stub(), self.request(self.spark.range(3_000_000))
        responses = stub.ExecutePlan(request, metadata=metadata)
        first = next(responses)
        responses.cancel()
        again = proto.ReattachExecuteRequest(
            session_id=request.session_id,
            operation_id=request.operation_id,
            last_response_id=first.response_id,
        )
        *batches, last = [first, *stub.ReattachExecute(again, metadata=metadata)]
        self.assertTrue(last.HasField("result_complete"))
        ends = [it.arrow_batch.start_offset + it.arrow_batch.row_count for it in batches]
        self.assertEqual([it.arrow_batch.start_offset for it in batches], [0, *ends[:-1]])
        self.assertEqual(ends[-1], 3_000_000)
        with self.assertRaisesRegex(grpc.RpcError, "OPERATION_ALREADY_EXISTS"):
            list(stub.ExecutePlan(request, metadata=metadata))

    def test_a_plan_that_is_too_deep_is_refused(self):
        def varint(number):
            return (
                bytes([number & 127 | 128]) + varint(number >> 7)
                if number > 127
                else bytes([number])
            )

        def field(tag, value):
            return varint(tag << 3 | 2) + varint(len(value)) + value

        relation = proto.Relation(range={"end": 1, "step": 1}).SerializeToString()
        for _ in range(20_000):
            relation = field(8, field(1, relation))
        head = proto.ExecutePlanRequest(session_id=str(uuid.uuid4())).SerializeToString()
        host, token = self.address.removeprefix("sc://").split("/;token=")
        channel = self.enterContext(grpc.insecure_channel(host))
        execute = channel.unary_stream("/spark.connect.SparkConnectService/ExecutePlan")
        with self.assertRaisesRegex(grpc.RpcError, "depth of a plan"):
            list(execute(head + field(3, field(1, relation)), metadata=[("x-token", token)]))
        self.assertEqual(self.spark.range(2).count(), 2)

    def test_an_artifact_stays_in_its_folder(self):
        stub, metadata = self.stub()
        request = proto.AddArtifactsRequest(session_id=str(uuid.uuid4()))
        request.batch.artifacts.add(name="files/../../escaped")
        with self.assertRaisesRegex(grpc.RpcError, "inside the session's folder"):
            stub.AddArtifacts(iter([request]), metadata=metadata)
