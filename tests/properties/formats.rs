//! Every format reads back what a query wrote, in whatever layouts its columns came.

use proptest::prelude::*;
use tributary::{DataType, SaveMode};

use crate::queries::case;
use crate::setup::setup;
use crate::{comparable, config, or_reject};

const FORMATS: &[&str] = &[
    "parquet",
    "json",
    "avro",
    "csv",
    #[cfg(feature = "full")]
    "delta",
];

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn every_format_reads_back_what_it_wrote(case in case(), setup in setup()) {
        let engine = setup.start(&case.tables);
        let frame = engine.session.sql(&case.query).unwrap();
        let rows = or_reject(frame.rows())?;
        let schema = frame.schema();
        let is_flat = schema.iter().all(|it| !it.data_type.is_nested() && it.data_type != DataType::Binary);
        for &format in FORMATS.iter().filter(|it| is_flat || **it != "csv") {
            let path = engine.path(&format!("out.{format}"));
            frame.write().format(format).mode(SaveMode::Overwrite).save(&path).unwrap();
            let mut reader = engine.session.read().format(format);
            if matches!(format, "json" | "csv") {
                reader = reader.schema(schema.clone());
            }
            let back = reader.load(&path).unwrap();
            prop_assert_eq!(back.schema(), schema.clone(), "{}", format);
            let [back, rows] = [&back.rows().unwrap(), &rows].map(|it| comparable(it, case.is_ordered));
            prop_assert_eq!(back, rows, "{}", format);
        }
    }
}
