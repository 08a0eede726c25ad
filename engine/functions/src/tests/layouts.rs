//! An expression gives the same answers whatever the layout of its columns.

use tributary_plan::Comparison::{
    Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual, NullSafeEqual,
};

use tributary_plan::{
    Batch, Column, DataType as T, Error, Expr, Flat, Op, Result, Settings, Value, Vector,
};

use super::{ROWS, Table, call, values};
use crate::Registry;
use crate::bind::{int, string};
use crate::{Evaluator, coerce, evaluate_constant};

fn expressions(table: &Table) -> Vec<Expr> {
    let settings = &Settings::default();
    let [small, big, price, wide, real, text, list] =
        ["small", "big", "price", "wide", "real", "text", "list"]
            .map(|name| move || table.column(name));
    let compare =
        |left, comparison, right| coerce::compare(left, comparison, right, settings).unwrap();
    let among = |value, items: Vec<Expr>| coerce::in_list(value, items, settings).unwrap();
    let try_cast = |value, to: T| coerce::try_cast(value, &to, settings).unwrap();
    let case = |when, then, otherwise| {
        coerce::case(vec![(when, then)], Some(otherwise), settings).unwrap()
    };
    let is_not_zero = || compare(small(), NotEqual, int(0));
    let share = || call("/", [price(), small()]);
    let words = |pattern| call("split", [text(), string(pattern)]);
    let mut doubled = |_, item: &[Column]| Ok(call("try_multiply", [item[0].expr(), big()]));
    let lambda = Registry::builtin().bind_higher_order(
        "transform",
        vec![list()],
        &[vec!["x".into()]],
        &mut doubled,
        settings,
    );
    let mut all = vec![
        call("try_add", [big(), big()]),
        call("try_multiply", [small(), int(1 << 29)]),
        call("try_multiply", [wide(), price()]),
        call("try_subtract", [wide(), price()]),
        call("try_divide", [wide(), price()]),
        call("try_divide", [real(), small()]),
        call("round", [price(), int(1)]),
        Expr::all([
            compare(small(), Greater, int(-2)),
            compare(small(), LessOrEqual, int(3)),
        ]),
        Expr::all([is_not_zero(), compare(share(), Less, int(9))]).negated(),
        Expr::any([
            is_not_zero().negated(),
            compare(share(), Less, int(9)),
            text().is_null(),
        ]),
        case(is_not_zero(), share(), wide()),
        case(is_not_zero(), text(), string("a constant of some length")),
        case(is_not_zero(), string("yes"), string("no")),
        case(is_not_zero(), list(), call("array", [small()])),
        call("coalesce", [small(), big(), int(7)]),
        call("greatest", [price(), wide(), small()]),
        call("nullif", [small(), int(1)]),
        among(small(), vec![int(1), int(-3), Expr::null(T::Int)]),
        among(big(), (0..50).map(|n| int(n * n * n * n)).collect()),
        among(small(), vec![big(), int(2)]),
        among(
            text(),
            ["the", "12", "a rather long phrase"].map(string).into(),
        ),
        among(text(), ["the", "12"].map(string).into()),
        try_cast(text(), T::Int),
        try_cast(wide(), T::decimal(10, 6)),
        try_cast(real(), T::decimal(4, 1)),
        try_cast(list(), T::array(T::String)),
        call("upper", [text()]),
        call("length", [text()]),
        call("reverse", [text()]),
        call("trim", [text()]),
        call("substring", [text(), small(), int(14)]),
        call("concat", [text(), price()]),
        call("get", [list(), small()]),
        call("array_distinct", [call("concat", [list(), list()])]),
        lambda.unwrap(),
    ];
    for comparison in [Equal, Less, GreaterOrEqual, NullSafeEqual] {
        all.extend([
            compare(small(), comparison, big()),
            compare(wide(), comparison, price()),
            compare(real(), comparison, int(3)),
            compare(real(), comparison, call("abs", [real()])),
            compare(string("a rather long phrase"), comparison, text()),
            compare(text(), comparison, call("lower", [text()])),
        ]);
    }
    for pattern in ["the%", "a rather%12", "%Quick%", "%long%12%", "%e", "%t_e%"] {
        all.push(call("like", [text(), string(pattern)]));
    }
    for pattern in [" ", r"\s+", "the", "[aeiou] ?"] {
        all.extend([words(pattern), call("get", [words(pattern), int(2)])]);
    }
    all
}

/// Computes each node on its own from literals, so that no layout, fusion or guard is involved.
fn one_by_one(expr: &Expr) -> Result<Value> {
    let args = expr.args();
    let is = |arg: &Expr, wanted| Ok::<_, Error>(one_by_one(arg)? == Value::Boolean(wanted));
    match expr.op() {
        Op::Case => return one_by_one(&args[if is(&args[0], true)? { 1 } else { 2 }]),
        Op::And if is(&args[0], false)? => return Ok(Value::Boolean(false)),
        Op::Or if is(&args[0], true)? => return Ok(Value::Boolean(true)),
        _ => {}
    }
    let literal = |arg: &Expr| Ok(Expr::literal(one_by_one(arg)?, arg.data_type().clone()));
    evaluate_constant(
        &expr.with_args(args.iter().map(literal).collect::<Result<_>>()?),
        &Settings::default(),
    )
}

#[test]
fn every_layout_gives_what_single_rows_do() {
    for table in [Table::new(false), Table::new(true)] {
        let whole = table.batch();
        let some: Vec<u32> = (0..ROWS as u32).rev().step_by(7).collect();
        let repeated: Vec<u32> = (0..2 * ROWS as u32)
            .map(|row| row * 7 % ROWS as u32)
            .collect();
        let constant = |column: &Vector| Vector::Constant {
            value: column.base().slice(5, 1).into(),
            rows: 70,
        };
        let shared = whole.select(&repeated.clone().into());
        let batches = [
            (whole.clone(), (0..ROWS as u32).collect()),
            (whole.slice(3, 130), (3..133).collect()),
            (whole.select(&some.clone().into()), some),
            (shared.slice(0, 10), repeated[..10].into()),
            (shared.clone(), repeated.clone()),
            (shared.slice(9, 10), repeated[9..19].into()),
            (
                Batch::new(whole.columns.iter().map(constant).collect(), 70),
                vec![5; 70],
            ),
            (whole.slice(0, 0), Vec::new()),
        ];
        for expr in expressions(&table) {
            let at = |row: usize| {
                let cells = table.columns.iter().zip(&table.cells);
                let literals = cells.map(|(column, cells)| {
                    (
                        column.id,
                        Expr::literal(cells[row].clone(), column.data_type.clone()),
                    )
                });
                one_by_one(&expr.substitute(&literals.collect())).unwrap()
            };
            let expected: Vec<_> = (0..ROWS).map(at).collect();
            let mut evaluator =
                Evaluator::new(&expr, &table.layout(), &Settings::default()).unwrap();
            for (batch, rows) in &batches {
                let expected: Vec<_> = rows
                    .iter()
                    .map(|&row| expected[row as usize].clone())
                    .collect();
                assert_eq!(
                    values(&evaluator.evaluate(batch).unwrap(), expr.data_type()),
                    expected,
                    "{expr}"
                );
                if *expr.data_type() == T::Boolean {
                    let is_true = expected.iter().map(|value| *value == Value::Boolean(true));
                    assert!(
                        evaluator.matches(batch).unwrap().iter().eq(is_true),
                        "{expr}"
                    );
                }
            }
        }
    }
}

#[test]
fn only_an_entry_that_a_row_uses_raises_an_error() {
    let (column, settings) = (Column::new("text", T::String), Settings::default());
    let cast = coerce::cast(column.expr(), &T::Int, &settings).unwrap();
    let mut evaluator =
        Evaluator::new(&cast, &[(column.id, 0)].into_iter().collect(), &settings).unwrap();
    let entries = Flat::from_values(&T::String, &["1".into(), "no number".into()]);
    let both = Batch::new(vec![entries.into()], 2).select(&vec![0, 0, 0, 0, 1].into());
    let good = evaluator.evaluate(&both.slice(0, 4)).unwrap();
    assert_eq!(values(&good, &T::Int), vec![Value::Integer(1); 4]);
    assert_eq!(
        evaluator.evaluate(&both).unwrap_err().class(),
        Some("CAST_INVALID_INPUT")
    );
}

#[test]
fn what_lies_under_a_null_raises_no_error() {
    let (number, list) = (
        Column::new("number", T::BigInt),
        Column::new("list", T::array(T::String)),
    );
    let layout = [(number.id, 0), (list.id, 1)].into_iter().collect();
    let null = arrow_buffer::NullBuffer::new_null(1);
    let words = Flat::from_values(&list.data_type, &[Value::List(["no number".into()].into())]);
    let columns = [Flat::from(vec![i64::MAX]), words].map(|flat| flat.masked(Some(&null)).into());
    let settings = Settings::default();
    for expr in [
        call("+", [number.expr(), int(1)]),
        coerce::cast(number.expr(), &T::Int, &settings).unwrap(),
        coerce::cast(list.expr(), &T::array(T::Int), &settings).unwrap(),
    ] {
        let result = Evaluator::new(&expr, &layout, &settings)
            .unwrap()
            .evaluate(&Batch::new(columns.to_vec(), 1));
        assert_eq!(values(&result.unwrap(), expr.data_type()), [Value::Null]);
    }
}

#[test]
fn only_what_some_row_can_break_says_that_it_can_fail() {
    let table = Table::new(false);
    let [small, big, price, wide, text] =
        ["small", "big", "price", "wide", "text"].map(|name| table.column(name));
    let cast =
        |value: &Expr, to: T| coerce::cast(value.clone(), &to, &Settings::default()).unwrap();
    for (expr, can_fail) in [
        (cast(&small, T::BigInt), false),
        (cast(&big, T::Int), true),
        (cast(&price, T::decimal(12, 1)), false),
        (cast(&price, T::decimal(11, 1)), true),
        (cast(&string("12"), T::Int), false),
        (call("+", [small.clone(), int(1)]), true),
        (call("+", [cast(&small, T::BigInt), int(1)]), false),
        (call("%", [big.clone(), int(7)]), false),
        (call("%", [big, small]), true),
        (call("*", [price.clone(), price.clone()]), false),
        (call("/", [price.clone(), int(3)]), false),
        (call("*", [wide, price]), true),
        (call("like", [text.clone(), string("a%")]), false),
        (call("like", [text.clone(), text.clone()]), true),
        (call("regexp_extract", [text.clone(), string("(a)")]), false),
        (call("regexp_extract", [text, string("a")]), true),
    ] {
        assert_eq!(expr.can_fail(), can_fail, "{expr}");
    }
}
