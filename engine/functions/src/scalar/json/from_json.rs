//! `from_json`. All of a batch's texts are tokenized first. Then the result is built a column at a
//! time, each from the tokens that belong in it, so that no row is ever held as a tree of values.

use tributary_plan::text::variant::JsonSyntax;
use tributary_plan::{
    DataType as T, Expr, Field, Flat, FlatBuilder, Result, Value, Vector, calendar, text,
};

use super::document::{Json, Kind, Parser, VariantParser};
use crate::bind::{Call, Text};
use crate::budget::Budget;
use crate::kernels::{self, Cell};
use crate::scalar::encoding::unbase64;
use crate::scalar::text_options::{
    TextOptions, WITHOUT_EFFECT, fitting_integer, has_string_keys, malformed_record,
    schema_argument,
};

pub(super) const LEADING_ZEROS: &str = "allownumericleadingzeros";
/// About what a token takes, with its place in a column of the result.
const TOKEN_BYTES: usize = 32;

pub(super) fn bind(mut call: Call) -> Result<Expr> {
    call.arity(2..=3)?;
    call.coerce(0, &T::String)?;
    let data_type = schema_argument(&call)?;
    let own = [&[LEADING_ZEROS][..], &WITHOUT_EFFECT].concat();
    let options = TextOptions::of(&call, 2, &own, Some(&data_type))?;
    options.check_readable()?;
    if !data_type.is_nested() && data_type != T::Variant || !has_string_keys(&data_type) {
        return Err(
            call.mismatch("needs the schema of a struct, an array or a map, and strings for keys")
        );
    }
    let read_type = data_type.with_strings(&T::String);
    let mut parser = Parser::typed(options.flag(LEADING_ZEROS, false));
    call.can_fail(options.fails_fast)
        .kernel(data_type, move |args, rows| {
            let texts = (0..rows).map(|row| Cell::at(&args[0], row).non_null());
            let texts = texts.map(|text| text.map_or(&b""[..], Cell::bytes));
            read_texts(&mut parser, &Vec::from_iter(texts), &read_type, &options).map(Vector::from)
        })
}

/// A blank text gives null.
fn read_texts(
    parser: &mut Parser,
    texts: &[&[u8]],
    data_type: &T,
    options: &TextOptions,
) -> Result<Flat> {
    parser.clear();
    let (mut roots, mut blank_rows) = (Vec::with_capacity(texts.len()), Vec::new());
    let mut is_malformed = vec![false; texts.len()];
    let budget = Budget::current();
    for (text, row) in texts.iter().zip(0..) {
        if text.trim_ascii().is_empty() {
            blank_rows.push(row);
            continue;
        }
        match parser.add(text).filter(|root| {
            parser.json(text, *root).kind() != Kind::Null || *data_type == T::Variant
        }) {
            Some(root) => roots.push(Item::new(row, root)),
            None => is_malformed[row as usize] = true,
        }
        if row > 0 {
            budget.check(parser.token_count() * TOKEN_BYTES)?;
        }
    }
    let mut reader = Reader {
        parser,
        texts,
        options,
        is_malformed,
    };
    let read = match data_type {
        T::Array(element) => reader.arrays(&roots, element, matches!(**element, T::Struct(_))),
        _ => reader.column(&roots, data_type),
    };
    let rows = Vec::from_iter(roots.iter().map(|root| root.row));
    let values = reader.place(read, &roots, &rows, texts.len(), data_type);
    let is_malformed = reader.is_malformed;
    if let Some(row) = is_malformed
        .iter()
        .position(|it| *it)
        .filter(|_| options.fails_fast)
    {
        return Err(malformed_record(Text(texts[row]).as_str()));
    }
    let T::Struct(types) = data_type else {
        return Ok(values);
    };
    // A malformed text gives a struct of the fields that could be read, and is not null.
    let masked = |field: &Flat| field.clone().masked(values.nulls.as_ref());
    let mut fields = Vec::from_iter(kernels::fields(&values).iter().map(masked));
    if let Some(index) = options.corrupt_field(types) {
        let mut records = FlatBuilder::new(&T::String);
        for (row, text) in texts.iter().enumerate() {
            match Cell::new(&fields[index], row).non_null() {
                _ if is_malformed[row] => records.push_bytes(text),
                Some(given) => records.push_bytes(given.bytes()),
                None => records.push_nulls(1),
            }
        }
        fields[index] = records.finish();
    }
    Ok(kernels::null_at(
        kernels::make_struct(fields, texts.len()),
        &blank_rows,
    ))
}

/// A value in one of the texts.
#[derive(Clone, Copy)]
struct Item {
    row: u32,
    token: u32,
}

impl Item {
    fn new(row: u32, token: usize) -> Self {
        let token = token as u32;
        Self { row, token }
    }
}

/// A value for each of some items, and the positions of those that do not fit its type, which are
/// null.
struct Read {
    values: Flat,
    misfits: Vec<u32>,
}

struct Reader<'a> {
    parser: &'a Parser,
    texts: &'a [&'a [u8]],
    options: &'a TextOptions,
    /// For each row, whether any value in it was left null for not fitting its type.
    is_malformed: Vec<bool>,
}

impl<'a> Reader<'a> {
    #[inline]
    fn json(&self, item: Item) -> Json<'a> {
        self.parser
            .json(self.texts[item.row as usize], item.token as usize)
    }

    fn column(&mut self, items: &[Item], data_type: &T) -> Read {
        match data_type {
            T::Array(element) => self.arrays(items, element, false),
            T::Map(_, value) => self.maps(items, value),
            T::Struct(fields) => self.structs(items, fields),
            _ => self.scalars(items, data_type),
        }
    }

    /// Spreads what was read of `items` over `count` places, by the place of each in `owners`. The
    /// last one that fits takes a place, and a place without any is null.
    fn place(
        &mut self,
        read: Read,
        items: &[Item],
        owners: &[u32],
        count: usize,
        data_type: &T,
    ) -> Flat {
        for &misfit in &read.misfits {
            self.is_malformed[items[misfit as usize].row as usize] = true;
        }
        if owners.iter().copied().eq(0..count as u32) {
            return read.values;
        }
        let mut taken = vec![None; count];
        for (&owner, at) in owners.iter().zip(0..) {
            if read.misfits.binary_search(&at).is_err() {
                taken[owner as usize] = Some(at);
            }
        }
        let empty = Vec::from_iter((0..count as u32).filter(|at| taken[*at as usize].is_none()));
        let positions = Vec::from_iter(taken.iter().map(|at| at.unwrap_or(0)));
        kernels::take_or_null(&read.values, &positions, &empty, data_type)
    }

    fn structs(&mut self, items: &[Item], fields: &[Field]) -> Read {
        // For each field, the members of its name, and the position of the object that each is in.
        let mut members = vec![(Vec::new(), Vec::new()); fields.len()];
        let (mut nulls, mut misfits) = (Vec::new(), Vec::new());
        // Objects mostly have their keys in the same order, so each place remembers its last field.
        let mut usual_fields: Vec<Option<usize>> = Vec::new();
        for (&item, at) in items.iter().zip(0..) {
            let json = self.json(item);
            if json.kind() != Kind::Object {
                nulls.push(at);
                misfits.extend((json.kind() != Kind::Null).then_some(at));
            }
            for (place, (key, value)) in json.members().enumerate() {
                let is_named = |index: &usize| *fields[*index].name.as_bytes() == *key;
                usual_fields.extend((place == usual_fields.len()).then_some(None));
                let usual = &mut usual_fields[place];
                *usual = usual
                    .filter(is_named)
                    .or_else(|| (0..fields.len()).find(is_named));
                if let Some(index) = *usual {
                    members[index].0.push(Item::new(item.row, value.index));
                    members[index].1.push(at);
                }
            }
        }
        let columns = fields
            .iter()
            .zip(members)
            .map(|(field, (members, owners))| {
                let read = self.column(&members, &field.data_type);
                self.place(read, &members, &owners, items.len(), &field.data_type)
            });
        let values = kernels::null_at(kernels::make_struct(columns.collect(), items.len()), &nulls);
        Read { values, misfits }
    }

    /// With `wraps_objects`, an object stands for an array of itself alone.
    fn arrays(&mut self, items: &[Item], element: &T, wraps_objects: bool) -> Read {
        let (mut offsets, mut children) = (vec![0], Vec::new());
        let is_wrapped = |kind| wraps_objects && kind == Kind::Object;
        for &item in items {
            match self.json(item) {
                json if json.kind() == Kind::Array => {
                    children.extend(json.children().map(|it| Item::new(item.row, it.index)));
                }
                json if is_wrapped(json.kind()) => children.push(item),
                _ => {}
            }
            offsets.push(children.len() as i32);
        }
        let children = self.column(&children, element);
        self.lists(items, offsets, children, |kind| {
            kind == Kind::Array || is_wrapped(kind)
        })
    }

    fn maps(&mut self, items: &[Item], value_type: &T) -> Read {
        let (mut offsets, mut keys, mut values) =
            (vec![0], FlatBuilder::new(&T::String), Vec::new());
        for &item in items {
            for (key, value) in self.json(item).members() {
                keys.push_bytes(&key);
                values.push(Item::new(item.row, value.index));
            }
            offsets.push(values.len() as i32);
        }
        let mut entries = self.column(&values, value_type);
        entries.values = kernels::make_struct(vec![keys.finish(), entries.values], values.len());
        self.lists(items, offsets, entries, |kind| kind == Kind::Object)
    }

    /// A list fits its type only if it is of a kind that `is_list`, and all its children fit.
    fn lists(
        &self,
        items: &[Item],
        offsets: Vec<i32>,
        children: Read,
        is_list: impl Fn(Kind) -> bool,
    ) -> Read {
        let (mut nulls, mut misfits, mut unfit_children) =
            (Vec::new(), Vec::new(), &children.misfits[..]);
        for ((&item, &end), at) in items.iter().zip(&offsets[1..]).zip(0..) {
            let own = unfit_children
                .iter()
                .take_while(|child| **child < end as u32)
                .count();
            unfit_children = &unfit_children[own..];
            let kind = self.json(item).kind();
            if own > 0 || !is_list(kind) {
                nulls.push(at);
                misfits.extend((kind != Kind::Null).then_some(at));
            }
        }
        let values = kernels::null_at(kernels::make_list(offsets, children.values, None), &nulls);
        Read { values, misfits }
    }

    fn scalars(&self, items: &[Item], data_type: &T) -> Read {
        let (mut values, mut misfits, mut text) =
            (FlatBuilder::new(data_type), Vec::new(), Vec::new());
        let mut variants = VariantParser::default();
        values.reserve(items.len());
        for (&item, at) in items.iter().zip(0..) {
            let json = self.json(item);
            match (json.kind(), data_type) {
                (_, T::Variant) => {
                    text.clear();
                    match variants.write(&mut text, json.source(), JsonSyntax::Lenient) {
                        Some(()) => values.push_bytes(&text),
                        None => {
                            misfits.push(at);
                            values.push_nulls(1);
                        }
                    }
                }
                (Kind::Null, _) => values.push_nulls(1),
                (Kind::String, T::String) => values.push_bytes(&json.string()),
                (_, T::String) => {
                    text.clear();
                    json.write(&mut text);
                    values.push_bytes(&text);
                }
                _ => values.push(&self.scalar(json, data_type).unwrap_or_else(|| {
                    misfits.push(at);
                    Value::Null
                })),
            }
        }
        let values = values.finish();
        Read { values, misfits }
    }

    /// `None` if the value does not fit the type.
    fn scalar(&self, json: Json, data_type: &T) -> Option<Value> {
        let source = json.source();
        let number = |text: &[u8]| match *data_type {
            T::Float => text::parse_float(text).map(|number| Value::Double(number.into())),
            T::Double => text::parse_double(text).map(Value::Double),
            T::Decimal { precision, scale } => {
                text::parse_decimal(text, precision, scale).map(Value::Decimal)
            }
            _ => None,
        };
        match (json.kind(), data_type) {
            (Kind::Boolean, T::Boolean) => Some(Value::Boolean(source == b"true")),
            (Kind::Integer, _) if data_type.is_integer() => fitting_integer(source, data_type),
            (Kind::Integer, T::Timestamp) => text::parse_integer(source)?
                .checked_mul(calendar::MICROS_PER_SECOND)
                .map(Value::Integer),
            (Kind::Integer | Kind::Fraction, _) => number(source),
            (Kind::String, T::Float | T::Double) => number(&json.string())
                .filter(|odd| matches!(odd, Value::Double(odd) if !odd.is_finite())),
            (Kind::String, T::Decimal { .. }) => {
                number(Text(&json.string()).as_str().replace(',', "").as_bytes())
            }
            (Kind::String, T::Binary) => {
                let mut bytes = Vec::new();
                unbase64(&mut bytes, &json.string()).map(|()| Value::Binary(bytes.into()))
            }
            (Kind::String, _) => self.options.read_time(&json.string(), data_type),
            _ => None,
        }
    }
}
