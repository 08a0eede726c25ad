//! The protocol has only calls where SQL has operators and keywords. These turn them back.

use tributary::ast::{Call, Direction, Expression, Kind, Over, WindowSpec};
use tributary::plan::Comparison;
use tributary::{DataType, Error, Result, Value};

const OPERATORS: [&str; 9] = ["+", "-", "*", "/", "%", "&", "|", "^", "div"];

pub(super) fn call(name: &str, args: Vec<Expression>, distinct: bool) -> Result<Kind> {
    let name = name.to_lowercase();
    let operator = OPERATORS.into_iter().find(|it| *it == name);
    Ok(match (name.as_str(), &args[..]) {
        (_, [left, right]) if let Some(comparison) = comparison(&name) => {
            Kind::Compare(left.clone(), comparison, right.clone())
        }
        (_, [_, _]) if let Some(operator) = operator => Kind::Operator(operator, args),
        ("and", [_, _]) => Kind::And(args),
        ("or", [_, _]) => Kind::Or(args),
        ("not" | "!", [value]) => Kind::Not(value.clone()),
        ("isnull" | "isnotnull", [value]) => Kind::IsNull {
            value: value.clone(),
            negated: name == "isnotnull",
        },
        ("in", [_]) => Kind::Literal(Value::Boolean(false), DataType::Boolean),
        ("in", [value, items @ ..]) => Kind::InList(value.clone(), items.to_vec()),
        ("when", [_, _, ..]) => {
            let (pairs, rest) = args.as_chunks();
            Kind::Case {
                branches: pairs
                    .iter()
                    .cloned()
                    .map(|[when, then]| (when, then))
                    .collect(),
                otherwise: rest.first().cloned(),
            }
        }
        ("nth_value", [_, _, flag]) | ("lag" | "lead", [_, _, _, flag]) => Kind::Call(Call {
            ignore_nulls: is_true(&name, flag)?.then_some(true),
            args: args[..args.len() - 1].to_vec(),
            name,
            ..Call::default()
        }),
        ("distributed_sequence_id", []) => row_index(),
        _ => Kind::Call(Call {
            name,
            args,
            distinct,
            ..Call::default()
        }),
    })
}

fn comparison(symbol: &str) -> Option<Comparison> {
    Some(match symbol {
        "=" | "==" => Comparison::Equal,
        "!=" | "<>" => Comparison::NotEqual,
        "<" => Comparison::Less,
        "<=" => Comparison::LessOrEqual,
        ">" => Comparison::Greater,
        ">=" => Comparison::GreaterOrEqual,
        "<=>" => Comparison::NullSafeEqual,
        _ => return None,
    })
}

fn is_true(function: &str, flag: &Expression) -> Result<bool> {
    match flag.kind() {
        Kind::Literal(Value::Boolean(flag), _) => Ok(*flag),
        _ => Err(Error::plain(format!(
            "the last argument of `{function}` must be true or false"
        ))),
    }
}

/// Each row's number from 0, in the order that the rows have.
fn row_index() -> Kind {
    let position = Kind::call("monotonically_increasing_id", Vec::new()).into();
    let window = WindowSpec {
        order_by: vec![Kind::Ordered(position, Direction::ASCENDING).into()],
        ..WindowSpec::default()
    };
    let number = Call {
        name: "row_number".into(),
        over: Some(Over::Spec(window)),
        ..Call::default()
    };
    Kind::Operator(
        "-",
        vec![
            Kind::Call(number).into(),
            Kind::integer(1, DataType::BigInt).into(),
        ],
    )
}
