//! Uses the statistics of a row group or a file to tell when none of its rows can pass a filter.

use tributary_plan::{Column, ColumnStatistics, Comparison, Expr, Op, Value};

type Statistics<'a> = &'a dyn Fn(&Column) -> &'a ColumnStatistics;

pub(super) fn may_be_true<'a>(predicate: &Expr, rows: u64, of: Statistics<'a>) -> bool {
    let args = predicate.args();
    let statistics = |expr: &Expr| expr.as_widened_column().map(of);
    let may_compare = |column: &Expr, comparison, value: &Expr| {
        let known = statistics(column).zip(value.as_literal());
        known.is_none_or(|(statistics, value)| may_hold(statistics, rows, comparison, value))
    };
    match predicate.op() {
        Op::And => args.iter().all(|term| may_be_true(term, rows, of)),
        Op::Or => args.iter().any(|term| may_be_true(term, rows, of)),
        Op::Compare(comparison) => {
            may_compare(&args[0], *comparison, &args[1])
                && may_compare(&args[1], comparison.flipped(), &args[0])
        }
        Op::In => args[1..]
            .iter()
            .any(|item| may_compare(&args[0], Comparison::Equal, item)),
        Op::IsNull => statistics(&args[0]).is_none_or(|known| known.nulls != Some(0)),
        Op::Not if *args[0].op() == Op::IsNull => {
            statistics(&args[0].args()[0]).is_none_or(|known| known.nulls != Some(rows))
        }
        _ => true,
    }
}

/// Whether `column <comparison> value` may be true for any row that the statistics describe.
pub(crate) fn may_hold(
    statistics: &ColumnStatistics,
    rows: u64,
    comparison: Comparison,
    value: &Value,
) -> bool {
    if value.is_null() {
        return comparison == Comparison::NullSafeEqual && statistics.nulls != Some(0);
    }
    let Some((least, greatest)) = &statistics.range else {
        return statistics.nulls != Some(rows);
    };
    let (lowest, highest) = (least.compare(value), greatest.compare(value));
    match comparison {
        Comparison::Equal | Comparison::NullSafeEqual => lowest.is_le() && highest.is_ge(),
        Comparison::NotEqual => lowest.is_ne() || highest.is_ne(),
        Comparison::Less | Comparison::LessOrEqual => comparison.holds(lowest),
        Comparison::Greater | Comparison::GreaterOrEqual => comparison.holds(highest),
    }
}

#[cfg(test)]
mod tests {
    use tributary_plan::DataType;

    use super::*;

    #[test]
    fn rules_out_only_what_the_range_does() {
        let column = Column::new("n", DataType::Int).expr();
        let statistics = ColumnStatistics {
            range: Some((Value::Integer(10), Value::Integer(20))),
            nulls: Some(0),
            distinct: None,
        };
        let may = |predicate: Expr| may_be_true(&predicate, 100, &|_| &statistics);
        let int = |n| Expr::literal(Value::Integer(n), DataType::Int);
        assert!(may(column.compare(Comparison::LessOrEqual, &int(10))));
        assert!(!may(column.compare(Comparison::Less, &int(10))));
        assert!(!may(int(20).compare(Comparison::Less, &column)));
        assert!(!may(column.is_null()));
        assert!(may(Expr::any([
            column.is_null(),
            column.compare(Comparison::Equal, &int(15))
        ])));
    }
}
