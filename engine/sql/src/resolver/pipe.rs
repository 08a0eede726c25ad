//! Pipe syntax. Each step is a part of a `SELECT`, over the result of the step before.

use tributary_plan::{DataType, Error, Origin, Result, Value};

use super::lookup::visible_position;
use super::{Relation, Resolver};
use crate::ast::{Arrangement, Expression, GroupBy, Kind, Name, PipeStep, Query, Select};

impl Resolver<'_> {
    pub(super) fn pipe(&mut self, first: &Query, steps: &[(PipeStep, Origin)]) -> Result<Relation> {
        let mut relation = self.query(first)?;
        for (step, origin) in steps {
            let next = self.pipe_step(&relation, step, origin);
            relation = next.map_err(|error| error.at(origin))?.within_limits()?;
        }
        Ok(relation)
    }

    fn pipe_step(&mut self, input: &Relation, step: &PipeStep, at: &Origin) -> Result<Relation> {
        match step {
            PipeStep::Select(select) => self.piped(input, Select::clone(select), at),
            PipeStep::Assign(assignments) => assignments
                .iter()
                .try_fold(input.clone(), |input, (name, value)| {
                    self.assigned(&input, name, value, at)
                }),
            PipeStep::As(name) => Ok(input.named(name)),
            PipeStep::Where(condition) => self.filter(input, condition),
            PipeStep::Aggregate { keys, calls } => {
                let keys = keys.iter().map(|key| input_by_ordinal(input, key));
                let keys = keys.collect::<Result<Vec<_>>>()?;
                let select = Select {
                    items: [&keys[..], calls].concat(),
                    group_by: Some(GroupBy::Keys(keys)),
                    ..Select::default()
                };
                self.piped(input, select, at)
            }
            PipeStep::Table(step) => self.table_step(input, step, false, at),
            PipeStep::Set(step) => {
                let inputs = [input.clone(), self.body(&step.right)?];
                self.set_operation(step.operator, &inputs, at)
            }
            PipeStep::Arrange(order) => self.arrange(input, order),
            PipeStep::Limit(limit, offset) => {
                self.limited(input.clone(), limit.as_ref(), offset.as_ref())
            }
        }
    }

    fn piped(&mut self, input: &Relation, mut select: Select, at: &Origin) -> Result<Relation> {
        select.origin = at.clone();
        self.select_from(input, &select, &Arrangement::default())
    }

    fn assigned(
        &mut self,
        input: &Relation,
        name: &Name,
        value: &Expression,
        at: &Origin,
    ) -> Result<Relation> {
        let replaced = visible_position(input, name)?;
        let items = input.columns().map(|(_, column)| match column.kind() {
            Kind::Position(position) if *position == replaced => {
                value.clone().aliased(name.clone())
            }
            _ => column,
        });
        let select = Select {
            items: items.collect(),
            ..Select::default()
        };
        self.piped(input, select, at)
    }
}

/// Resolves a number in `GROUP BY`, which in pipe syntax is a position among the input's columns.
fn input_by_ordinal(input: &Relation, key: &Expression) -> Result<Expression> {
    let Kind::Literal(Value::Integer(number), DataType::Int) = key.kind() else {
        return Ok(key.clone());
    };
    let column = usize::try_from(number - 1)
        .ok()
        .and_then(|at| input.columns().nth(at));
    column.map(|(_, column)| column).ok_or_else(|| {
        let message = format!("a position must be from 1 to {}", input.columns().count());
        Error::new("GROUP_BY_POS_OUT_OF_RANGE", message).at(&key.origin)
    })
}
