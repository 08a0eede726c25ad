//! CSV as it arrives.

use crate::support::{Folder, assert_says, open_sink};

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
        ("a;b\n1,5;2.25\n", "a string, b double\n1,5|2.25"),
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

const HEADER: (&str, &str) = ("header", "true");
const INFERRED: (&str, &str) = ("inferSchema", "true");

#[test]
fn a_header_that_drifted_swaps_no_values() {
    let schema = "id INT, amount INT, qty INT";
    for header in ["id,qty,amount_eur", "id, Qty, Amount", "key,QTY,amount"] {
        let content = format!("{header}\n2,3,500\n");
        assert_says(
            &view(&content, &[HEADER], schema),
            &["t.csv", "as column 2"],
        );
        let by_position = view(&content, &[HEADER, ("enforceSchema", "true")], schema);
        assert_says(&by_position, &["\n2|3|500"]);
    }
    assert_says(
        &view("id,eur,qty\n2,500,3\n", &[HEADER], schema),
        &["\n2|500|3"],
    );

    let folder = Folder::new();
    folder
        .put("t/1.csv", "x,y\n1,2\n")
        .put("t/2.csv", "y,x\n2,1\n");
    let read = folder.show(folder.open("csv", "t", &[HEADER], "a INT, b INT"));
    assert_says(&read, &["2.csv", "`x`"]);
}

#[test]
fn a_line_of_totals_is_an_error_until_it_is_skipped_or_kept() {
    let rows = "shop,amount\nOslo,10\nLima,20\nRiga,30\n";
    for (footer, lines) in [
        ("Total,60\n", "1"),
        ("\nsumme,60\r\n\r\n", "1"),
        ("Grand Total,59", "1"),
        ("TOTAL,7", "1"),
        ("Total sales,60\n", "1"),
        (",60\n", "1"),
        ("Total,60\n\nAverage,20\n", "2"),
    ] {
        let content = format!("{rows}{footer}");
        let advice = format!("`skipFooter` to {lines}");
        assert_says(&table(&content), &["t.csv, line", &advice]);
        assert_says(
            &view(&content, &[HEADER], "shop STRING, amount INT"),
            &[&advice],
        );
        assert_eq!(
            view(&content, &[HEADER, INFERRED, ("skipFooter", lines)], ""),
            "shop string, amount int\nOslo|10\nLima|20\nRiga|30"
        );
        let kept = view(&content, &[HEADER, ("skipFooter", "0")], "");
        assert_eq!(kept.lines().count(), 4 + lines.parse::<usize>().unwrap());
    }
    for content in [
        "day;sum\n2024-01-01;1.000,50\n2024-01-02;2,25\nGesamt;1.002,75\n",
        "id,shop,n\n1,a,5\n2,b,7\nTotal,,3\n",
        "a,b,c\n1,2,3\n4,5,6\n2 rows\n",
    ] {
        assert_says(&table(content), &["`skipFooter`"]);
    }
}

#[test]
fn a_footer_is_found_and_skipped_in_a_long_or_compressed_file() {
    let content = format!("shop,n\n{}Total,100000\n", "Oslo,1\n".repeat(100_000));
    let folder = Folder::new();
    folder.put("t.csv", &content);
    folder.put(
        "t.csv.zst",
        zstd::encode_all(content.as_bytes(), 1).unwrap(),
    );
    folder.put(
        "film.csv",
        content.replace("Total,100000", "Total Recall,7"),
    );
    assert_eq!(
        folder
            .rows(&*folder.table("film.csv").unwrap())
            .unwrap()
            .len(),
        100_001
    );
    for name in ["t.csv", "t.csv.zst"] {
        assert_says(
            &folder.show(folder.table(name)),
            &["line 100002", "`skipFooter`"],
        );
        for (lines, rows) in [("1", 100_000), ("9001", 91_000), ("100001", 0)] {
            let source = folder.open("csv", name, &[HEADER, ("skipFooter", lines)], "");
            assert_eq!(folder.rows(&*source.unwrap()).unwrap().len(), rows);
        }
    }
}

#[test]
fn a_line_of_units_is_an_error_until_it_is_skipped_or_kept() {
    for units in [
        ",kg,EUR",
        "text,[kg],",
        ",-,-",
        "first,weight,price",
        "-,%,€",
    ] {
        let content = format!("name,a,b\n{units}\nx,1,2\ny,3,4\n");
        assert_says(
            &table(&content),
            &["t.csv, line 2", "`skipRowsAfterHeader`"],
        );
        assert_says(&view(&content, &[HEADER], ""), &["`skipRowsAfterHeader`"]);
        let read = |rows| {
            view(
                &content,
                &[HEADER, INFERRED, ("skipRowsAfterHeader", rows)],
                "",
            )
        };
        assert_eq!(read("1"), "name string, a int, b int\nx|1|2\ny|3|4");
        assert_eq!(read("0").lines().count(), 4);
    }
}

#[test]
fn ordinary_rows_are_taken_for_neither_totals_nor_units() {
    for content in [
        "company,sales\nShell,10\nBP,20\nTotal,35\n",
        "id,company,sales\n1,Shell,10\n2,BP,20\n3,Total,35\n",
        "film,gross\nAlien,10\nBrazil,20\nTotal Recall,31\n",
        "sex,n\nmale,1\ntotal,1\nfemale,2\ntotal,4\n",
        "name,n\na,1\nb,2\nc,3\n",
        "name,n\na,1\nb,2\n,3\n",
        "name,age,height\nAl,n/a,unknown\nBo,30,180\nCy,40,170\n",
        "name,room\nAl,hall\nBo,12\nCy,14\n",
        "item,size\nshirt,M\nshoe,42\nboot,43\n",
        "name,a,b\nAl,absent,absent\nBo,1,2\nCy,3,4\n",
        "country,2023,2024\nNO,1,2\nSE,3,4\n",
    ] {
        assert_eq!(
            table(content).lines().count(),
            content.lines().count(),
            "{content}"
        );
        assert!(!table(content).contains("t.csv"), "{content}");
    }
    let folder = Folder::new();
    folder.put("part-0.csv", "shop,n\na,1\nb,2\nTotal,3\n");
    assert_says(&folder.show(folder.table("part-0.csv")), &["\nTotal|3"]);
}

#[test]
fn a_table_loses_no_first_row_to_its_header() {
    assert_says(&table("Oslo,10\nLima,20\n"), &["t.csv", "`header`"]);
}

#[test]
fn a_point_beside_decimal_commas_is_no_decimal_point() {
    let content = "units;price\n1.234;9,99\n950;2,25\n";
    assert_eq!(
        table(content),
        "units int, price double\n1234|9.99\n950|2.25"
    );
    assert_eq!(
        view(content, &[HEADER, INFERRED, ("sep", ";")], ""),
        "units string, price string\n1.234|9,99\n950|2,25"
    );
    for (content, types) in [
        ("a,b\n1.234,\"9,99\"\n", "a string, b string\n"),
        ("a;b\n1.234;1,234\n", "a string, b string\n"),
        ("a;b\n1.234;x\n950;y\n", "a string, b string\n"),
        ("a;b\n1.234;0.5\n950;1\n", "a double, b double\n"),
        ("a,b\n1.234,\"1,234\"\n", "a double, b string\n"),
    ] {
        assert_says(&table(content), &[types]);
    }
    let folder = Folder::new();
    folder.put(
        "t.csv",
        format!("a;b\n{}1.234;9,99\n", "1.234;5\n".repeat(20_000)),
    );
    assert_says(
        &folder.show(folder.table("t.csv")),
        &["a string, b string\n"],
    );
}

#[test]
fn inference_keeps_long_amounts_and_codes() {
    assert_eq!(
        table("total,code\n90071992547409.93,10234\n999999999999999.99,12E45\n"),
        "total decimal(17,2), code string\n90071992547409.93|10234\n999999999999999.99|12E45"
    );
}

#[test]
fn doubled_backslashes_are_undone_where_the_file_tells() {
    let doubled = r#"1,"c:\\a, b""#;
    let read =
        |other: &str, options| view(format!("{doubled}\n{other}\n"), options, "n INT, s STRING");
    assert_says(&read(r#"2,"5\" nail""#, &[]), &[r"1|c:\a, b", "2|5\" nail"]);
    for other in [r#"2,"5"" nail""#, r#"2,"d:\e""#] {
        assert_says(&read(other, &[]), &[r"1|c:\\a, b"]);
    }
    assert_says(&read(r"2,d:\e", &[]), &["t.csv, line 1", "`escape`"]);
    assert_says(&read("", &[("escape", "\\")]), &[r"1|c:\a, b"]);
    assert_says(&read("", &[("escape", "\"")]), &[r"1|c:\\a, b"]);
    assert_says(&view(r"\\server\share", &[], ""), &[r"\\server\share"]);
}

#[test]
fn a_separator_may_end_only_the_header_or_only_the_rows() {
    for content in ["tool,n\nsaw,1,\nawl,2,\n", "tool;n;\nsaw;1\nawl;2\n"] {
        assert_eq!(table(content), "tool string, n int\nsaw|1\nawl|2");
    }
    assert_eq!(
        view("1|a|\n2||\n", &[("sep", "|")], "n INT, s STRING"),
        "n int, s string\n1|a\n2|NULL"
    );
    for content in [
        "tool,n\nsaw,1,\nawl,2,\naxe,3,4\n",
        "tool,n\nsaw,1\nawl,2\naxe, big,\n",
    ] {
        assert_says(&table(content), &["line 4", "3 fields, not 2"]);
    }
}

#[test]
fn the_values_of_one_column_may_hold_other_separators() {
    for values in ["Drama|Crime\nComedy|Family", "a;b\nc;d\ne", "1|2\n3|4"] {
        assert_eq!(
            table(format!("genres\n{values}\n")),
            format!("genres string\n{values}")
        );
    }
    assert_says(&table("Rain\nstation|mm\nHill|80\n"), &["skipRows"]);
}

#[test]
fn a_time_without_a_zone_drops_no_offset() {
    let schema = "t TIMESTAMP_NTZ";
    for time in [
        "2024-01-01T10:00:00+02:00",
        "2024-01-01 10:00:00Z",
        "2024-01-01 10:00:00 UTC",
    ] {
        assert_says(&view(time, &[], schema), &["line 1", "an offset"]);
    }
    let pattern = [("timestampNTZFormat", "yyyy-MM-dd HH:mm[XXX]")];
    assert_says(
        &view("2024-01-01 10:00+01:00", &pattern, schema),
        &["line 1"],
    );
    assert_says(
        &view("2024-01-01 10:00", &pattern, schema),
        &["\n2024-01-01 10:00:00"],
    );
}
