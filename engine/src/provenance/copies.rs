//! Finds the columns, and the fields of structs, that hold the values of a column of some name,
//! whatever they are called by now.

use std::collections::BTreeSet;
use std::sync::Arc;

use tributary_plan::{
    Aggregate, Column, ColumnId, DataType, Expr, HashMap, Node, Op, Plan, Project, View,
};

/// The positions of the fields that lead into a struct; empty for the value itself.
pub(super) type Path = Vec<usize>;
type Paths = BTreeSet<Path>;

pub(super) struct Leaf {
    /// Dotted.
    pub name: String,
    pub path: Path,
    pub is_struct: bool,
}

/// A value and every field inside it.
pub(super) fn leaves(name: &str, data_type: &DataType) -> Vec<Leaf> {
    let fields = match data_type {
        DataType::Struct(fields) => &fields[..],
        _ => &[],
    };
    let mut all = vec![Leaf {
        name: name.to_owned(),
        path: Path::new(),
        is_struct: !fields.is_empty(),
    }];
    for (at, field) in fields.iter().enumerate() {
        for mut leaf in leaves(&format!("{name}.{}", field.name), &field.data_type) {
            leaf.path.insert(0, at);
            all.push(leaf);
        }
    }
    all
}

pub(super) struct Copies {
    name: String,
    columns: HashMap<ColumnId, Paths>,
    views: HashMap<*const View, Vec<Paths>>,
}

impl Copies {
    pub fn of(name: &str) -> Self {
        Self {
            name: name.to_lowercase(),
            columns: HashMap::default(),
            views: HashMap::default(),
        }
    }

    /// For each of the plan's columns.
    pub fn in_plan(&mut self, plan: &Plan) -> Vec<Paths> {
        let inputs: Vec<_> = plan
            .inputs()
            .into_iter()
            .map(|input| self.in_plan(input))
            .collect();
        let in_any =
            |rows: &[Vec<Paths>], at: usize| rows.iter().flat_map(|row| row[at].clone()).collect();
        let by_position = |rows: &[Vec<Paths>]| {
            (0..plan.columns().len())
                .map(|at| in_any(rows, at))
                .collect()
        };
        let made: Vec<Paths> = match plan.node() {
            Node::Reference(reference) => {
                let key = Arc::as_ptr(&reference.view);
                if !self.views.contains_key(&key) {
                    let paths = self.in_plan(&reference.view.plan);
                    self.views.insert(key, paths);
                }
                reference
                    .columns
                    .iter()
                    .map(|column| self.views[&key][column.value].clone())
                    .collect()
            }
            Node::Project(Project { outputs: named, .. })
            | Node::Aggregate(Aggregate { keys: named, .. }) => named
                .iter()
                .map(|named| self.in_expr(&named.value))
                .collect(),
            Node::Expand(expand) => {
                let row = |row: &Vec<Expr>| row.iter().map(|expr| self.in_expr(expr)).collect();
                by_position(&expand.projections.iter().map(row).collect::<Vec<_>>())
            }
            Node::SetOperation(_) | Node::Recursion(_) => by_position(&inputs),
            _ => Vec::new(),
        };
        let mut made = made.into_iter();
        let paths_of = |column: &Column| {
            let suffix = format!(".{}", self.name);
            let is_named =
                |leaf: &Leaf| format!(".{}", leaf.name.to_lowercase()).ends_with(&suffix);
            let named = leaves(&column.name, &column.data_type)
                .into_iter()
                .filter(is_named);
            let paths = self.columns.entry(column.id).or_default();
            paths.extend(
                named
                    .map(|leaf| leaf.path)
                    .chain(made.next().unwrap_or_default()),
            );
            paths.clone()
        };
        plan.columns().iter().map(paths_of).collect()
    }

    fn in_expr(&self, expr: &Expr) -> Paths {
        let args = expr.args();
        match expr.op() {
            Op::Column(column) => self.columns.get(&column.id).cloned().unwrap_or_default(),
            Op::Cast(_) | Op::Coalesce => args.iter().flat_map(|arg| self.in_expr(arg)).collect(),
            Op::Field(at) => {
                let inside = |path: Path| Some(path.strip_prefix(&[*at])?.to_vec());
                self.in_expr(&args[0])
                    .into_iter()
                    .filter_map(inside)
                    .collect()
            }
            Op::Call(function) if &*function.name == "named_struct" => {
                let values = args.iter().skip(1).step_by(2).enumerate();
                let outside = |(at, value)| {
                    self.in_expr(value)
                        .into_iter()
                        .map(move |path| [vec![at], path].concat())
                };
                values.flat_map(outside).collect()
            }
            _ => Paths::new(),
        }
    }
}
