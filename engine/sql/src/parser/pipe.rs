//! The steps of pipe syntax, as in `FROM t |> WHERE a > 0 |> SELECT a`.

use tributary_plan::{Error, Origin, Result};

use super::Parser;
use super::query::SET_OPERATORS;
use crate::ast::{Expression, Kind, Name, PipeStep, Select, Star, TableStep};

impl Parser<'_> {
    pub(super) fn pipe_steps(&mut self) -> Result<Vec<(PipeStep, Origin)>> {
        let mut steps = Vec::new();
        while self.eat("|>") {
            let start = self.position;
            steps.push((self.pipe_step()?, self.since(start)));
        }
        Ok(steps)
    }

    fn pipe_step(&mut self) -> Result<PipeStep> {
        Ok(if self.eat("SELECT") {
            PipeStep::Select(Box::new(Select {
                distinct: self.eat_any(&["DISTINCT", "ALL"]) == Some("DISTINCT"),
                items: self.list(Self::named_expression)?,
                windows: self.named_windows()?,
                ..Select::default()
            }))
        } else if self.eat("EXTEND") {
            star_and(Vec::new(), self.list(Self::named_expression)?)
        } else if self.eat("SET") {
            PipeStep::Assign(self.list(Self::assignment)?)
        } else if self.eat("DROP") {
            star_and(self.list(Self::dotted_name)?, Vec::new())
        } else if self.eat("AS") {
            PipeStep::As(self.name()?)
        } else if self.eat("WHERE") {
            PipeStep::Where(self.expression()?)
        } else if self.eat("AGGREGATE") {
            self.pipe_aggregate()?
        } else if self.eat("TABLESAMPLE") {
            PipeStep::Table(Box::new(TableStep::Sample(self.sample()?)))
        } else if self.is_any_ahead(0, &SET_OPERATORS) {
            PipeStep::Set(self.set_step(Self::query_term)?)
        } else {
            return self.pipe_clauses();
        })
    }

    fn assignment(&mut self) -> Result<(Name, Expression)> {
        let name = self.name()?;
        self.expect("=")?;
        Ok((name, self.expression()?))
    }

    fn pipe_aggregate(&mut self) -> Result<PipeStep> {
        let calls = match self.at_all(&["GROUP", "BY"]) {
            true => Vec::new(),
            false => self.list(Self::named_expression)?,
        };
        let key = |parser: &mut Self| {
            let is_sets = parser.at_all(&["GROUPING", "SETS"])
                || parser.is_any_ahead(0, &["ROLLUP", "CUBE"]) && parser.is_ahead(1, "(");
            match is_sets || parser.at("ALL") {
                true => Err(parser.unsupported("GROUP BY ALL or grouping sets after `|>`")),
                false => parser.named_expression(),
            }
        };
        let keys = self.after(&["GROUP", "BY"], |parser| parser.list(key))?;
        let keys = keys.unwrap_or_default();
        Ok(PipeStep::Aggregate { keys, calls })
    }

    /// The steps that are clauses of a plain query too.
    fn pipe_clauses(&mut self) -> Result<PipeStep> {
        if let Some(step) = self.table_step()? {
            return Ok(PipeStep::Table(Box::new(step)));
        }
        let start = self.position;
        let step = match self.is_any_ahead(0, &["LIMIT", "OFFSET"]) {
            true => self
                .limit_and_offset()
                .map(|(limit, offset)| PipeStep::Limit(limit, offset))?,
            false => PipeStep::Arrange(self.arrangement()?),
        };
        if self.position == start {
            return Err(self.expected("a step such as SELECT, WHERE or AGGREGATE"));
        }
        if self.is_any_ahead(0, &["LIMIT", "OFFSET"]) {
            let message = "a limit is a step of its own, and needs `|>` before it";
            return Err(
                Error::new("MULTIPLE_QUERY_RESULT_CLAUSES_WITH_PIPE_OPERATORS", message)
                    .at(&self.here()),
            );
        }
        Ok(step)
    }
}

/// `SELECT * EXCEPT (except), added`
fn star_and(except: Vec<Vec<Name>>, added: Vec<Expression>) -> PipeStep {
    let star = Kind::Star(Star {
        target: Vec::new(),
        except,
    });
    PipeStep::Select(Box::new(Select {
        items: [star.into()].into_iter().chain(added).collect(),
        ..Select::default()
    }))
}
