//! The edges of an expression, from those of the columns that it reads.

use super::{ARRAY_LENGTH, Steps, Tracer, add, in_field};
use crate::{AggregateCall, DataType, EdgeKind, Edges, Expr, Op, ScalarFunction, SubqueryKind};

impl Tracer {
    pub(super) fn follow_aggregate(&mut self, call: &AggregateCall, edges: &mut Edges) {
        let steps = Steps::NONE.below_function(&call.function.name, EdgeKind::Aggregation);
        self.follow_all(&call.args, steps, edges);
        self.follow_all(&call.filter, steps.below(EdgeKind::Conditional), edges);
    }

    pub(super) fn follow_all<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = &'a Expr>,
        steps: Steps,
        edges: &mut Edges,
    ) {
        for expr in exprs {
            self.follow(expr, steps, edges);
        }
    }

    pub(super) fn follow(&mut self, expr: &Expr, steps: Steps, edges: &mut Edges) {
        let args = expr.args();
        let computed = steps.below(EdgeKind::Transformation);
        let chosen = steps.below_choice();
        let tested = steps.below(EdgeKind::Conditional);
        match expr.op() {
            Op::Column(column) => steps.extend(edges, &self.of(column)),
            Op::Literal(_) => {}
            // The user did not write this cast, so a column that a union widens still counts as a
            // copy.
            Op::Cast(cast) if cast.is_implicit => self.follow_all(args, steps, edges),
            Op::Cast(_) | Op::Compare(_) | Op::In | Op::And | Op::Or | Op::Not | Op::IsNull => {
                self.follow_all(args, computed, edges);
            }
            Op::Case => {
                for (position, arg) in args.iter().enumerate() {
                    let is_test = position % 2 == 0 && position + 1 < args.len();
                    self.follow(arg, if is_test { tested } else { chosen }, edges);
                }
            }
            Op::Coalesce => {
                self.follow_all(args, chosen, edges);
                self.follow_all(args, tested, edges);
            }
            Op::Field(position) => steps.extend(edges, &self.field(&args[0], *position)),
            Op::Call(function) => self.follow_call(function, args, steps, edges),
            Op::Subquery(kind, plan) => {
                let subquery = self.traced(plan);
                Steps::NONE.extend(edges, &subquery.rows);
                self.follow_all(args, computed, edges);
                let steps = match kind {
                    SubqueryKind::Scalar => steps,
                    SubqueryKind::In => computed,
                    SubqueryKind::Exists => return,
                };
                for column in &subquery.columns {
                    steps.extend(edges, column);
                }
            }
        }
    }

    fn follow_call(
        &mut self,
        function: &ScalarFunction,
        args: &[Expr],
        steps: Steps,
        edges: &mut Edges,
    ) {
        let chosen = steps.below_choice();
        let computed = steps.below_function(&function.name, EdgeKind::Transformation);
        match (&*function.name, args) {
            ("nullif", [value, _]) => {
                self.follow(value, chosen, edges);
                self.follow_all(args, steps.below(EdgeKind::Conditional), edges);
            }
            ("named_struct", _) => {
                let values = args.iter().skip(1).step_by(2);
                chosen.extend(edges, &self.constructed_struct(values.enumerate()));
            }
            ("arrays_zip", _) => {
                let lengths = args.iter().map(|list| (ARRAY_LENGTH, list));
                chosen.extend(
                    edges,
                    &self.constructed_struct(args.iter().enumerate().chain(lengths)),
                );
            }
            // A map's entries are structs of a key and a value.
            ("map", _) => chosen.extend(
                edges,
                &self.constructed_struct([0, 1].into_iter().cycle().zip(args)),
            ),
            ("array", _) => self.follow_all(args, chosen, edges),
            ("[]" | "element_at", [list, index])
                if matches!(list.data_type(), DataType::Array(_)) =>
            {
                self.follow(list, chosen, edges);
                self.follow(index, computed, edges);
            }
            _ if function.lambdas.is_empty() => self.follow_all(args, computed, edges),
            // A lambda's parameters have no edges of their own: they stand for the plain arguments.
            _ => {
                let (plain, lambdas) = function.written_args(args);
                self.follow_all(plain, computed, edges);
                self.follow_all(lambdas.iter().map(|(_, body)| body), computed, edges);
            }
        }
    }

    fn constructed_struct<'a>(&mut self, fields: impl Iterator<Item = (usize, &'a Expr)>) -> Edges {
        let mut whole = Edges::new();
        for (position, value) in fields {
            let mut field = Edges::new();
            self.follow(value, Steps::NONE, &mut field);
            for (mut edge, is_masked) in field {
                edge.struct_position.insert(0, position);
                add(&mut whole, edge, is_masked);
            }
        }
        whole
    }

    /// Where the struct is a copy of an input's, the field's name extends the edge's path.
    fn field(&mut self, parent: &Expr, position: usize) -> Edges {
        let (mut whole, mut field) = (Edges::new(), Edges::new());
        self.follow(parent, Steps::NONE, &mut whole);
        for (mut edge, is_masked) in in_field(&whole, position) {
            if let DataType::Struct(fields) = parent.data_type()
                && edge.kind <= EdgeKind::Extraction
            {
                edge.path.push(fields[position].name.clone());
                edge.kind = EdgeKind::Extraction;
            }
            add(&mut field, edge, is_masked);
        }
        field
    }
}
