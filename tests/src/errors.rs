//! An error's SQLSTATE and parameters. The expected values are those of Spark 4.

use std::path::Path;

use regex::Regex;
use tributary::Error;

use crate::support::session;

/// Classes that have no SQLSTATE in Spark or Delta, or that only we raise.
const WITHOUT_SQL_STATE: [&str; 9] = [
    "AGGREGATE_EXPRESSION_REQUIRED_FOR_PIVOT",
    "CONCURRENT_WRITE",
    "DELTA_INVALID_FORMAT",
    "KAFKA_NULL_TOPIC_IN_DATA",
    "KAFKA_START_OFFSET_DOES_NOT_MATCH_ASSIGNED",
    "MALFORMED_AVRO_MESSAGE",
    "MAP_KEY_VALUE_DIFF_SIZES",
    "MULTIPLE_TIME_WINDOWS",
    "STATE_STORE_INCOMPATIBLE",
];

fn error_of(sql: &str) -> Error {
    let session = session();
    let view = "CREATE TEMP VIEW t AS SELECT 1 AS id, 2 AS amount, named_struct('x', 1) AS r";
    session.sql(view).unwrap();
    session.sql(sql).and_then(|it| it.rows()).unwrap_err()
}

#[test]
fn common_errors_have_sparks_state_and_parameters() {
    let cases = r#"
        SELECT amont FROM t | 42703 | objectName=`amont` | proposal=`amount`, `id`, `r`
        SELECT t.amont FROM t | 42703 | objectName=`t`.`amont` | proposal=`t`.`amount`, `t`.`id`, `t`.`r`
        SELECT nope | 42703 | objectName=`nope`
        SELECT r.z FROM t | 42704 | fieldName=`z` | fields=`x`
        SELECT * FROM nope | 42P01 | relationName=`nope`
        SELECT nope(1) | 42883 | routineName=`nope`
        SELECT id FROM t, t v | 42704 | name=`id` | referenceNames=[`t`.`id`, `v`.`id`]
        SELECT * FROM t JOIN t v USING (z) | 42703 | colName=`z` | side=left | suggestion=`amount`, `id`, `r`
        SELECT 1 + | 42601 | error=end of input | hint=
        SELECT 1 1 1 | 42601 | error='1' | hint=
        SELECT CAST('x' AS INT) | 22018 | expression='x' | sourceType="STRING" | targetType="INT" | ansiConfig="spark.sql.ansi.enabled"
        SELECT CAST(300 AS TINYINT) | 22003 | value=300 | sourceType="INT" | targetType="TINYINT"
        SELECT CAST(300 AS DECIMAL(2,0)) | 22003 | value=300 | precision=2 | scale=0
        SELECT CAST(array(1) AS INT) | 42K09 | srcType="ARRAY<INT>" | targetType="INT" | sqlExpr="CAST(array(1) AS INT)"
        SELECT 2147483647 + 1 | 22003 | message=overflow | config="spark.sql.ansi.enabled"
        SELECT 1 / 0 | 22012 | config="spark.sql.ansi.enabled"
        SELECT array(1)[3] | 22003 | indexValue=3 | arraySize=1
        SELECT element_at(array(1), 3) | 22003 | indexValue=3 | arraySize=1
        CREATE TEMP VIEW t AS SELECT 1 | 42P07 | relationName=`t`
        SELECT upper(1, 2) | 42605 | functionName=`upper` | expectedNum=1 | actualNum=2
        SELECT sqrt(array(1)) | 42K09 | paramIndex=first | inputSql="array(1)" | inputType="ARRAY<INT>" | requiredType="DOUBLE"
        SELECT array(1) = 1 | 42K09 | left="ARRAY<INT>" | right="INT" | sqlExpr="(array(1) = 1)"
        SELECT coalesce(array(1), 1) | 42K09 | functionName=`coalesce` | dataType=("ARRAY<INT>" or "INT")"#;
    let mut failures = Vec::new();
    for case in cases.trim().lines() {
        let cells = Vec::from_iter(case.trim().split(" | "));
        let error = error_of(cells[0]);
        let has = |expected: &&str| {
            let (name, value) = expected.split_once('=').unwrap();
            error
                .parameters()
                .any(|parameter| parameter == (name, value))
        };
        if error.sql_state() != Some(cells[1]) || !cells[2..].iter().all(has) {
            let found = (error.sql_state(), Vec::from_iter(error.parameters()));
            failures.push(format!("{}: {found:?}", cells[0]));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn a_missing_path_is_a_parameter() {
    let error = error_of("SELECT * FROM parquet.`/no/such/folder`");
    assert_eq!(error.sql_state(), Some("42K03"));
    let (name, path) = error.parameters().next().unwrap();
    assert!(
        name == "path" && path.ends_with("/no/such/folder"),
        "{path}"
    );
}

/// A class is found where it is given to `Error::new`, bound to a name `class`, or has Delta's prefix.
#[test]
fn every_class_in_the_source_has_a_sql_state() {
    let site = r#"(?s)(?:Error::new\(|let class\b|CLASS:)[^;]*|"DELTA_\w+""#;
    let site = Regex::new(site).unwrap();
    let class = Regex::new(r#""([A-Z]+(?:_[A-Z0-9]+)+)[."]"#).unwrap();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files = [
        "engine/**/src/**/*.rs",
        "etl/src/**/*.rs",
        "connect/src/**/*.rs",
    ]
    .into_iter()
    .flat_map(|pattern| glob::glob(&root.join(pattern).to_string_lossy()).unwrap());
    let mut classes: Vec<&'static str> = Vec::new();
    for file in files {
        let source: &'static str = std::fs::read_to_string(file.unwrap()).unwrap().leak();
        let sites = site.find_iter(source);
        let found = sites.flat_map(|site| class.captures_iter(site.as_str()));
        classes.extend(found.map(|it| it.get(1).unwrap().as_str()));
    }
    assert!(classes.len() > 200, "only {} were found", classes.len());
    classes.retain(|class| Error::new(class, "").sql_state().is_none());
    classes.retain(|class| !WITHOUT_SQL_STATE.contains(class));
    assert!(classes.is_empty(), "add to sql_state.rs: {classes:?}");
}
