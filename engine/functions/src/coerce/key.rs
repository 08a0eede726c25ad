//! Keys that stand for values which cannot be compared as they lie in memory.
//!
//! Joins, sorts and aggregates compare only bytes and numbers. They are given such a key in the
//! place of a collated string, a map or a calendar interval, and so need not know of those.

use std::sync::Arc;

use tributary_plan::{
    DataType as T, Error, Expr, Flat, Kernel, Notation, NullRule, Op, Result, ScalarFunction,
    Vector,
};

use crate::kernels::collator::Collator;
use crate::kernels::{self, Cell};

/// The value itself if it can be compared as it is. Otherwise a key that is null where the value
/// is, and equal where values are. Keys have the order of values that have one.
pub fn comparison_key(value: Expr) -> Result<Expr> {
    if value.data_type().is_orderable() {
        return Ok(value);
    }
    let origin = value.origin().clone();
    let maker = KeyMaker::new(value.data_type()).map_err(|error| error.at(&origin))?;
    let make_kernel = move || -> Box<dyn Kernel> {
        let maker = maker.clone();
        Box::new(move |args: &[Vector], _| Ok(maker.keys(&args[0].flat())?.into()))
    };
    let function = ScalarFunction {
        name: "comparison_key".into(),
        external: None,
        notation: Notation::Call,
        can_fail: false,
        is_deterministic: true,
        propagates_nulls: true,
        null_rule: NullRule::IfAny,
        lambdas: Vec::new(),
        kernel: Box::new(make_kernel),
    };
    let data_type = key_type(value.data_type());
    Ok(Expr::new(Op::Call(Arc::new(function)), vec![value], data_type).at(&origin))
}

fn key_type(data_type: &T) -> T {
    data_type.replace(&|part| match part {
        T::Collated(_) | T::CalendarInterval => Some(T::Binary),
        T::Map(..) => Some(T::array(key_type(&part.item_type()?))),
        _ => None,
    })
}

#[derive(Clone)]
enum KeyMaker {
    Same,
    Collated(Collator),
    Array(Box<KeyMaker>),
    /// Equal maps may list their entries in different orders, so the entries are sorted.
    Map(Box<KeyMaker>),
    Struct(Vec<KeyMaker>),
}

impl KeyMaker {
    fn new(data_type: &T) -> Result<Self> {
        Ok(match (data_type, data_type.item_type()) {
            (T::Collated(collation), _) => Self::Collated(Collator::new(*collation)?),
            (T::Array(_), Some(element)) => Self::Array(Self::new(&element)?.into()),
            (_, Some(entry)) => Self::Map(Self::new(&entry)?.into()),
            (T::Struct(fields), _) => {
                let makers = fields.iter().map(|field| Self::new(&field.data_type));
                Self::Struct(makers.collect::<Result<_>>()?)
            }
            (T::Variant, _) => {
                let message = "variants cannot be compared or grouped";
                let error = Error::new("GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE", message);
                return Err(error.with_help("cast it to a type, as in `v:id::bigint`"));
            }
            _ => Self::Same,
        })
    }

    fn keys(&self, values: &Flat) -> Result<Flat> {
        match self {
            Self::Same => Ok(values.clone()),
            Self::Collated(collator) => {
                let strings = kernels::strings(values);
                kernels::write_rows(values.len(), values.nulls.clone(), |out, row| {
                    collator.write_key(out, kernels::as_text(strings.get(row)));
                    Ok(())
                })
            }
            Self::Array(item) | Self::Map(item) => {
                let lists = kernels::compact_list(values);
                let list = kernels::list(&lists);
                let mut items = item.keys(&list.items)?;
                if matches!(self, Self::Map(_)) {
                    let mut order = Vec::from_iter(0..items.len() as u32);
                    for row in 0..lists.len() {
                        order[list.range(row)].sort_by_key(|at| Cell::new(&items, *at as usize));
                    }
                    items = items.take(&order);
                }
                Ok(kernels::with_items(&lists, items))
            }
            Self::Struct(makers) => {
                let fields = makers.iter().zip(kernels::fields(values));
                let keys = fields.map(|(maker, field)| maker.keys(field));
                let keys = kernels::make_struct(keys.collect::<Result<_>>()?, values.len());
                Ok(keys.masked(values.nulls.as_ref()))
            }
        }
    }
}
