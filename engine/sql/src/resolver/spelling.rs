//! Recognising a group key that the select list spells in another way.

use tributary_plan::{Expr, Op};

/// Each entry lists the names of one function.
const SYNONYMS: [&str; 19] = [
    "ceil ceiling",
    "chr char",
    "date_add dateadd",
    "datediff date_diff",
    "day dayofmonth",
    "format_string printf",
    "length len char_length character_length",
    "locate position",
    "lower lcase",
    "nvl ifnull",
    "pow power",
    "rlike regexp regexp_like",
    "sha sha1",
    "<< shiftleft",
    ">> shiftright",
    "sign signum",
    "substring substr",
    "to_char to_varchar",
    "upper ucase",
];

fn are_synonyms(a: &str, b: &str) -> bool {
    let has_both = |names: &&str| {
        [a, b]
            .iter()
            .all(|it| names.split(' ').any(|name| name == *it))
    };
    a == b || SYNONYMS.iter().any(has_both)
}

/// Whether the two differ at most in synonyms, and in the order of operands where it has no effect.
pub(super) fn means_the_same(a: &Expr, b: &Expr) -> bool {
    if a.size() != b.size() || a.data_type() != b.data_type() {
        return false;
    }
    if a != b && is_commutative(a) && is_same_operator(a, b) {
        return have_same_members(&operands(a), operands(b));
    }
    if a.args().len() != b.args().len() {
        return false;
    }
    let pairs = || a.args().iter().zip(b.args());
    let in_order = || pairs().all(|(a, b)| means_the_same(a, b));
    let swapped = || {
        a.args()
            .iter()
            .zip(b.args().iter().rev())
            .all(|(a, b)| means_the_same(a, b))
    };
    match (a.op(), b.op()) {
        _ if a == b => true,
        (Op::Call(f), Op::Call(g)) if f.lambdas == g.lambdas && are_synonyms(&f.name, &g.name) => {
            in_order()
        }
        (Op::In, Op::In) => {
            let [a_items, b_items] = [a, b].map(|it| Vec::from_iter(&it.args()[1..]));
            means_the_same(&a.args()[0], &b.args()[0]) && have_same_members(&a_items, b_items)
        }
        (Op::Compare(f), Op::Compare(g)) => f == g && in_order() || f.flipped() == *g && swapped(),
        (f, g) => f == g && in_order(),
    }
}

fn is_commutative(expr: &Expr) -> bool {
    match expr.op() {
        Op::Call(it) => matches!(
            &*it.name,
            "+" | "*" | "&" | "|" | "^" | "greatest" | "least"
        ),
        op => matches!(op, Op::And | Op::Or),
    }
}

fn is_same_operator(a: &Expr, b: &Expr) -> bool {
    a.data_type() == b.data_type()
        && match (a.op(), b.op()) {
            (Op::Call(f), Op::Call(g)) => f.name == g.name,
            (f, g) => f == g,
        }
}

/// The operands of a chain of one operator, such as the three of `(a + b) + c`.
fn operands(chain: &Expr) -> Vec<&Expr> {
    let (mut found, mut pending) = (Vec::new(), Vec::from_iter(chain.args()));
    while let Some(next) = pending.pop() {
        // A sum of a time and intervals depends on their order.
        let is_uniform = || {
            next.args()
                .iter()
                .all(|it| it.data_type() == chain.data_type())
        };
        match is_same_operator(chain, next) && is_uniform() {
            true => pending.extend(next.args()),
            false => found.push(next),
        }
    }
    found
}

fn have_same_members(a: &[&Expr], mut b: Vec<&Expr>) -> bool {
    a.len() == b.len()
        && a.iter().rev().all(|wanted| {
            let found = b.iter().rposition(|it| means_the_same(wanted, it));
            found.map(|at| b.remove(at)).is_some()
        })
}

/// Where `key` is a chain of ANDs or ORs that stands within the longer chain `expr`, that chain with
/// `column` in the key's place.
pub(super) fn with_part_replaced(expr: &Expr, key: &Expr, column: &Expr) -> Option<Expr> {
    if !matches!(expr.op(), Op::And | Op::Or) || expr.op() != key.op() {
        return None;
    }
    let (terms, part) = (expr.args(), key.args());
    let is_part = |run: &[Expr]| run.iter().zip(part).all(|(a, b)| means_the_same(a, b));
    let at = terms.windows(part.len()).position(is_part)?;
    let mut terms = terms.to_vec();
    terms.splice(at..at + part.len(), [column.clone()]);
    Some(expr.with_args(terms))
}
