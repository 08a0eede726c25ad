//! `IN` with a list of constants, in time that does not grow with the list.

use arrow_buffer::{BooleanBuffer, NullBuffer};
use tributary_plan::{DataType, Flat, HashSet, StringView, Strings, Value, Values, Vector};

use super::floats::canonical_bits;
use super::{Cell, booleans, integer_at, mask_of, widen_integers};

/// Integers that span less than this are looked up in a table of bytes.
const WIDEST_TABLE: u64 = 1 << 18;
/// Up to this many short strings are compared one after another, with no hashing.
const FEW_STRINGS: usize = 4;

pub(crate) struct ConstantSet {
    members: Members,
    has_null: bool,
}

enum Members {
    /// A lookup table, indexed by `value - first`. Its last slot is false, and stands for every
    /// value outside its range.
    Table {
        first: i64,
        table: Vec<bool>,
    },
    Integers(HashSet<i128>),
    Doubles(HashSet<u64>),
    FewViews(Vec<u128>),
    Strings {
        inline: HashSet<u128>,
        long: HashSet<Box<[u8]>>,
    },
}

impl ConstantSet {
    /// Returns `None` for a type that is rarely in a list. The caller then compares item by item.
    pub fn new(items: &[Value], data_type: &DataType) -> Option<Self> {
        let flat = Flat::from_values(data_type, items.iter().filter(|item| !item.is_null()));
        let cells = (0..flat.len()).map(|row| Cell::new(&flat, row));
        let members = match &flat.values {
            Values::Bool(_) | Values::List(_) | Values::Struct { .. } => return None,
            Values::F32(_) | Values::F64(_) => {
                Members::Doubles(cells.map(|cell| canonical_bits(cell.double())).collect())
            }
            Values::Bytes(strings) => Members::of_strings(strings),
            _ => Members::of_integers(cells.map(Cell::integer).collect()),
        };
        let has_null = flat.len() < items.len();
        Some(Self { members, has_null })
    }

    pub fn test(&self, vector: &Vector) -> Vector {
        let flat = vector.flat();
        let found = self.members.contain(&flat);
        // If the list holds a null, the result for a value that is not found is unknown.
        let unknown = self.has_null.then(|| NullBuffer::new(found.clone()));
        booleans(
            found,
            NullBuffer::union(flat.nulls.as_ref(), unknown.as_ref()),
        )
    }
}

impl Members {
    fn of_integers(integers: HashSet<i128>) -> Self {
        let narrow = |bound: Option<&i128>| i64::try_from(*bound?).ok();
        match (narrow(integers.iter().min()), narrow(integers.iter().max())) {
            (Some(first), Some(last)) if last.abs_diff(first) < WIDEST_TABLE => {
                let mut table = vec![false; last.abs_diff(first) as usize + 2];
                for integer in integers {
                    table[(integer - i128::from(first)) as usize] = true;
                }
                Self::Table { first, table }
            }
            _ => Self::Integers(integers),
        }
    }

    fn of_strings(strings: &Strings) -> Self {
        let (inline, long): (Vec<_>, Vec<_>) = strings
            .iter()
            .partition(|text| text.len() <= StringView::MAX_INLINE);
        let inline = inline.into_iter().map(StringView::inline);
        if long.is_empty() && inline.len() <= FEW_STRINGS {
            return Self::FewViews(inline.collect());
        }
        Self::Strings {
            inline: inline.collect(),
            long: long.into_iter().map(Box::from).collect(),
        }
    }

    fn contain(&self, flat: &Flat) -> BooleanBuffer {
        let each_row = |test: &dyn Fn(usize) -> bool| BooleanBuffer::collect_bool(flat.len(), test);
        match self {
            Self::Table { first, table } => {
                let (first, outside) = (*first, table.len() as u64 - 1);
                let has = |integer: i64| {
                    table[(integer.wrapping_sub(first) as u64).min(outside) as usize]
                };
                match &flat.values {
                    Values::I32(numbers) => mask_of(numbers, |number| has((*number).into())),
                    Values::I128(wide) => each_row(&|row| i64::try_from(wide[row]).is_ok_and(has)),
                    others => mask_of(&widen_integers(others), |number| has(*number)),
                }
            }
            Self::Integers(set) => BooleanBuffer::collect_bool(flat.len(), |row| {
                set.contains(&integer_at(&flat.values, row))
            }),
            Self::Doubles(set) => {
                each_row(&|row| set.contains(&canonical_bits(Cell::new(flat, row).double())))
            }
            Self::FewViews(members) => {
                let views = &super::strings(flat).views;
                let found = members
                    .iter()
                    .map(|&member| mask_of(views, move |view| *view == member));
                found.fold(BooleanBuffer::new_unset(flat.len()), |all, found| {
                    &all | &found
                })
            }
            Self::Strings { inline, long } => {
                let strings = super::strings(flat);
                mask_of(&strings.views, |view| {
                    match StringView::len(*view) <= StringView::MAX_INLINE {
                        true => inline.contains(view),
                        false => !long.is_empty() && long.contains(strings.resolve(view)),
                    }
                })
            }
        }
    }
}
