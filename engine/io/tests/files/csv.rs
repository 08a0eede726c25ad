//! CSV as it arrives.

use crate::support::*;

/// The same, however the file is cut.
fn in_any_parts(content: &[u8], show: impl Fn(&Folder) -> String) -> String {
    let mut folder = Folder::new();
    let whole = show(folder.put("t.csv", content));
    for morsel_bytes in [1, 5, 23] {
        folder.settings.morsel_bytes = morsel_bytes;
        assert_eq!(show(&folder), whole, "parts of {morsel_bytes}");
    }
    whole
}

fn table(content: impl AsRef<[u8]>) -> String {
    in_any_parts(content.as_ref(), |folder| {
        folder.show(folder.table("t.csv"))
    })
}

fn view(content: impl AsRef<[u8]>, options: &[(&str, &str)], schema: &str) -> String {
    in_any_parts(content.as_ref(), |folder| {
        folder.show(folder.open("csv", "t.csv", options, schema))
    })
}

#[test]
fn line_ends_separators_and_marks_change_nothing() {
    let utf16 = "\u{feff}town,n\r\nBodø,1\r\nÅs,2"
        .encode_utf16()
        .flat_map(u16::to_be_bytes);
    for content in [
        "town,n\rBodø,1\rÅs,2\r".into(),
        "\u{feff}\"town\";n\r\n\r\nBodø;1\n  \n\"Ås\";\"2\"".into(),
        "\ntown\tn\nBodø\t1\nÅs\t2\n\n\n".into(),
        "sep=|\ntown|n\nBodø|1\nÅs|2\n".into(),
        "town, n\nBodø, 1\nÅs, \"2\"\n".into(),
        "town | n\nBodø | 1\nÅs   | 2\n".into(),
        Vec::from_iter(utf16),
    ] {
        assert_eq!(table(content), "town string, n int\nBodø|1\nÅs|2");
    }
}

#[test]
fn other_bytes_need_an_encoding() {
    assert_says(
        &table(b"town\nOslo\nK\xf6ln\n"),
        &["t.csv, line 3", "`encoding`"],
    );
    assert_eq!(
        view(b"K\xf6ln\n", &[("encoding", "ISO-8859-1")], ""),
        "_c0 string\nKöln"
    );
}

#[test]
fn quotes_count_only_at_the_start_of_a_field() {
    assert_eq!(
        table("id,item\n1,3\" pipe\n2,\"a \"\"b\"\",\nc\"\n3,\"Ace\" brand\n4,\"\"\n5,\n"),
        "id int, item string\n1|3\" pipe\n2|a \"b\",\nc\n3|\"Ace\" brand\n4|\n5|NULL"
    );
}

#[test]
fn a_backslash_escapes_only_where_nothing_else_fits() {
    let content = r#"1,"the \"old\", grey mill"
"D:\scans\","2"
3,"5\""
"#;
    assert_eq!(
        view(content, &[], ""),
        "_c0 string, _c1 string\n1|the \"old\", grey mill\nD:\\scans\\|2\n3|5\""
    );
}

#[test]
fn an_open_quote_swallows_no_rows() {
    for rest in ["3,Dusk\n", "3,\"Dusk\"\n"] {
        assert_says(
            &table(format!("id,title\n1,Dawn\n2,\"Noon\n{rest}")),
            &["t.csv, line 3", "not closed"],
        );
    }
}

#[test]
fn a_title_is_skipped_or_named() {
    for title in ["Rain\n", "Rain;;\n"] {
        let content = format!("{title}station;month;mm\nHill;1;80\nBay;1;64\n");
        assert_says(&table(&content), &["skipRows"]);
        let options = [("header", "true"), ("sep", ";"), ("skipRows", "1")];
        assert_eq!(
            view(content, &options, ""),
            "station string, month string, mm string\nHill|1|80\nBay|1|64"
        );
    }
}

#[test]
fn header_names_are_sparks() {
    assert_eq!(
        table(",phone,Phone\n1,a,b\n"),
        "_c0 int, phone1 string, Phone2 string\n1|a|b"
    );
}

#[test]
fn a_made_name_never_hides_another_column() {
    assert_eq!(
        table("a,a,a1,,_c3\n1,2,3,4,5\n"),
        "a0 int, a1_ int, a1 int, _c3_ int, _c3 int\n1|2|3|4|5"
    );
}

#[test]
fn a_table_takes_the_spellings_that_leave_no_doubt() {
    for rows in [
        "1.234,5;31.01.2024\n-2;1.2.2024",
        "1\u{a0}234,50;31/01/2024\n-2,00;01/02/2024",
        "1,234.5;1/31/2024\n-2;2/1/2024",
        "1234.5;2024/01/31\n-2;2024/02/01",
        "1234.5;31 Jan 2024\n-2;1 Feb 2024",
    ] {
        assert_eq!(
            table(format!("sum;day\n{rows}\n")),
            "sum double, day date\n1234.5|2024-01-31\n-2.0|2024-02-01"
        );
    }
}

#[test]
fn a_spelling_that_is_in_doubt_stays_text() {
    for (content, read) in [
        (
            "a;b\n1,234;01/02/2024\n",
            "a string, b string\n1,234|01/02/2024",
        ),
        (
            "a;b\n31/01/2024;01/31/2024\n",
            "a string, b string\n31/01/2024|01/31/2024",
        ),
        (
            "a;b\n31.01.2024;2024-01-31\n",
            "a string, b date\n31.01.2024|2024-01-31",
        ),
        (
            "a;b\n1,5;192.168.100.200\n",
            "a string, b string\n1,5|192.168.100.200",
        ),
        ("a;b\n1,5;2.125\n", "a string, b double\n1,5|2.125"),
        ("a\tb\n3,4\t1\n", "a string, b int\n3,4|1"),
    ] {
        assert_eq!(table(content), read);
    }
}

#[test]
fn a_count_of_days_is_not_taken_for_a_year() {
    for schema in ["day DATE", "day TIMESTAMP", "day TIMESTAMP_NTZ"] {
        assert_says(&view("46037\n", &[], schema), &["line 1", "count of days"]);
    }
    assert_eq!(
        view("260115\n", &[("dateFormat", "yyMMdd")], "day DATE"),
        "day date\n2026-01-15"
    );
}

#[test]
fn a_locale_is_followed_or_refused() {
    let german = [("locale", "de-DE")];
    assert_eq!(view("1.125\n", &german, "n DOUBLE"), "n double\n1125.0");
    assert_says(&view("0.125\n", &german, "n DOUBLE"), &["DOUBLE"]);
    assert_says(
        &view("1\n", &[("locale", "German")], ""),
        &["`locale`", "de-DE"],
    );
    let writing = |pattern| {
        open_sink(Folder::new().request("csv", "t", &[german[0], ("dateFormat", pattern)]))
    };
    assert!(writing("dd.MM.yyyy 'Ende'").is_ok());
    assert_says(
        &writing("d MMM yyyy").err().unwrap().to_string(),
        &["months"],
    );
}

#[test]
fn errors_name_the_physical_line_and_keep_values_out_of_the_summary() {
    assert_says(
        &table("id,note\r\n1,\"a\r\nb\"\r\n\r\n2,x,y\r\n"),
        &["t.csv, line 5", "3 fields, not 2"],
    );
    let folder = Folder::new();
    let source = folder
        .put("t.csv", "1\n3000000000\n")
        .open("csv", "t.csv", &[], "n INT")
        .unwrap();
    let error = folder.rows(&*source).unwrap_err();
    assert_says(&error.summary(), &["t.csv, line 2", "`n`", "INT"]);
    assert_eq!(error.detail(), Some("'3000000000'"));
}

#[test]
fn the_mode_decides_about_bad_rows() {
    let content = "1,2.5\n2,free\n3,4.5,spare\n4\n5,\"6\n";
    assert_eq!(
        view(
            content,
            &[("mode", "permissive")],
            "id INT, fee DOUBLE, _corrupt_record STRING"
        ),
        "id int, fee double, _corrupt_record string\n1|2.5|NULL\n2|NULL|2,free\n3|4.5|3,4.5,spare\n4|NULL|4\n5|NULL|5,\"6"
    );
    assert_eq!(
        view(content, &[("mode", "DROPMALFORMED")], "id INT, fee DOUBLE"),
        "id int, fee double\n1|2.5"
    );
}

#[test]
fn other_spellings_are_read_with_the_option_that_the_error_names() {
    let (content, schema) = ("1.234,5;31.01.2024\n-2;NA\n", "sum DOUBLE, day DATE");
    let mut options = vec![("sep", ";"), ("nullValue", "NA"), ("inferSchema", "true")];
    assert_says(&view(content, &options, schema), &["`locale`"]);
    options.push(("locale", "de-DE"));
    assert_says(&view(content, &options, schema), &["`dateFormat`"]);
    options.push(("dateFormat", "dd.MM.yyyy"));
    assert_eq!(
        view(content, &options, ""),
        "_c0 double, _c1 date\n1234.5|2024-01-31\n-2.0|NULL"
    );
    assert_says(&view("1.5;NA\n", &options, schema), &["line 1", "DOUBLE"]);
}

#[test]
fn a_header_puts_declared_columns_in_their_places() {
    assert_eq!(
        view(
            "high,low\n9,1\n",
            &[("header", "true")],
            "low INT, high INT"
        ),
        "low int, high int\n1|9"
    );
    assert_eq!(
        view("x,y\n9,1\n", &[("header", "true")], "low INT, high INT"),
        "low int, high int\n9|1"
    );
}

#[test]
fn an_unknown_option_gets_the_nearest_name() {
    assert_says(
        &view("1\n", &[("delimeter", ";")], ""),
        &["`delimeter`", "`delimiter`"],
    );
}
