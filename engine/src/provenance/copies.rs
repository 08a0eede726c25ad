//! Finds the columns and struct fields that hold copies of a named column's values, however they
//! have been renamed or nested since.

use std::collections::BTreeSet;
use std::sync::Arc;

use tributary_plan::{
    Aggregate, Column, ColumnId, DataType, Expr, HashMap, Node, Op, Plan, Project, View,
};

/// The positions of the fields that lead to a value inside a struct. It is empty for a whole
/// column.
pub(super) type Path = Vec<usize>;
type Paths = BTreeSet<Path>;

/// A column, or a field at any depth inside it.
pub(super) struct NestedField {
    /// The names along its path, joined by dots.
    pub name: String,
    pub path: Path,
    pub is_struct: bool,
}

/// Lists a column and every field inside it, each struct before its own fields.
pub(super) fn nested_fields(name: &str, data_type: &DataType) -> Vec<NestedField> {
    let fields = match data_type {
        DataType::Struct(fields) => &fields[..],
        _ => &[],
    };
    let mut all = vec![NestedField {
        name: name.to_owned(),
        path: Path::new(),
        is_struct: !fields.is_empty(),
    }];
    for (at, field) in fields.iter().enumerate() {
        for mut nested in nested_fields(&format!("{name}.{}", field.name), &field.data_type) {
            nested.path.insert(0, at);
            all.push(nested);
        }
    }
    all
}

/// A search for the copies of one column. It remembers the paths at which each column and view that
/// it has visited holds a copy.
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

    /// For each of the plan's columns, gives the paths inside it that hold a copy.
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
            let is_named = |nested: &NestedField| {
                format!(".{}", nested.name.to_lowercase()).ends_with(&suffix)
            };
            let named = nested_fields(&column.name, &column.data_type)
                .into_iter()
                .filter(is_named);
            let paths = self.columns.entry(column.id).or_default();
            paths.extend(
                named
                    .map(|nested| nested.path)
                    .chain(made.next().unwrap_or_default()),
            );
            paths.clone()
        };
        plan.columns().iter().map(paths_of).collect()
    }

    /// Gives the paths inside an expression's value that hold a copy. Only casts, `coalesce`, and
    /// the making and reading of structs pass a copy on.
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
