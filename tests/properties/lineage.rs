//! Column lineage is sound: a column depends on no input that it has no edge from.

use proptest::prelude::*;
use tributary::plan::{ColumnLineage, Edges};

use crate::choices::{Choices, choices};
use crate::queries::{Case, case, shallow_cases};
use crate::setup::{Setup, Storage};
use crate::{Rows, comparable, config, or_reject};

fn run(case: &Case) -> tributary::Result<(ColumnLineage, Rows)> {
    let setup = Setup {
        storage: Storage::Server,
        ..Setup::default()
    };
    let frame = setup.start(&case.tables).session.sql(&case.query).unwrap();
    Ok((ColumnLineage::of(&frame.plan()), frame.rows()?))
}

fn deep_or_shallow() -> impl Strategy<Value = Case> {
    prop_oneof![
        case(),
        shallow_cases(1).prop_map(|mut cases| cases.remove(0))
    ]
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn a_column_without_an_edge_changes_nothing(case in deep_or_shallow(), numbers in choices(32..33)) {
        let (lineage, before) = or_reject(run(&case))?;
        let columns_of = |at: usize| (0..case.tables[at].types.len()).map(move |it| (at, it));
        for (table, column) in (0..2).flat_map(columns_of) {
            let (table_name, name) = (format!("t{table}"), format!("c{column}"));
            let has_edge = |edges: &Edges| {
                edges.keys().any(|it| lineage.inputs[it.input].0.name == table_name && *it.column == name)
            };
            // A generator also repeats rows, which its own columns' edges are taken to say.
            let may_repeat = case.query.contains("explode") && lineage.columns.iter().any(has_edge);
            if may_repeat || has_edge(&lineage.rows) {
                continue;
            }
            let (mut changed, mut values) = (case.clone(), Choices::new(numbers.clone()));
            let data_type = changed.tables[table].types[column];
            for row in &mut changed.tables[table].rows {
                row[column] = data_type.literal(&mut values);
            }
            let (_, after) = or_reject(run(&changed))?;
            // The columns are compared together, so they must still meet in the same rows.
            let unaffected = |rows: &Rows| {
                let cells = |row: &Vec<_>| {
                    let kept = row.iter().zip(&lineage.columns).filter(|(_, edges)| !has_edge(edges));
                    kept.map(|(value, _)| value).cloned().collect()
                };
                comparable(&rows.iter().map(cells).collect(), case.is_ordered)
            };
            let new = &changed.tables[table];
            prop_assert_eq!(unaffected(&before), unaffected(&after), "with {} as {:?}", table_name, new);
        }
    }
}
