//! The workbooks that we write, looked at as the XML that they hold.

use std::fs::File;

use tributary_plan::{Batch, DataType, Result, Value, Vector, WriteFacts, parse_schema};

use crate::support::{Folder, Row, assert_says, batch, write};

fn save(folder: &Folder, options: &[(&str, &str)], ddl: &str, rows: &[Row]) -> Result<WriteFacts> {
    let schema = parse_schema(ddl).unwrap();
    let chunks = Vec::from_iter(rows.chunks(1).map(|row| vec![batch(&schema, row)]));
    write(folder.request("xlsx", "t", options), &schema, &chunks)
}

fn xml_in(workbook: &str, name: &str) -> String {
    let mut archive = zip::ZipArchive::new(File::open(workbook).unwrap()).unwrap();
    std::io::read_to_string(archive.by_name(name).unwrap()).unwrap()
}

#[test]
fn text_stays_text_and_numbers_keep_their_digits() {
    let folder = Folder::new();
    let rows = [
        vec!["=1+1".into(), Value::Integer(42)],
        vec!["007".into(), Value::Integer(9_007_199_254_740_993)],
    ];
    let facts = save(
        &folder,
        &[("sheetName", "Orders")],
        "code STRING, n BIGINT",
        &rows,
    )
    .unwrap();
    let file = &facts.files[0];
    assert!(file.path.ends_with(".xlsx"));
    assert_eq!(file.bytes, std::fs::metadata(&file.path).unwrap().len());
    assert_eq!(folder.names("t").len(), 2);
    let sheet = xml_in(&file.path, "xl/worksheets/sheet1.xml");
    assert_says(
        &sheet,
        &[
            "<t>code</t>",
            "<t>=1+1</t>",
            "<t>007</t>",
            "<v>42</v>",
            "<t>9007199254740993</t>",
        ],
    );
    assert!(!sheet.contains("<f>"));
    assert_says(&xml_in(&file.path, "xl/workbook.xml"), &["\"Orders\""]);
}

#[test]
fn what_a_sheet_cannot_hold_is_refused_by_name() {
    let folder = Folder::new();
    let error =
        |options, ddl, rows: &[Row]| save(&folder, options, ddl, rows).unwrap_err().to_string();
    let long = [vec![Value::from(&*"😀".repeat(16_384))]];
    assert_says(&error(&[], "note STRING", &long), &["`note`", "32767"]);
    assert_says(&error(&[], "tags ARRAY<INT>", &[]), &["`tags`", "to_json"]);
    assert_says(
        &error(&[("sheetName", "a/b")], "n INT", &[]),
        &["`sheetName`"],
    );

    let (schema, rows) = (parse_schema("n INT").unwrap(), 1 << 20);
    let nulls = Batch::new(
        vec![Vector::constant(&Value::Null, &DataType::Int, rows)],
        rows,
    );
    let written = write(folder.request("excel", "t", &[]), &schema, &[vec![nulls]]);
    assert_says(
        &written.unwrap_err().to_string(),
        &["1048576 rows", "`maxRecordsPerFile`"],
    );
}

#[test]
fn reading_is_refused_by_name() {
    let folder = Folder::new();
    save(&folder, &[], "n INT", &[]).unwrap();
    for source in [folder.table("t"), folder.open("excel", "t", &[], "")] {
        assert_says(&folder.show(source), &["reading Excel"]);
    }
}
