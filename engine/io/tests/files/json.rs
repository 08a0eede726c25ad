//! JSON as it arrives.

use crate::support::{Folder, assert_says};

/// The same, however the file is cut.
fn view(content: &str, options: &[(&str, &str)], schema: &str) -> String {
    let mut folder = Folder::new();
    let whole = folder.show(
        folder
            .put("t.json", content)
            .open("json", "t.json", options, schema),
    );
    for morsel_bytes in [1, 7, 40] {
        folder.settings.morsel_bytes = morsel_bytes;
        assert_eq!(
            folder.show(folder.open("json", "t.json", options, schema)),
            whole
        );
    }
    whole
}

#[test]
fn lines_arrays_and_pretty_objects_are_alike() {
    let (first, second) = (
        r#"{"id": 1, "of": [{"a": "},{"}, {"a": "\u00e9\ud83d\ude00"}]}"#,
        "{\n\"of\" :[\n],\n'id':2\n}",
    );
    for content in [
        format!("{first}\r\n\r\n{second}\n"),
        format!("{first}{second}"),
        format!("\u{feff}[\n{first},{second}\n]\n"),
        format!("[{first}]\n[]\n[{second}]"),
    ] {
        assert_eq!(
            view(&content, &[], ""),
            "id bigint, of array<struct<a:string>>\n1|[{},{}, {é😀}]\n2|[]"
        );
    }
}

#[test]
fn fields_that_change_type_lose_nothing() {
    let content = r#"{"size": 3, "code": 17, "owner": {"name": "I da"}, "id": 1, "id": 123456789012345678901}
{"size": 2.5, "code": "A-4", "owner": "nobody", "late": true, "none": null}"#;
    assert_eq!(
        view(content, &[], ""),
        "code string, id decimal(21,0), late boolean, none string, owner string, size double\n\
         17|123456789012345678901|NULL|NULL|{\"name\":\"I da\"}|3.0\nA-4|NULL|true|NULL|nobody|2.5"
    );
}

#[test]
fn errors_name_the_line() {
    for (content, words) in [
        (
            "{\"a\": 1}\n{\"a\": oops}\n",
            ["line 2", "expected a value"],
        ),
        (
            "{\"a\": 1}\n{\"a\": 2\n{\"a\": 3}\n",
            ["line 2", "expected a comma"],
        ),
        ("{\"a\": 1}\n7\n", ["line 2", "must be an object"]),
        (
            "[{\"a\": 1},\n{\"a\": 2}",
            ["line 2", "ends inside an array"],
        ),
        (
            "{\"a\": 1}\n\n{\"a\": 1.5}",
            ["line 3", "`a` is not of type BIGINT"],
        ),
    ] {
        assert_says(&view(content, &[], "a BIGINT"), &words);
    }
}

#[test]
fn the_mode_decides_about_bad_records() {
    let content = "{\"a\": [1], \"b\": 1}\n{\"a\": [2, 3], \"c\": oops}\n{\"a\": 4, \"b\": 2}\n";
    assert_eq!(
        view(content, &[("mode", "PERMISSIVE")], ""),
        "_corrupt_record string, a string, b bigint\nNULL|[1]|1\n{\"a\": [2, 3], \"c\": oops}|NULL|NULL\nNULL|4|2"
    );
    let schema = "a ARRAY<INT>, b INT";
    assert_eq!(
        view(content, &[("mode", "PERMISSIVE")], schema),
        "a array<int>, b int\n[1]|1\nNULL|NULL\nNULL|2"
    );
    assert_eq!(
        view(content, &[("mode", "DROPMALFORMED")], schema),
        "a array<int>, b int\n[1]|1"
    );
}

#[test]
fn absurd_depth_is_refused() {
    let folder = Folder::new();
    folder.put("t.json", format!("{{\"x\": {}}}", "[".repeat(100_000)));
    assert_says(
        &folder.show(folder.table("t.json")),
        &["t.json, line 1", "at most 200 deep"],
    );
}

#[test]
fn a_key_in_another_letter_case_does_not_replace_the_right_one() {
    let content = r#"{"id": 1, "ID": 9} {"ID": 9, "id": 2} {"ID": 3}"#;
    assert_eq!(view(content, &[], "id INT"), "id int\n1\n2\n3");
}

#[test]
fn long_amounts_keep_their_cents() {
    assert_eq!(
        view(
            r#"{"a": 90071992547409.93, "b": 1e5} {"a": 0.5, "b": 0.30000000000000004}"#,
            &[],
            ""
        ),
        "a decimal(16,2), b double\n90071992547409.93|100000.0\n0.50|0.30000000000000004"
    );
}

#[test]
fn a_time_without_a_zone_drops_no_offset() {
    let content = r#"{"t": "2024-01-01T10:00:00+02:00"}"#;
    assert_says(
        &view(content, &[], "t TIMESTAMP_NTZ"),
        &["line 1", "an offset"],
    );
}
