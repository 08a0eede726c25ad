//! PostgreSQL's own types, collations and TLS.

use tributary::SaveMode::{Append, Overwrite};

use crate::assert_fails;
use crate::databases::{check_all, check_pushdown, check_tls};
use crate::servers::Server;
use crate::support::{lines, session};

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn reads_and_writes() {
    check_all(&Server::postgres());
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn types_filters_and_tls() {
    let server = Server::postgres();
    types_are_sparks(&server);
    odd_values_are_written(&server);
    truncate_empties_partitions_but_not_heirs(&server);
    filters_keep_sparks_meaning(&server);
    check_tls(&server, ["sslmode=verify-ca", "ssl=true"]);
    let no_issuer = server.url() + "&sslmode=verify-ca";
    assert_fails(session().read().jdbc(&no_issuer, "f"), "`sslrootcert`");
    let own = "(SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()) t";
    for (more, is_encrypted) in [("", "true"), ("&sslmode=disable", "false")] {
        assert_eq!(
            lines(&session().read().jdbc(&(server.url() + more), own).unwrap()),
            [is_encrypted]
        );
    }
}

fn types_are_sparks(server: &Server) {
    let session = session();
    session.set("spark.sql.session.timeZone", "+05:30").unwrap();
    let read = |value: &str| {
        server
            .reader(&session)
            .option("query", format!("SELECT {value} AS v"))
            .load_all([])
    };
    for (value, wanted) in [
        ("1.5::numeric", "decimal(38,18) 1.500000000000000000"),
        ("1250::numeric(2,-2)", "decimal(4,0) 1300"),
        ("0.001::numeric(1,3)", "decimal(3,3) 0.001"),
        ("'-Infinity'::real", "float -Infinity"),
        ("B'1'::bit(1)", "boolean true"),
        ("'ab'::char(3)", "string ab "),
        ("'{\"a\":1}'::jsonb", "string {\"a\": 1}"),
        ("'1 day'::interval", "string 1 day"),
        (
            "'2026-01-01 00:00Z'::timestamptz",
            "timestamp 2026-01-01 05:30:00",
        ),
        (
            "'2026-01-01 00:00Z'::timestamptz::timestamp",
            "timestamp 2026-01-01 05:30:00",
        ),
        ("'12:30'::time", "timestamp 1970-01-01 12:30:00"),
        ("'infinity'::date", "date 9999-12-31"),
        ("'0044-03-15 BC'::date", "date -0043-03-15"),
        (
            "ARRAY['a b', NULL, 'NULL', '', '\"\\,}']",
            "array<string> [a b, null, NULL, , \"\\,}]",
        ),
        (
            "'[0:1]={1.5,2}'::numeric(3,1)[]",
            "array<decimal(3,1)> [1.5, 2.0]",
        ),
    ] {
        let frame = read(value).unwrap();
        assert_eq!(
            format!("{} {}", frame.schema()[0].data_type, lines(&frame)[0]),
            wanted
        );
    }
    for value in ["'NaN'::numeric", "1e30::numeric", "ARRAY[[1], [2]]"] {
        assert_fails(read(value).unwrap().rows(), "the column `v` does not fit");
    }
}

fn odd_values_are_written(server: &Server) {
    let session = session();
    session
        .set("spark.sql.session.timeZone", "Europe/Amsterdam")
        .unwrap();
    let query = r#"SELECT array('a"\\', NULL, 'NULL') AS texts, array(X'00') AS bytes, double('NaN') AS nan,
        DATE '-0043-03-15' AS day, TIMESTAMP '1800-01-01 12:00:00' AS at"#;
    server.write(&session, query, "odd", Append, false).unwrap();
    let back = session.read().jdbc(&server.url(), "public.ODD").unwrap();
    assert_eq!(
        back.rows().unwrap(),
        session.sql(query).unwrap().rows().unwrap()
    );
    assert_fails(
        server.write(&session, "SELECT chr(0) AS s", "nul", Append, false),
        "holds a NUL",
    );

    server.sql("CREATE TABLE typed (id uuid, doc jsonb, wall timestamp); CREATE VIEW over_it AS TABLE typed");
    let query = "SELECT uuid() AS id, '[1]' AS doc, TIMESTAMP '2026-07-01 12:00:00' AS wall";
    server
        .write(&session, query, "typed", Overwrite, false)
        .unwrap();
    assert_eq!(
        server.sql("SELECT doc, wall FROM over_it"),
        "[1]|2026-07-01 12:00:00"
    );
}

fn truncate_empties_partitions_but_not_heirs(server: &Server) {
    server.sql(
        "CREATE TABLE whole (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF whole DEFAULT;
        CREATE TABLE base (id int); CREATE TABLE heir () INHERITS (base);
        INSERT INTO whole VALUES (1); INSERT INTO base VALUES (1); INSERT INTO heir VALUES (2)",
    );
    for (table, wanted) in [("whole", "3"), ("base", "2\n3")] {
        server
            .write(&session(), "SELECT 3 AS id", table, Overwrite, true)
            .unwrap();
        assert_eq!(server.sql(&format!("TABLE {table} ORDER BY id")), wanted);
    }
}

fn filters_keep_sparks_meaning(server: &Server) {
    server.sql(
        r#"CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE TABLE f (n smallint, s text COLLATE blind, m mood, c char(2), p numeric(5,2), free numeric, d float8, ok bool, wall timestamp, at timestamptz);
        INSERT INTO f VALUES
          (1, 'a', 'sad', 'a', 1.50, 1.0000000000000000001, 'NaN', true, '2026-03-29 02:30', '2026-01-01 00:00Z'),
          (2, 'A', 'glad', 'ab', 2.25, 2, 0.1, false, '2026-03-29 03:10', 'infinity'),
          (3, 'é_%\''', 'sad', NULL, NULL, NULL, -1, NULL, '2026-06-01 12:00', '2026-01-01 00:00:00.000001Z'),
          (NULL, NULL, NULL, 'b', 0, 3, NULL, true, NULL, NULL)"#,
    );
    let session = session();
    session
        .set("spark.sql.session.timeZone", "Europe/Oslo")
        .unwrap();
    let cases = [
        ("n > 1 AND n < 100000", 2),
        ("n NOT IN (1, 2) OR n IS NULL", 2),
        ("NOT (n <=> 2)", 3),
        ("n + 1 = 2 AND ok", 2),
        ("s = 'a'", 2),
        ("s <> 'a'", 2),
        ("s < 'a'", 1),
        (r"s IN ('é_%\\\'', 'z')", 1),
        (r"startswith(s, 'é_%\\')", 1),
        ("s LIKE 'a%'", 1),
        ("s = chr(0)", 4),
        ("m < 'm' OR m = 'none'", 1),
        ("c = 'a '", 1),
        ("c < 'b '", 4),
        ("p >= 1.5 AND p < 2", 1),
        ("free = 1", 4),
        ("d > 0.05", 2),
        ("wall > TIMESTAMP '2026-03-29 03:20:00'", 4),
        ("wall >= TIMESTAMP '2026-06-01 12:00:00'", 1),
        ("at > TIMESTAMP '2026-01-01 01:00:00'", 2),
        ("at = TIMESTAMP '9999-12-31 23:59:59.999Z'", 4),
    ];
    check_pushdown(server, &session, "f", &cases);
}
