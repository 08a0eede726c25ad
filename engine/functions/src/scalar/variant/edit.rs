//! The functions that give a changed copy of a variant.

use std::collections::BTreeMap;

use tributary_plan::variant::{self, Variant, VariantWriter};
use tributary_plan::{DataType as T, Error, Expr, Result};

use super::of_variant;
use super::path::{Path, Step};
use crate::bind::{Builtins, Call, Text};
use crate::errors::check_list_size;
use crate::kernels::{self, Cell};

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("variant_set try_variant_set", |call| {
        put(call.defaults(3, [Expr::boolean(true)])?, Change::Set)
    });
    for (names, change) in [
        ("variant_insert try_variant_insert", Change::Insert),
        (
            "variant_array_append try_variant_array_append",
            Change::Append,
        ),
    ] {
        functions.binder(names, move |mut call| {
            call.arity(3..=3)?;
            call.args.push(Expr::boolean(change == Change::Insert));
            put(call, change)
        });
    }
    functions.binder("variant_delete", delete);
    functions.binder("variant_strip_nulls", |call| {
        let call = of_variant(call.defaults(1, [Expr::boolean(true)])?)?;
        let call = call.returning(T::Variant);
        let mut writer = VariantWriter::default();
        call.write(move |out: &mut Vec<u8>, value: Variant, in_arrays: bool| {
            let mut tree = Tree::of(value);
            tree.strip_nulls(in_arrays);
            writer.encode(out, |writer| tree.write(writer))
        })
    });
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Set,
    Insert,
    Append,
}

/// A variant that can be changed in place.
#[derive(Clone)]
enum Tree<'a> {
    Scalar(Variant<'a, 'a>),
    Array(Vec<Tree<'a>>),
    Object(BTreeMap<String, Tree<'a>>),
}

const NULL: Tree = Tree::Scalar(Variant::Null);

impl<'a> Tree<'a> {
    fn of(value: Variant<'a, 'a>) -> Self {
        match value {
            Variant::List(items) => Self::Array(items.iter().map(Self::of).collect()),
            Variant::Object(members) => Self::Object(
                members
                    .iter()
                    .map(|(key, it)| (key.into(), Self::of(it)))
                    .collect(),
            ),
            scalar => Self::Scalar(scalar),
        }
    }

    fn write(&self, writer: &mut VariantWriter) -> Result<()> {
        let write = |writer: &mut VariantWriter, part: &Self| part.write(writer);
        match self {
            Self::Scalar(value) => writer.copy(value),
            Self::Array(items) => writer.array(items, write),
            Self::Object(members) => writer.object(members, write),
        }
    }

    fn strip_nulls(&mut self, in_arrays: bool) {
        let is_kept = |child: &mut Self| {
            child.strip_nulls(in_arrays);
            !matches!(child, Self::Scalar(Variant::Null))
        };
        match self {
            Self::Scalar(_) => {}
            Self::Array(items) => items.retain_mut(|item| is_kept(item) || !in_arrays),
            Self::Object(members) => members.retain(|_, value| is_kept(value)),
        }
    }

    fn delete(&mut self, path: &[Step]) {
        match (self, path) {
            (Self::Object(members), [Step::Key(key)]) => drop(members.remove(key)),
            (Self::Array(items), [Step::Index(at)]) if *at < items.len() => drop(items.remove(*at)),
            (Self::Object(members), [Step::Key(key), rest @ ..]) => members
                .get_mut(key)
                .into_iter()
                .for_each(|it| it.delete(rest)),
            (Self::Array(items), [Step::Index(at), rest @ ..]) => items
                .get_mut(*at)
                .into_iter()
                .for_each(|it| it.delete(rest)),
            _ => {}
        }
    }

    /// With `creates`, whatever the path leads through is made if it is missing.
    fn put(&mut self, path: &[Step], value: Self, change: Change, creates: bool) -> Result<()> {
        let Some((step, rest)) = path.split_first() else {
            match (change, self) {
                (Change::Append, Self::Array(items)) => items.push(value),
                (Change::Append, _) => return Err(path_mismatch()),
                (_, place) => *place = value,
            }
            return Ok(());
        };
        let inserts_here = change == Change::Insert && rest.is_empty();
        let empty = match rest.first() {
            Some(Step::Key(_)) => Self::Object(BTreeMap::new()),
            Some(Step::Index(_)) => Self::Array(Vec::new()),
            None => NULL,
        };
        let child = match (self, step) {
            (Self::Object(members), Step::Key(key)) => match members.contains_key(key) {
                true if inserts_here => {
                    let error =
                        Error::new("VARIANT_DUPLICATE_KEY", "the object has that key already");
                    return Err(error.with_detail(key.as_str()));
                }
                false if !creates => return Ok(()),
                _ => members.entry(key.clone()).or_insert(empty),
            },
            (Self::Array(items), Step::Index(at)) => {
                if *at >= items.len() && !creates {
                    return Ok(());
                } else if *at >= items.len() || inserts_here {
                    check_list_size(*at, size_of::<Self>())?;
                    items.resize(items.len().max(*at), NULL);
                    items.insert(*at, empty);
                }
                &mut items[*at]
            }
            _ => return Err(path_mismatch()),
        };
        child.put(rest, value, change, creates)
    }
}

fn path_mismatch() -> Error {
    let message = "a path leads through a value that is not the object or the array it expects";
    Error::new("VARIANT_PATH_TYPE_MISMATCH", message)
}

/// A path to a part of a variant, which is not the whole of it unless `may_be_root`.
fn path_to_part(text: &str, may_be_root: bool) -> Result<Path> {
    let depths = usize::from(!may_be_root)..=variant::DEEPEST_NESTING;
    let path = Path::parse(text)
        .ok()
        .filter(|it| depths.contains(&it.0.len()));
    path.ok_or_else(|| {
        Error::new("INVALID_VARIANT_PATH", "not a path to a part of a variant")
            .with_detail(format!("'{text}'"))
    })
}

fn put(call: Call, change: Change) -> Result<Expr> {
    let mut call = of_variant(call)?;
    call.cast(2, &T::Variant)?;
    let parse = move |text: &str| path_to_part(text, change == Change::Append);
    let ((mut paths, _), is_try) = (call.compile(1, parse)?, call.is_try());
    let call = call.returning(T::Variant);
    let mut writer = VariantWriter::default();
    call.write(
        move |out: &mut Vec<u8>, whole: Variant, path: Text, value: Variant, creates: bool| {
            let (mut tree, path) = (Tree::of(whole), paths.get(path, parse)?);
            match tree.put(&path.0, Tree::of(value), change, creates) {
                Err(error) if is_try && !crate::budget::is_out_of_memory(&error) => Ok(None),
                outcome => outcome
                    .and_then(|()| writer.encode(out, |writer| tree.write(writer)))
                    .map(Some),
            }
        },
    )
}

/// A path that is null, or that leads nowhere, deletes nothing.
fn delete(call: Call) -> Result<Expr> {
    call.arity(2..)?;
    let mut call = of_variant(call)?;
    let parse = |text: &str| path_to_part(text, false);
    let paths = (1..call.args.len()).map(|index| Ok(call.compile(index, parse)?.0));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    let call = call.can_fail(true).propagates_nulls(false);
    let mut writer = VariantWriter::default();
    call.kernel(T::Variant, move |args, rows| {
        let changed = kernels::write_rows(rows, args[0].nulls(), |out, row| {
            let mut tree = Tree::of(variant::read(Cell::at(&args[0], row).bytes()));
            for (compiled, texts) in paths.iter_mut().zip(&args[1..]) {
                if let Some(text) = Cell::at(texts, row).non_null() {
                    tree.delete(&compiled.get(Text(text.bytes()), parse)?.0);
                }
            }
            writer.encode(out, |writer| tree.write(writer))
        });
        Ok(changed?.into())
    })
}
