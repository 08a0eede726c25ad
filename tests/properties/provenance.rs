//! Properties of `why` and `why-not`.

use proptest::prelude::*;
use tributary::plan::{JoinKind, Node, Plan, SetKind};
use tributary::{DataFrame, InputRow};

use crate::naive::{self, Made};
use crate::queries::{Case, case};
use crate::setup::{Engine, Setup};
use crate::{comparable, config, expected_rows, or_reject};

fn places<'a>(rows: impl IntoIterator<Item = &'a InputRow>) -> Made {
    rows.into_iter()
        .map(|row| (row.input.to_string(), row.row))
        .collect()
}

fn has_node(plan: &Plan, test: impl Fn(&Plan) -> bool) -> bool {
    let mut found = false;
    plan.walk_with_views(&mut |plan| found |= test(plan));
    found
}

/// After a join or a group, it is open which of several rows that tie comes first.
fn leaves_ties_open(plan: &Plan) -> bool {
    let reorders = |plan: &Plan| {
        matches!(
            plan.node(),
            Node::Join(_) | Node::Aggregate(_) | Node::SetOperation(_) | Node::Window(_)
        ) || !plan.subqueries().is_empty()
    };
    has_node(plan, |plan| {
        matches!(plan.node(), Node::Limit(_) | Node::Window(_))
            && (has_node(plan.inputs()[0], reorders) || !plan.outer_columns().is_empty())
    })
}

/// Whether more input rows never take an output row away.
fn is_monotone(plan: &Plan) -> bool {
    !has_node(plan, |plan| match plan.node() {
        Node::Join(join) => !matches!(join.kind, JoinKind::Inner | JoinKind::Semi),
        Node::Aggregate(aggregate) => !aggregate.aggregates.is_empty(),
        Node::SetOperation(set) => matches!(set.kind, SetKind::Except | SetKind::ExceptAll),
        Node::Limit(_) | Node::Window(_) => true,
        _ => !plan.subqueries().is_empty(),
    })
}

/// The rows of the query that pass the case's predicate.
fn asked(case: &Case) -> (Engine, DataFrame, String) {
    let engine = Setup::default().start(&case.tables);
    let query = format!(
        "SELECT * FROM ({}) WHERE {} IS NOT FALSE",
        case.query, case.predicate
    );
    let frame = engine.session.sql(&query).unwrap();
    (engine, frame, query)
}

/// The cases whose plans pass the test. The others do not count as rejected.
fn case_whose_plan(test: fn(&Plan) -> bool) -> impl Strategy<Value = Case> {
    case().prop_filter("the property is for other plans", move |case| {
        test(&asked(case).1.plan())
    })
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn why_names_just_the_rows_of_the_definition(case in case_whose_plan(|plan| !leaves_ties_open(plan))) {
        or_reject(expected_rows(&case))?;
        let (engine, frame, _) = asked(&case);
        let expected = or_reject(naive::made_from(&frame.plan(), &engine.session.settings()))?;
        let named = frame.why().unwrap();
        prop_assert_eq!(named.len(), expected.len());
        prop_assert_eq!(places(&named), expected);
    }

    #[test]
    fn a_row_reached_the_output_just_if_why_names_it(case in case_whose_plan(|plan| !leaves_ties_open(plan))) {
        or_reject(expected_rows(&case))?;
        let (engine, frame, _) = asked(&case);
        let mut named = places(&frame.why().unwrap());
        named.retain(|(table, _)| table == "t0");
        let fates = frame.why_not(&engine.session.table("t0").unwrap()).unwrap();
        prop_assert_eq!(fates.len(), case.tables[0].rows.len());
        prop_assert_eq!(places(fates.iter().filter(|fate| fate.reached).map(|fate| &fate.row)), named);
        prop_assert!(fates.iter().all(|fate| !fate.reached || fate.dropped.is_empty()));
    }
}

proptest! {
    // Only about one generated plan in eight is monotone, so each case takes long to find.
    #![proptest_config(config(40))]

    #[test]
    fn the_named_rows_alone_give_the_asked_rows_again(mut case in case_whose_plan(is_monotone)) {
        or_reject(expected_rows(&case))?;
        let (_, frame, query) = asked(&case);
        let named = places(&frame.why().unwrap());
        for (number, table) in case.tables.iter_mut().enumerate() {
            let mut rows = 1..;
            table.rows.retain(|_| named.contains(&(format!("t{number}"), rows.next().unwrap())));
        }
        let again = Setup::default().start(&case.tables).rows(&query).unwrap();
        prop_assert_eq!(comparable(&again, false), comparable(&frame.rows().unwrap(), false));
    }
}
