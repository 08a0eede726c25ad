//! The `FROM` clause: tables, joins, lateral views, pivots and samples.

use tributary_plan::{AsOf, Error, JoinKind, Result};

use super::Parser;
use crate::ast::{
    Body, Expression, JoinCriteria, Kind, LateralView, Name, Pivot, Sample, Table, TableAlias,
    TableArgument, TableKind, TableStep, Unpivot,
};
use crate::lexer::TokenKind;
use crate::limits::{MAX_JOINED_TABLES, exceeded};

impl Parser<'_> {
    /// A comma binds as tightly as `JOIN`, as in Spark.
    pub(super) fn joined_tables(&mut self) -> Result<Table> {
        let start = self.position;
        let first = self.table()?;
        self.table_steps(start, first)
    }

    /// A `LATERAL VIEW` in a query that has no `FROM`.
    pub(super) fn steps_after_one_row(&mut self) -> Result<Table> {
        let one_row = self.plain_table(self.position, TableKind::Values(vec![Vec::new()]));
        self.table_steps(self.position, one_row)
    }

    fn table_steps(&mut self, start: usize, mut first: Table) -> Result<Table> {
        let mut steps = Vec::new();
        for _ in 0..MAX_JOINED_TABLES {
            let step_start = self.position;
            let Some(step) = self.table_step()? else {
                return Ok(match steps.is_empty() {
                    true => first,
                    false => self.plain_table(start, TableKind::Chain(Box::new(first), steps)),
                });
            };
            let may_have_alias = matches!(step, TableStep::Pivot(_) | TableStep::Unpivot(_));
            steps.push((step, self.since(step_start)));
            if may_have_alias && let Some(alias) = self.table_alias()? {
                let chain = TableKind::Chain(Box::new(first), std::mem::take(&mut steps));
                first = self.plain_table(start, chain);
                first.alias = Some(alias);
            }
        }
        Err(exceeded("the number of joined tables", MAX_JOINED_TABLES).at(&self.here()))
    }

    fn plain_table(&self, start: usize, kind: TableKind) -> Table {
        Table::new(kind, self.since(start))
    }

    pub(super) fn table_step(&mut self) -> Result<Option<TableStep>> {
        Ok(Some(if self.eat(",") {
            TableStep::Join(JoinKind::Inner, self.table()?, JoinCriteria::None)
        } else if self.eat_all(&["LATERAL", "VIEW"]) {
            TableStep::LateralView(self.lateral_view()?)
        } else if self.eat("PIVOT") {
            TableStep::Pivot(self.parenthesized(Self::pivot)?)
        } else if self.eat("UNPIVOT") {
            let include_nulls = self.eat_all(&["INCLUDE", "NULLS"]);
            self.eat_all(&["EXCLUDE", "NULLS"]);
            TableStep::Unpivot(self.parenthesized(|parser| parser.unpivot(include_nulls))?)
        } else {
            return self.join();
        }))
    }

    fn join(&mut self) -> Result<Option<TableStep>> {
        let start = self.position;
        let is_natural = self.eat("NATURAL");
        let side = self.eat_any(&["INNER", "CROSS", "LEFT", "RIGHT", "FULL"]);
        let variety = match side {
            Some("LEFT") => self.eat_any(&["OUTER", "SEMI", "ANTI"]),
            Some("RIGHT" | "FULL") => self.eat_any(&["OUTER"]),
            Some(_) => None,
            None => self.eat_any(&["SEMI", "ANTI"]),
        };
        let kind = match (side, variety) {
            (_, Some("SEMI")) => JoinKind::Semi,
            (_, Some("ANTI")) => JoinKind::Anti,
            (Some("LEFT"), _) => JoinKind::Left,
            (Some("RIGHT"), _) => JoinKind::Right,
            (Some("FULL"), _) => JoinKind::Full,
            _ => JoinKind::Inner,
        };
        if self.position == start && !self.at("JOIN") {
            return Ok(None);
        }
        self.expect("JOIN")?;
        let right = self.table()?;
        let criteria = if is_natural {
            JoinCriteria::Natural
        } else if self.eat("ON") {
            JoinCriteria::On(self.expression()?)
        } else if self.eat("USING") {
            JoinCriteria::Using(self.parenthesized_list(Self::name)?)
        } else {
            JoinCriteria::None
        };
        Ok(Some(TableStep::Join(kind, right, criteria)))
    }

    pub(super) fn table(&mut self) -> Result<Table> {
        let is_lateral = self.eat("LATERAL");
        let start = self.position;
        let kind = self.table_kind()?;
        let mut table = self.plain_table(start, kind);
        let sample_start = self.position;
        if self.is_ahead(1, "(") && self.eat("TABLESAMPLE") {
            let step = (TableStep::Sample(self.sample()?), self.since(sample_start));
            table = self.plain_table(start, TableKind::Chain(Box::new(table), vec![step]));
        }
        table.alias = self.table_alias()?;
        table.is_lateral = is_lateral;
        Ok(table)
    }

    fn table_kind(&mut self) -> Result<TableKind> {
        if self.at("(") {
            if self.is_query_ahead(1) {
                return Ok(TableKind::Query(Box::new(self.parenthesized(Self::query)?)));
            }
            let inner = self.nested(|parser| parser.parenthesized(Self::joined_tables))?;
            return Ok(TableKind::Chain(Box::new(inner), Vec::new()));
        }
        if self.is_row_ahead(1) && self.eat("VALUES") {
            return Ok(TableKind::Values(self.list(Self::values_row)?));
        }

        if !self.is_name_ahead(0) {
            return Err(self.expected("a table"));
        }
        let name = self.dotted_name()?;
        if self.at("(") {
            return Ok(TableKind::Function(
                name.join(".").to_lowercase(),
                self.table_arguments()?,
            ));
        }
        let points = [
            ("VERSION", AsOf::Version as fn(_) -> _),
            ("TIMESTAMP", AsOf::Timestamp),
        ];
        let is_there = |(word, _): &(&str, _)| {
            self.eat_all(&[word, "AS", "OF"]) || self.eat_all(&["FOR", word, "AS", "OF"])
        };
        let Some((_, as_of)) = points.into_iter().find(is_there) else {
            return Ok(TableKind::Named(name));
        };
        let point = match self.token().kind {
            TokenKind::Number => self.advance().to_string(),
            _ if self.is_string_ahead(0) => self.string()?,
            _ => return Err(self.unsupported("AS OF with other than a number or a string")),
        };
        Ok(TableKind::AsOf(name, as_of(point)))
    }

    /// Tells the rows after `VALUES` from what follows a table or column named `values`.
    pub(super) fn is_row_ahead(&self, ahead: usize) -> bool {
        match self.is_name_ahead(ahead) {
            true => {
                self.is_any_ahead(ahead, &["NULL", "TRUE", "FALSE", "INTERVAL", "CASE"])
                    || self.is_ahead(ahead + 1, "(")
                    || self.is_string_ahead(ahead + 1)
            }
            false => !self.is_any_ahead(ahead, &[",", ")", ";", ".", "[", ""]),
        }
    }

    /// `(a, b)`, or one expression, which may itself start with a parenthesis.
    pub(super) fn row(&mut self) -> Result<Vec<Expression>> {
        let is_list = self.past_parentheses(0).is_some_and(|after| {
            self.is_name_ahead(after) || self.is_any_ahead(after, &[",", ")", ";", "", "|>"])
        });
        match is_list && !self.is_query_ahead(1) {
            true => self.parenthesized_list(Self::named_expression),
            false => Ok(vec![self.expression()?]),
        }
    }

    fn values_row(&mut self) -> Result<Vec<Expression>> {
        if self.at_all(&["STRUCT", "("]) && !self.is_ahead(2, ")") {
            self.advance();
        }
        self.row()
    }

    fn table_arguments(&mut self) -> Result<Vec<Expression>> {
        match self.eat_all(&["(", ")"]) {
            true => Ok(Vec::new()),
            false => self.parenthesized_list(Self::table_function_argument),
        }
    }

    fn table_function_argument(&mut self) -> Result<Expression> {
        let value_at = if self.is_ahead(1, "=>") { 2 } else { 0 };
        if !self.is_ahead(value_at, "TABLE") || !self.is_ahead(value_at + 1, "(") {
            return self.argument();
        }
        if value_at == 0 {
            return self.table_argument();
        }
        let (start, name) = (self.position, self.name()?);
        self.advance();
        let table = self.table_argument()?;
        self.finish(start, Kind::NamedArgument(name, table))
    }

    /// `TABLE (name | query) [WITH SINGLE PARTITION | PARTITION BY keys] [ORDER BY keys]`
    fn table_argument(&mut self) -> Result<Expression> {
        let start = self.position;
        self.expect("TABLE")?;
        let query = Body::Table(Box::new(self.nested(Self::unaliased_table_argument)?)).into();
        let mut argument = TableArgument {
            query,
            partition_by: None,
            order_by: Vec::new(),
        };
        if self.eat_all(&["WITH", "SINGLE", "PARTITION"]) {
            argument.partition_by = Some(Vec::new());
        } else if self.eat_all(&["PARTITION", "BY"]) || self.eat_all(&["DISTRIBUTE", "BY"]) {
            argument.partition_by = Some(self.one_or_parenthesized(Self::expression)?);
        }
        if argument.partition_by.is_some()
            && (self.eat_all(&["ORDER", "BY"]) || self.eat_all(&["SORT", "BY"]))
        {
            argument.order_by = self.one_or_parenthesized(Self::sort_key)?;
        }
        self.finish(start, Kind::Table(argument.into()))
    }

    fn unaliased_table_argument(&mut self) -> Result<Table> {
        let kind = match self.is_query_ahead(1) {
            true => TableKind::Query(Box::new(self.parenthesized(Self::query)?)),
            false => TableKind::Named(self.parenthesized(Self::dotted_name)?),
        };
        Ok(Table::new(kind, Default::default()))
    }

    /// Several keys need parentheses, since a comma ends the function's argument.
    fn one_or_parenthesized(
        &mut self,
        key: fn(&mut Self) -> Result<Expression>,
    ) -> Result<Vec<Expression>> {
        match self.at("(") {
            true => self.parenthesized_list(key),
            false => Ok(vec![key(self)?]),
        }
    }

    fn optional_alias(&mut self) -> Result<Option<Name>> {
        let is_present = self.eat("AS") || self.at_bare_alias();
        is_present.then(|| self.name()).transpose()
    }

    fn table_alias(&mut self) -> Result<Option<TableAlias>> {
        // Spark takes `AS (a, b)` for a table that is named `AS`.
        let name = match self.at_all(&["AS", "("]) {
            true => Some(self.name()?),
            false => self.optional_alias()?,
        };
        let Some(name) = name else {
            return Ok(None);
        };
        let mut columns = Vec::new();
        if self.at("(") {
            columns = self.parenthesized_list(Self::name)?;
        }
        Ok(Some(TableAlias { name, columns }))
    }

    fn lateral_view(&mut self) -> Result<LateralView> {
        let mut view = LateralView {
            outer: self.eat("OUTER"),
            function: self.name()?.to_lowercase(),
            args: self.table_arguments()?,
            alias: (!self.at("AS")).then(|| self.name()).transpose()?,
            columns: Vec::new(),
        };
        if self.eat("AS") || self.at_bare_alias() {
            view.columns = self.list(Self::name)?;
        }
        Ok(view)
    }

    fn pivot(&mut self) -> Result<Pivot> {
        let aggregates = self.list(Self::named_expression)?;
        self.expect("FOR")?;
        let columns = self.one_or_list(Self::primary)?;
        self.expect("IN")?;
        Ok(Pivot {
            keys: None,
            aggregates,
            columns,
            values: self.parenthesized_list(Self::named_expression)?,
        })
    }

    fn unpivot(&mut self, include_nulls: bool) -> Result<Unpivot> {
        let value_names = self.one_or_list(Self::name)?;
        self.expect("FOR")?;
        let label_name = self.name()?;
        self.expect("IN")?;
        let group =
            |parser: &mut Self| Ok((parser.one_or_list(Self::primary)?, parser.optional_alias()?));
        Ok(Unpivot {
            ids: None,
            include_nulls,
            value_names,
            label_name,
            groups: self.parenthesized_list(group)?,
        })
    }

    pub(super) fn sample(&mut self) -> Result<Sample> {
        let start = self.position;
        self.expect("(")?;
        let fraction = if self.eat("BUCKET") {
            let buckets: f64 = self.number()?;
            self.expect("OUT")?;
            self.expect("OF")?;
            buckets / self.number::<f64>()?
        } else if self.is_ahead(1, "PERCENT") {
            let percent: f64 = self.number()?;
            self.advance();
            percent / 100.0
        } else {
            let rows = self.expression()?;
            if !self.eat_all(&["ROWS", ")"]) {
                return Err(self.expected("PERCENT or ROWS"));
            }
            return Ok(Sample::Rows(rows));
        };
        self.expect(")")?;
        if !(0.0..=1.0).contains(&fraction) {
            let error = Error::plain("a sample must be from 0 to 100 percent");
            return Err(error.at(&self.since(start)));
        }
        let seed = self.after(&["REPEATABLE"], |parser| parser.parenthesized(Self::number))?;
        Ok(Sample::Fraction { fraction, seed })
    }
}
