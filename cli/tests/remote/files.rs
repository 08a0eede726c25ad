use crate::support::{Work, assert_says};

fn view(definition: &str) -> String {
    format!(
        "CREATE OR REPLACE TEMP VIEW t {definition}; SELECT typeof(struct(*)) AS types, * FROM t ORDER BY 2;"
    )
}

pub fn text_is_read_as_it_is_here(work: &Work) {
    // Each column of this file is one case of inference.
    let cases = [
        ["1", "-2147483648"],
        ["1", "2147483648"],
        ["0.5", "1e3"],
        ["NaN", "-Inf"],
        ["1", "00420"],
        ["1", "+4712345678"],
        ["1", "89470000123456789012"],
        ["0.25", "9007199254740993"],
        ["0.30000000000000004", " 7 "],
        ["0.123456789012345678", "10"],
        ["2024-01-05", "2023-02-29"],
        ["2024-01-05", "2024-01-05T08:00:00Z"],
        ["2024-01-05", ""],
        ["true", "FALSE"],
        ["true", "1"],
        ["", ""],
        ["\"\"", "3"],
        ["1e999", "1"],
        ["12E45", "10234"],
        ["2024-01-05 08:00:00.123456789", "2024-01-05"],
        ["90071992547409.93", "0.5"],
        ["1234567.1000000001", "0.30000000000000004"],
        ["1.234", "950"],
        ["\"9,99\"", "2"],
        ["2024", "2025"],
    ];
    work.write(
        "types.csv",
        [0, 1]
            .map(|row| cases.map(|case| case[row]).join(",") + "\n")
            .concat(),
    );
    work.write("quotes [1].csv", "\u{feff}b,A,unused\n\"\",1,\n3\" pipe,\"\",x\r\n\n\"c:\\\",3,\r\n\"two\n\"\"lines\"\"\",4,\n");
    work.write("pipe.csv", "3\" pipe,\"two\nlines\",x\n");
    work.write("days/p=01/a.csv", "day;n\n31.01.2026;NA\n");
    work.write("days/p=02/a.csv", "day;n\n28.02.2026;2\n");
    work.write("loose.csv", "1,a\nx,b\n3\n");
    work.write(
        "pretty.json",
        "[\n {\"a\": 1},\n {\"a\": 2, \"b\": {\"c\": [0.5]}}\n]\n",
    );
    work.here(&[
        "sql",
        "INSERT OVERWRITE DIRECTORY 'merged/p=007' USING parquet SELECT 1 AS a;
        INSERT OVERWRITE DIRECTORY 'merged/p=7' USING parquet SELECT 2 AS a, 'x' AS b",
    ]);
    let views = [
        "USING csv OPTIONS (path 'types.csv', inferSchema true)",
        "(a INT, b STRING) USING csv OPTIONS (path 'quotes [1].csv', header true)",
        "USING csv OPTIONS (path 'days', header true, sep ';', inferSchema true, nullValue 'NA', dateFormat 'dd.MM.yyyy')",
        "(n INT, s STRING, _corrupt_record STRING) USING csv OPTIONS (path 'loose.csv', mode 'PERMISSIVE')",
        "USING csv OPTIONS (path 'pipe.csv')",
        "USING json OPTIONS (path 'pretty.json')",
        "USING parquet OPTIONS (path 'merged')",
    ];
    let arguments = ["sql", "--format=csv", &views.map(view).concat()];
    assert_eq!(work.there(&arguments), work.here(&arguments));
}

pub fn what_spark_would_lose_is_an_error(work: &Work) {
    work.write("extra.csv", "1,2\n1,2,3\n");
    work.write("open.csv", "1,\"2\n3,4\n");
    work.write("latin.csv", b"caf\xe9\n");
    work.write("comma.csv", "\"1,5\"\n");
    work.write("drifted.csv", "id,qty,amount_eur\n1,2,3\n");
    work.write("totals.csv", "shop,n\na,1\nb,2\nTotal,3\n\n");
    work.write("units.csv", "shop,n\n,kg\na,1\nb,2\n");
    work.write("backslashes.csv", r#"1,"c:\\a, b""#);
    work.write("offset.csv", "2024-01-01T10:00:00+02:00\n");
    work.write("headers/1.csv", "a,b\n1,2\n");
    work.write("headers/2.csv", "b,a\n1,2\n");
    work.write("nested/1.json", "{}");
    work.write("nested/more/2.json", "{}");
    work.write("two.json", "{\"a\": 1}\n{\"a\": 2} {\"a\": 3}\n");
    work.write("long.json", "{\"a\": 0.123456789012345678901}\n");
    for (definition, expected) in [
        ("USING csv OPTIONS (path 'extra.csv')", "MALFORMED"),
        ("USING csv OPTIONS (path 'open.csv')", "never closed"),
        ("USING csv OPTIONS (path 'latin.csv')", "`encoding`"),
        (
            "(n DECIMAL(4, 1)) USING csv OPTIONS (path 'comma.csv')",
            "PARSING] a value of `n` in comma.csv is not of type DECIMAL(4,1): '1,5'",
        ),
        ("USING csv OPTIONS (path 'headers', header true)", "header"),
        (
            "(x INT, y INT) USING csv OPTIONS (path 'headers', header true)",
            "header",
        ),
        (
            "(id INT, amount INT, qty INT) USING csv OPTIONS (path 'drifted.csv', header true)",
            "`qty`",
        ),
        (
            "USING csv OPTIONS (path 'totals.csv', header true)",
            "`skipFooter`",
        ),
        (
            "USING csv OPTIONS (path 'units.csv', header true)",
            "`skipRowsAfterHeader`",
        ),
        ("USING csv OPTIONS (path 'backslashes.csv')", "`escape`"),
        (
            "(t TIMESTAMP_NTZ) USING csv OPTIONS (path 'offset.csv')",
            "TIMESTAMP_NTZ",
        ),
        (
            "USING csv OPTIONS (path 'extra.csv', skipRows 1)",
            "`skipRows` cannot run on Spark",
        ),
        (
            "USING csv OPTIONS (path 'extra.csv', haeder true)",
            "did you mean `header`",
        ),
        ("USING json OPTIONS (path 'nested')", "recursiveFileLookup"),
        (
            "USING json OPTIONS (path 'two.json')",
            "one JSON value on each line",
        ),
        (
            "USING json OPTIONS (path 'long.json')",
            "a double would round",
        ),
    ] {
        assert_says(&work.fails_there(&["sql", &view(definition)]), &[expected]);
    }
    let lone_null = "INSERT OVERWRITE DIRECTORY 'out' USING csv SELECT string(NULL)";
    assert_says(&work.fails_there(&["sql", lone_null]), &["nullValue"]);
}

pub fn save_modes_and_written_text(work: &Work) {
    let job = |mode: &str, key: u8, more: &str| {
        let query = format!(
            "SELECT ' \"q\" ' AS s, '' AS e, TIMESTAMP '2026-01-01 00:00:00.000001' AS t, {key} AS k"
        );
        let output = format!(
            "{{id: t, format: csv, mode: {mode}, partitionBy: [k], options: {{path: out, header: true{more}}}}}"
        );
        work.write(
            "job.yaml",
            format!("steps:\n- id: t\n  options:\n    query: {query}\noutputs: [{output}]"),
        );
        ["run", "job.yaml"]
    };
    let rows = |keys: &[u8]| {
        let row = |key| {
            format!(r#"{{"s":" \"q\" ","e":"","t":"2026-01-01T00:00:00.000001Z","k":{key}}}"#)
        };
        Vec::from_iter(keys.iter().map(row))
    };
    work.there(&job("error", 1, ""));
    assert_says(
        &work.fails_there(&job("error", 2, "")),
        &["PATH_ALREADY_EXISTS"],
    );
    work.there(&job("ignore", 2, ""));
    work.there(&job("append", 3, ""));
    work.there(&job("overwrite", 1, ", partitionOverwriteMode: dynamic"));
    assert_eq!(work.rows("out"), rows(&[1, 3]));

    let own_input = "CREATE TEMP VIEW t USING csv OPTIONS (path 'out', header true, inferSchema true);
        INSERT OVERWRITE DIRECTORY 'out' USING csv OPTIONS (header true) SELECT * FROM t WHERE k = 3; SELECT count(*) AS n FROM t";
    assert_eq!(work.there(&["sql", "--format=csv", own_input]), "n\n1\n");
    assert_eq!(work.rows("out"), rows(&[3]));
    assert_says(
        &work.fails_there(&job("append", 4, "")),
        &["CONFLICTING_PARTITION_COLUMN_NAMES"],
    );
}
