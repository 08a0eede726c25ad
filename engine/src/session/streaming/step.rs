//! The steps that only a stream has: a watermark, and the removal of duplicates across batches.
//!
//! Each passes on some of its input's rows unchanged, so a plan holds it as a filter, whose condition
//! is a call that names the step. Lineage then needs no special case. The call is never computed,
//! since a stream replaces the filter when it plans a batch.

use std::sync::Arc;

use tributary_plan::{DataType, Expr, Notation, NullRule, Op, ScalarFunction, Value, Vector};

use super::declared::stream_outside_query;

// No function that a query can call has a space in its name.
const WATERMARK: &str = "with watermark";
const DEDUPLICATE: &str = "drop duplicates";
const DEDUPLICATE_WITHIN_WATERMARK: &str = "drop duplicates within watermark";

pub(crate) enum StreamStep {
    /// `delay` is in microseconds.
    Watermark { time: Expr, delay: i64 },
    Deduplicate {
        keys: Vec<Expr>,
        is_within_watermark: bool,
    },
}

impl StreamStep {
    /// The step that a filter's condition stands for, if any.
    pub fn of(condition: &Expr) -> Option<Self> {
        let Op::Call(function) = condition.op() else {
            return None;
        };
        match (&*function.name, condition.args()) {
            (WATERMARK, [time, delay]) => Some(Self::Watermark {
                time: time.clone(),
                delay: delay.as_literal()?.as_integer()?,
            }),
            (name @ (DEDUPLICATE | DEDUPLICATE_WITHIN_WATERMARK), keys) => {
                Some(Self::Deduplicate {
                    keys: keys.to_vec(),
                    is_within_watermark: name == DEDUPLICATE_WITHIN_WATERMARK,
                })
            }
            _ => None,
        }
    }

    pub fn into_condition(self) -> Expr {
        let (name, args) = match self {
            Self::Watermark { time, delay } => {
                let delay = Expr::literal(Value::Integer(delay), DataType::BigInt);
                (WATERMARK, vec![time, delay])
            }
            Self::Deduplicate {
                keys,
                is_within_watermark: true,
            } => (DEDUPLICATE_WITHIN_WATERMARK, keys),
            Self::Deduplicate { keys, .. } => (DEDUPLICATE, keys),
        };
        let function = ScalarFunction {
            name: name.into(),
            external: None,
            notation: Notation::Call,
            can_fail: true,
            is_deterministic: true,
            propagates_nulls: false,
            null_rule: NullRule::Never,
            lambdas: Vec::new(),
            kernel: Box::new(|| Box::new(|_: &[Vector], _: usize| Err(stream_outside_query()))),
        };
        Expr::new(Op::Call(Arc::new(function)), args, DataType::Boolean)
    }
}
