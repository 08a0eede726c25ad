//! Turns our errors into gRPC statuses from which a client raises the exception that Spark's would.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::json;
use tonic::{Code, Status};
use tributary::Error;
use tributary_connect_proto::errors::{
    Any, ContextType, ErrorInfo, Exception, QueryContext, RpcStatus, SparkThrowable,
};

/// A status travels in headers, of which a client takes 8 KiB. It fetches the whole message apart.
const MAX_MESSAGE_BYTES: usize = 1024;

const ANALYSIS: &str = "org.apache.spark.sql.AnalysisException";
const SPARK: &str = "org.apache.spark.SparkException";

/// The Java classes by which a client chooses its exception, each with the error classes that have
/// it. Any other is chosen by its SQLSTATE.
const JAVA_CLASSES: [(&str, &str); 10] = [
    (
        "org.apache.spark.sql.catalyst.parser.ParseException",
        "PARSE_SYNTAX_ERROR PARSE_EMPTY_STATEMENT INVALID_SQL_SYNTAX INVALID_TYPED_LITERAL \
         INVALID_IDENTIFIER UNSUPPORTED_DATATYPE DATATYPE_MISSING_SIZE INCOMPLETE_TYPE_DEFINITION \
         UNCLOSED_BRACKETED_COMMENT",
    ),
    (
        "java.lang.ArithmeticException",
        "ARITHMETIC_OVERFLOW BINARY_ARITHMETIC_OVERFLOW CAST_OVERFLOW CAST_OVERFLOW_IN_TABLE_INSERT \
         DATETIME_OVERFLOW DIVIDE_BY_ZERO INTERVAL_ARITHMETIC_OVERFLOW INTERVAL_DIVIDED_BY_ZERO \
         NUMERIC_OUT_OF_SUPPORTED_RANGE NUMERIC_VALUE_OUT_OF_RANGE REMAINDER_BY_ZERO",
    ),
    ("java.lang.NumberFormatException", "CAST_INVALID_INPUT"),
    (
        "java.time.DateTimeException",
        "CANNOT_PARSE_TIME CANNOT_PARSE_TIMESTAMP DATETIME_FIELD_OUT_OF_BOUNDS INVALID_TIMEZONE \
         INVALID_FRACTION_OF_SECOND",
    ),
    (
        "java.lang.ArrayIndexOutOfBoundsException",
        "INVALID_ARRAY_INDEX INVALID_ARRAY_INDEX_IN_ELEMENT_AT",
    ),
    (
        "java.lang.IllegalArgumentException",
        "INVALID_CONF_VALUE INVALID_FORMAT INVALID_URL CANNOT_DECODE_URL CONVERSION_INVALID_INPUT",
    ),
    (
        "org.apache.spark.SparkUpgradeException",
        "INCONSISTENT_BEHAVIOR_CROSS_VERSION",
    ),
    (
        "org.apache.spark.SparkNoSuchElementException",
        "SQL_CONF_NOT_FOUND",
    ),
    (
        "org.apache.spark.api.python.PythonException",
        "PYTHON_EXCEPTION",
    ),
    (
        "org.apache.spark.sql.streaming.StreamingQueryException",
        "STREAM_FAILED",
    ),
];

fn java_class(error: &Error) -> &'static str {
    let class = error
        .class()
        .and_then(|it| it.split('.').next())
        .unwrap_or_default();
    let target = error.parameters().find(|(name, _)| *name == "targetType");
    let is_listed = |(_, classes): &&(&str, &str)| classes.split(' ').any(|it| it == class);
    match (
        class,
        target.map(|(_, data_type)| data_type.trim_matches('"')),
    ) {
        ("CAST_INVALID_INPUT", Some(to)) if to == "DATE" || to.starts_with("TIME") => {
            "java.time.DateTimeException"
        }
        ("CAST_INVALID_INPUT", Some("BOOLEAN")) => "org.apache.spark.SparkRuntimeException",
        ("TABLE_VALUED_FUNCTION_FAILED_TO_ANALYZE_IN_PYTHON", _) => ANALYSIS,
        ("", _) => SPARK,
        _ if let Some((java_class, _)) = JAVA_CLASSES.iter().find(is_listed) => java_class,
        _ => match error.sql_state().and_then(|state| state.get(..2)) {
            Some("21" | "22" | "23" | "P0") => "org.apache.spark.SparkRuntimeException",
            Some("0A" | "2B" | "3F" | "42") => ANALYSIS,
            _ => SPARK,
        },
    }
}

fn message(error: &Error) -> String {
    match error.sql_state() {
        Some(state) => format!("{error} SQLSTATE: {state}"),
        None => error.to_string(),
    }
}

/// `error_id` is what the client may pass to `FetchErrorDetails` for the [`exception`].
pub(super) fn status(error: &Error, error_id: Option<&str>) -> Status {
    let mut message = message(error);
    if message.len() > MAX_MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        message += "...";
    }
    let java_class = java_class(error);
    let entries = [
        ("classes", Some(json!([java_class]).to_string())),
        ("errorClass", error.class().map(String::from)),
        ("sqlState", error.sql_state().map(String::from)),
        ("errorId", error_id.map(String::from)),
    ];
    let given = entries
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?)));
    let info = ErrorInfo {
        reason: java_class.into(),
        domain: "org.apache.spark".into(),
        metadata: given.collect(),
    };
    let details = RpcStatus {
        code: Code::Internal.into(),
        message: message.clone(),
        details: vec![Any {
            type_url: "type.googleapis.com/google.rpc.ErrorInfo".into(),
            value: info.encode_to_vec().into(),
        }],
    };
    Status::with_details(Code::Internal, message, details.encode_to_vec().into())
}

/// All that a client can know of an error.
pub(super) fn exception(error: &Error) -> Exception {
    let parameters = error
        .parameters()
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let context = error.origin().span().map(|span| {
        let characters_before = |at: usize| span.source.text[..at].chars().count() as i32;
        let context_type = match span.source.file {
            Some(_) => ContextType::Dataframe,
            None => ContextType::Sql,
        };
        QueryContext {
            context_type: context_type.into(),
            start_index: characters_before(span.range.start),
            stop_index: characters_before(span.range.end) - 1,
            fragment: span.as_written(),
            call_site: span.to_string(),
            summary: format!("{span}\n{}\n", span.as_written()),
            ..QueryContext::default()
        }
    });
    Exception {
        error_type_hierarchy: vec![java_class(error).into()],
        message: message(error),
        cause_idx: None,
        spark_throwable: Some(SparkThrowable {
            error_class: error.class().map(String::from),
            message_parameters: BTreeMap::from_iter(parameters),
            query_contexts: Vec::from_iter(context),
            sql_state: error.sql_state().map(String::from),
        }),
    }
}

/// For a request that no client of Spark's would send.
pub(super) fn malformed(what: impl std::fmt::Display) -> Error {
    Error::plain(format!("the request is malformed: {what}"))
}

/// Decodes a relation or an expression, which must be there.
pub(super) fn decode<T: Message + Default>(encoded: &prost::bytes::Bytes) -> tributary::Result<T> {
    match encoded.is_empty() {
        true => Err(malformed("a relation or an expression is missing")),
        false => T::decode(encoded.clone()).map_err(malformed),
    }
}
