//! Reads values that were written with one schema as values of another, by the rules of Avro's
//! "Schema Resolution". The two schemas are compared once, which gives the steps for each value.

use std::sync::Arc;

use serde_json::Value as Json;
use tributary_plan::{DataType, Error, Field, Result, Value};

use super::AvroSchema;
use super::datum::{take_bytes, take_index, take_items};
use super::schema::{Encoding, Node, fields};

/// A plan for decoding the values of one schema as those of another. [`AvroSchema::reading`] makes
/// it.
#[derive(Clone, Debug)]
pub struct AvroResolution(Step);

#[derive(Clone, Debug)]
enum Step {
    Take(Node),
    /// Reads an integer, and converts it to a float or a double.
    Promote(Node, DataType),
    /// What each of the writer's symbols becomes.
    Symbols(Vec<Step>),
    Constant(Value),
    Array(Box<Step>),
    Map(Box<Step>),
    /// Reads the writer's fields in order, each into its position among the reader's fields, if it
    /// has one. The values are the defaults with which the reader's fields start.
    Record(Vec<(Option<usize>, Step)>, Vec<Value>),
    /// A step for each branch of the writer's union.
    Branches(Vec<Step>),
    /// Reads into one member of the reader's union. The numbers are that member's position and the
    /// count of members.
    Member(Box<Step>, usize, usize),
    /// The schemas do not match here. That is an error only when a value reaches this step, since
    /// it may be in a branch that is never written.
    Mismatch(Arc<str>),
}

impl AvroSchema {
    /// How to read, with this schema, what was written with `writer`.
    pub fn reading(&self, writer: &Self) -> AvroResolution {
        AvroResolution(Step::new(&writer.0, &self.0))
    }
}

impl AvroResolution {
    /// Decodes one value. Gives `None` if the bytes are not exactly one value of the writer's
    /// schema, and an error if the reader's schema has no place for that value.
    pub fn decode(&self, mut bytes: &[u8]) -> Result<Option<Value>> {
        let mut mismatch = None;
        let value = self.0.take(&mut bytes, &mut mismatch);
        match mismatch {
            Some(why) => Err(Error::new("AVRO_INCOMPATIBLE_READ_TYPE", why)),
            None => Ok(value.filter(|_| bytes.is_empty())),
        }
    }
}

fn mismatch(why: String) -> Step {
    Step::Mismatch(why.into())
}

impl Step {
    fn new(writer: &Node, reader: &Node) -> Self {
        use DataType::{BigInt, Decimal, Int};
        use Encoding::{
            Array, Boolean, Bytes, Double, Enum, Fixed, Float, Integer, Map, Members, Null, Record,
            Union,
        };
        let (written, wanted) = (&writer.data_type, &reader.data_type);
        let is_plain = |it: &DataType| matches!(it, Int | BigInt);
        let scale = |it: &DataType| match it {
            Decimal { scale, .. } => Some(*scale),
            _ => None,
        };
        match (&writer.encoding, &reader.encoding) {
            (Union(branches) | Members(branches), _) => {
                Self::Branches(branches.iter().map(|it| Self::new(it, reader)).collect())
            }
            (_, Union(branches) | Members(branches)) => {
                Self::choosing_branch(writer, reader, branches)
            }
            (Null, Null) | (Boolean, Boolean) | (Float, Float | Double) | (Double, Double) => {
                Self::Take(writer.clone())
            }
            // Two timestamps may differ in their unit, and it is the writer's unit that the bytes
            // are in.
            (Integer(_), Integer(_)) if written == wanted => Self::Take(writer.clone()),
            (Integer(_), Integer(_)) if is_plain(written) || is_plain(wanted) => {
                Self::Take(reader.clone())
            }
            (Integer(_), Float | Double) if is_plain(written) => {
                Self::Promote(writer.clone(), wanted.clone())
            }
            (Bytes, Bytes) if scale(written) == scale(wanted) => Self::Take(reader.clone()),
            (Fixed(size), Fixed(same)) if size == same && scale(written) == scale(wanted) => {
                Self::Take(reader.clone())
            }
            (Enum(symbols), Enum(known)) => {
                let step = |symbol: &Arc<str>| match reader.attributes["default"].as_str() {
                    _ if known.contains(symbol) => Self::Constant(Value::String(symbol.clone())),
                    Some(default) => Self::Constant(default.into()),
                    None => mismatch(format!("the enum has no symbol `{symbol}`, and no default")),
                };
                Self::Symbols(symbols.iter().map(step).collect())
            }
            (Array(item), Array(to)) => Self::Array(Box::new(Self::new(item, to))),
            (Map(value), Map(to)) => Self::Map(Box::new(Self::new(value, to))),
            (Record(nodes), Record(to)) => Self::record((writer, nodes), (reader, to)),
            _ => mismatch(format!(
                "{} cannot be read as {}",
                written.sql(),
                wanted.sql()
            )),
        }
    }

    /// Chooses the branch of the reader's union for a writer's type: the one of the same name or
    /// type, or else the first that the value can be promoted to.
    fn choosing_branch(writer: &Node, reader: &Node, branches: &[Node]) -> Self {
        let distance = |branch: &Node| {
            (
                branch.attributes["name"] != writer.attributes["name"],
                branch.data_type != writer.data_type,
            )
        };
        let steps = branches
            .iter()
            .enumerate()
            .map(|(at, it)| (at, Self::new(writer, it)));
        let fitting = steps.filter(|(_, step)| !matches!(step, Self::Mismatch(_)));
        let Some((at, step)) = fitting.min_by_key(|(at, _)| distance(&branches[*at])) else {
            return mismatch(format!(
                "{} cannot be read as {}",
                writer.data_type.sql(),
                reader.data_type.sql()
            ));
        };
        match reader.encoding {
            Encoding::Members(_) if !writer.is_null() => {
                let before = branches[..at].iter().filter(|it| !it.is_null()).count();
                Self::Member(Box::new(step), before, fields(&reader.data_type).len())
            }
            _ => step,
        }
    }

    fn record((writer, nodes): (&Node, &[Node]), (reader, to): (&Node, &[Node])) -> Self {
        let mut steps: Vec<_> = nodes
            .iter()
            .map(|it| (None, Self::Take(it.clone())))
            .collect();
        let mut defaults = vec![Value::Null; to.len()];
        for (place, (Field { name, .. }, node)) in
            fields(&reader.data_type).iter().zip(to).enumerate()
        {
            let mut aliases = reader.aliases_of(place);
            let position = |name: &str| {
                fields(&writer.data_type)
                    .iter()
                    .position(|it| &*it.name == name)
            };
            match position(name).or_else(|| aliases.find_map(position)) {
                Some(at) => match Self::new(&nodes[at], node) {
                    Self::Mismatch(why) => return mismatch(format!("`{name}`: {why}")),
                    step => steps[at] = (Some(place), step),
                },
                None => match reader
                    .default_of(place)
                    .and_then(|json| default_value(node, json))
                {
                    Some(value) => defaults[place] = value,
                    None => {
                        return mismatch(format!("`{name}` was not written, and has no default"));
                    }
                },
            }
        }
        Self::Record(steps, defaults)
    }

    fn take(&self, input: &mut &[u8], mismatch: &mut Option<String>) -> Option<Value> {
        let mut items = Vec::new();
        Some(match self {
            Self::Take(node) => node.take(input)?,
            Self::Promote(node, to) => match node.take(input)?.as_integer()? {
                number if *to == DataType::Float => Value::Double((number as f32).into()),
                number => Value::Double(number as f64),
            },
            Self::Symbols(steps) | Self::Branches(steps) => {
                steps[take_index(input, steps.len())?].take(input, mismatch)?
            }
            Self::Constant(value) => value.clone(),
            Self::Array(item) => {
                take_items(input, |input| {
                    item.take(input, mismatch).map(|it| items.push(it))
                })?;
                Value::List(items.into())
            }
            Self::Map(value) => {
                take_items(input, |input| {
                    let key = str::from_utf8(take_bytes(input)?).ok()?.into();
                    value
                        .take(input, mismatch)
                        .map(|it| items.push(Value::Struct([key, it].into())))
                })?;
                Value::List(items.into())
            }
            Self::Record(steps, defaults) => {
                items.clone_from(defaults);
                for (place, step) in steps {
                    let value = step.take(input, mismatch)?;
                    if let Some(place) = place {
                        items[*place] = value;
                    }
                }
                Value::Struct(items.into())
            }
            Self::Member(step, at, members) => member(step.take(input, mismatch)?, *at, *members),
            Self::Mismatch(why) => {
                *mismatch = Some(why.to_string());
                return None;
            }
        })
    }
}

fn member(value: Value, at: usize, members: usize) -> Value {
    let mut values = vec![Value::Null; members];
    values[at] = value;
    Value::Struct(values.into())
}

/// A field's default, which is written as JSON.
pub(super) fn default_value(node: &Node, json: &Json) -> Option<Value> {
    Some(match &node.encoding {
        Encoding::Constant(value) => value.clone(),
        Encoding::Unsupported { .. } => return None,
        Encoding::Null => json.is_null().then_some(Value::Null)?,
        Encoding::Boolean => Value::Boolean(json.as_bool()?),
        Encoding::Integer(factor) => Value::Integer(json.as_i64()?.checked_mul(*factor)?),
        Encoding::Float | Encoding::Double => Value::Double(json.as_f64()?),
        _ if node.data_type == DataType::String && json.is_string() => json.as_str()?.into(),
        Encoding::Bytes | Encoding::Fixed(_) | Encoding::Enum(_) => {
            let bytes = json
                .as_str()?
                .chars()
                .map(|letter| u8::try_from(letter).ok());
            node.value_of(&bytes.collect::<Option<Vec<_>>>()?)?
        }
        Encoding::Array(item) => Value::List(
            json.as_array()?
                .iter()
                .map(|it| default_value(item, it))
                .collect::<Option<_>>()?,
        ),
        Encoding::Map(value) => {
            let entry = |(key, json): (&String, &Json)| {
                Some(Value::Struct(
                    [key.as_str().into(), default_value(value, json)?].into(),
                ))
            };
            Value::List(json.as_object()?.iter().map(entry).collect::<Option<_>>()?)
        }
        Encoding::Record(nodes) => {
            let given = json.as_object()?;
            let field = |(at, field): (usize, &Field)| {
                let json = given.get(&*field.name).or(node.default_of(at))?;
                default_value(&nodes[at], json)
            };
            Value::Struct(
                fields(&node.data_type)
                    .iter()
                    .enumerate()
                    .map(field)
                    .collect::<Option<_>>()?,
            )
        }
        Encoding::Union(branches) => branches.iter().find_map(|it| default_value(it, json))?,
        Encoding::Members(_) if json.is_null() => Value::Null,
        Encoding::Members(branches) => {
            let mut members = branches.iter().filter(|it| !it.is_null()).enumerate();
            let (at, value) = members.find_map(|(at, it)| Some((at, default_value(it, json)?)))?;
            member(value, at, fields(&node.data_type).len())
        }
    })
}
