//! Resolves each kind of expression against the columns that are in scope.

use tributary_functions::{coerce, extract};
use tributary_plan::{
    Column, ColumnSet, Comparison, DataType, Error, Expr, HashMap, Origin, Result, Settings,
    SortKey, Value, WrittenType, text,
};

use super::binder::{Binder, Clause, ExtractedCalls};
use super::subquery::{is_tested_by_row, is_uncorrelated, reads_only_constants};
use super::{Resolver, integer, string, time_window};
use crate::ast::relation::Attributes;
use crate::ast::{Direction, Expression, Kind};
use crate::limits::{MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_SIZE, exceeded};

pub(super) fn is_false(expression: &Expression) -> bool {
    matches!(expression.kind(), Kind::Literal(Value::Boolean(false), _))
}

pub(super) fn sort_key(expr: Expr, direction: Direction) -> Result<SortKey> {
    let origin = expr.origin().clone();
    Ok(SortKey {
        expr: coerce::ordering_key("ORDER BY", expr).map_err(|error| error.at(&origin))?,
        descending: direction.descending,
        nulls_first: direction.nulls_first,
    })
}

pub(super) fn parse_typed_text(
    data_type: &DataType,
    written: &str,
    settings: &Settings,
) -> Result<Expr> {
    let (bytes, zone) = (written.as_bytes(), &settings.time_zone);
    let value = match data_type {
        DataType::Date => text::parse_date(bytes).map(i64::from),
        DataType::TimestampNtz => text::parse_timestamp_ntz(bytes),
        DataType::Time(_) => text::parse_time(bytes),
        _ => text::parse_timestamp(bytes, zone),
    };
    let value = value.ok_or_else(|| {
        let message = format!("not a valid {}", data_type.sql());
        Error::new("INVALID_TYPED_LITERAL", message).with_detail(format!("'{written}'"))
    })?;
    Ok(integer(value, data_type.clone()))
}

impl<'r, 'a> Binder<'r, 'a> {
    pub fn new(resolver: &'r mut Resolver<'a>, input: Attributes, clause: Clause) -> Self {
        Self {
            resolver,
            input,
            clause,
            outputs: Vec::new(),
            plain_keys: ColumnSet::default(),
            keys_of_sets: Vec::new(),
            named_windows: &[],
            aggregates: ExtractedCalls::default(),
            grouping_flags: ExtractedCalls::default(),
            windows: ExtractedCalls::default(),
            lambda_parameters: Vec::new(),
            in_aggregate: false,
            in_window: false,
            is_join_condition: false,
            join_sides: Vec::new(),
            is_negated: false,
            is_operand: false,
            operand_types: HashMap::default(),
            star_texts: HashMap::default(),
            subject_types: HashMap::default(),
        }
    }

    pub fn settings(&self) -> &'a Settings {
        self.resolver.settings
    }

    pub fn bind(&mut self, expression: &Expression) -> Result<Expr> {
        let (was_negated, was_operand) = (self.is_negated, self.is_operand);
        (self.is_negated, self.is_operand) = match expression.kind() {
            Kind::Not(_) => (!was_negated, was_operand),
            Kind::Compare(_, Comparison::Equal, right) if is_false(right) => {
                (!was_negated, was_operand)
            }
            Kind::And(_) | Kind::Or(_) | Kind::InQuery(..) => (was_negated, was_operand),
            _ => (false, true),
        };
        self.resolver.depth += 1;
        let bound = match self.resolver.depth > MAX_EXPRESSION_DEPTH {
            true => Err(exceeded("the depth of an expression", MAX_EXPRESSION_DEPTH)),
            false => self.bind_unplaced(expression),
        };
        self.resolver.depth -= 1;
        (self.is_negated, self.is_operand) = (was_negated, was_operand);
        match bound {
            // Lineage quotes an expression's text, of which its alias is no part.
            Ok(expr) if matches!(expression.kind(), Kind::Alias(..)) => Ok(expr),
            Ok(expr) if expr.size() <= MAX_EXPRESSION_SIZE => Ok(expr.at(&expression.origin)),
            Ok(_) => {
                let error = exceeded("the size of an expression", MAX_EXPRESSION_SIZE);
                Err(error.at(&expression.origin))
            }
            Err(error) => Err(error.at(&expression.origin)),
        }
    }

    pub fn bind_all(&mut self, expressions: &[Expression]) -> Result<Vec<Expr>> {
        expressions.iter().map(|each| self.bind(each)).collect()
    }

    pub fn condition(&mut self, expression: &Expression) -> Result<Expr> {
        let condition = coerce::condition(self.bind(expression)?, self.settings());
        condition.map_err(|error| error.at(&expression.origin))
    }

    pub fn sort_key(&mut self, key: &Expression) -> Result<SortKey> {
        let (value, direction) = key.without_direction();
        sort_key(self.bind(value)?, direction)
    }

    fn bind_unplaced(&mut self, expression: &Expression) -> Result<Expr> {
        let settings = self.settings();
        match expression.kind() {
            Kind::Literal(value, data_type) => Ok(Expr::literal(value.clone(), data_type.clone())),
            Kind::TypedText(data_type, text) => self
                .resolver
                .typed_text(self.resolver.meaning(data_type), text),
            Kind::DoubledQuotes { escaped, adjacent } => {
                Ok(string(self.resolver.doubled_quotes(escaped, adjacent)))
            }
            Kind::Name(parts) => self.name(parts),
            Kind::Marked(mark, name) => self.marked(*mark, name),
            Kind::Position(position) => Ok(self.input[*position].column.expr()),
            Kind::Alias(value, _) => self.bind(value),
            Kind::Call(call) if time_window::is_time_window(call) => self.time_window(call),
            Kind::Call(call) => self.call(call, expression),
            Kind::Operator(name, args) => {
                let args = self.bind_all(args)?;
                self.note_operands(expression, &args);
                self.resolver.call(name, args)
            }
            Kind::Compare(left, comparison, right) => {
                let (left, right) = (self.bind(left)?, self.bind(right)?);
                self.resolver.compare(left, *comparison, right)
            }
            Kind::And(terms) => Ok(Expr::all(self.conditions(terms)?)),
            Kind::Or(terms) => Ok(Expr::any(self.conditions(terms)?)),
            Kind::Not(value) => Ok(self.condition(value)?.negated()),
            Kind::IsNull { value, negated } => match negated {
                true => Ok(self.bind(value)?.is_not_null()),
                false => Ok(self.bind(value)?.is_null()),
            },
            Kind::Between(parts) => self.between(parts, &expression.origin),
            Kind::InList(value, items) => {
                let (value, items) = (self.bind(value)?, self.bind_all(items)?);
                self.resolver.in_list(value, items)
            }
            Kind::InQuery(value, query) => {
                let found = self.in_query(value, query)?;
                match settings.null_in_empty_list_is_null() && self.seeks_null(&found) {
                    true => Ok(Expr::null(DataType::Boolean)),
                    false => Ok(self.without_unknown(found)),
                }
            }
            Kind::Exists(query) => self.exists(query),
            Kind::Subquery(query) => self.scalar_subquery(query),
            Kind::Case {
                branches,
                otherwise,
            } => self.case(branches, otherwise.as_ref()),
            Kind::Cast { value, to, is_try } => match is_try {
                true => coerce::try_cast(self.bind(value)?, self.resolver.meaning(to), settings),
                false => coerce::cast(self.bind(value)?, self.resolver.meaning(to), settings),
            },
            Kind::VariantPath { value, path, .. } => {
                let args = vec![self.bind(value)?, string(path)];
                self.resolver.call("variant_get", args)
            }
            Kind::NamedArgument(..) => Err(Error::new(
                "NAMED_PARAMETERS_NOT_SUPPORTED",
                "this function takes no named arguments",
            )),
            Kind::Field(value, name) => extract::field(self.bind(value)?, name, settings),
            Kind::Subscript(value, index) => {
                let operands = [self.bind(value)?, self.bind(index)?];
                self.note_operands(expression, &operands);
                let [value, index] = operands;
                extract::subscript(value, index, settings)
            }
            Kind::UpdateField { of, path, value } => {
                let (of, value) = (self.bind(of)?, value.as_ref().map(|it| self.bind(it)));
                self.resolver.update_field(of, path, value.transpose()?)
            }
            Kind::Star(_) => Err(Error::new(
                "INVALID_USAGE_OF_STAR_OR_REGEX",
                "`*` belongs in a select list or among a function's arguments",
            )),
            Kind::Lambda(..) => Err(Error::new(
                "INVALID_LAMBDA_FUNCTION_CALL",
                "a lambda must be an argument of a function such as `transform`",
            )),
            Kind::Ordered(..) => Err(Error::plain("only a sort key has a direction")),
            Kind::Table(_) => Err(Error::new(
                "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.UNSUPPORTED_TABLE_ARGUMENT",
                "this function does not take a table as an argument",
            )),
            Kind::Invalid(error) => Err(error.clone()),
        }
    }

    /// Where the standard says that `IN (subquery)` is unknown, Spark says false, for `NOT IN` too.
    /// A filter drops the row either way, and is left as it is so that it can become a join.
    /// Spark keeps to the standard for a constant null in a subquery that is not correlated, and
    /// for a constant in the condition of an outer join.
    fn without_unknown(&self, found: Expr) -> Expr {
        let is_selected = matches!(
            self.clause,
            Clause::Select | Clause::GroupBy | Clause::OrderBy
        );
        let is_standard = is_uncorrelated(&found) && self.seeks_null(&found)
            || self.is_join_condition && is_tested_by_row(&found, self.settings())
            || !self.join_sides.is_empty() && reads_only_constants(&found, &self.join_sides);
        if !is_selected && !self.is_operand || is_standard {
            return found;
        }
        let is_certain = found.compare(Comparison::NullSafeEqual, &Expr::boolean(!self.is_negated));
        if self.is_negated {
            is_certain.negated()
        } else {
            is_certain
        }
    }

    fn conditions(&mut self, terms: &[Expression]) -> Result<Vec<Expr>> {
        terms.iter().map(|term| self.condition(term)).collect()
    }

    fn case(
        &mut self,
        branches: &[(Expression, Expression)],
        otherwise: Option<&Expression>,
    ) -> Result<Expr> {
        let branch = |(when, then): &(_, _)| Ok((self.bind(when)?, self.bind(then)?));
        let branches = branches.iter().map(branch).collect::<Result<_>>()?;
        let otherwise = otherwise.map(|value| self.bind(value)).transpose()?;
        coerce::case(branches, otherwise, self.settings())
    }

    fn between(&mut self, [value, low, high]: &[Expression; 3], origin: &Origin) -> Result<Expr> {
        let settings = self.settings();
        let (value, low, high) = (self.bind(value)?, self.bind(low)?, self.bind(high)?);
        let test = |value: Expr| {
            let above = Comparison::GreaterOrEqual;
            let above = coerce::compare(value.clone(), above, low.clone(), settings)?;
            let below = coerce::compare(value, Comparison::LessOrEqual, high.clone(), settings)?;
            Ok(Expr::all([above.at(origin), below.at(origin)]))
        };
        self.resolver.evaluating_once(value, test)
    }
}

impl Resolver<'_> {
    pub(super) fn meaning<'t>(&self, written: &'t WrittenType) -> &'t DataType {
        written.meaning(&self.settings.timestamp_type())
    }

    pub(super) fn doubled_quotes<'t>(&self, escaped: &'t str, adjacent: &'t str) -> &'t str {
        let setting = "spark.sql.legacy.consecutiveStringLiterals.enabled";
        match self.settings.is_set_to(setting, "true") {
            true => adjacent,
            false => escaped,
        }
    }

    pub(super) fn typed_text(&self, data_type: &DataType, written: &str) -> Result<Expr> {
        let days_from_today = |days| {
            let today = self.call("current_date", Vec::new())?;
            self.call("date_add", vec![today, integer(days, DataType::Int)])
        };
        let moment = match written.trim().to_lowercase().as_str() {
            _ if data_type.is_time() => return parse_typed_text(data_type, written, self.settings),
            "epoch" => return Ok(integer(0, data_type.clone())),
            "now" => self.call("current_timestamp", Vec::new())?,
            "yesterday" => days_from_today(-1)?,
            "today" => days_from_today(0)?,
            "tomorrow" => days_from_today(1)?,
            _ => return parse_typed_text(data_type, written, self.settings),
        };
        self.cast(moment, data_type)
    }

    /// Builds a test that mentions `value` more than once, but evaluates it only once. A value that
    /// is not deterministic, or calls an external function, is passed through a lambda's parameter
    /// for that.
    fn evaluating_once(&self, value: Expr, test: impl Fn(Expr) -> Result<Expr>) -> Result<Expr> {
        if value.is_deterministic() && !value.has_external_call() {
            return test(value);
        }
        let one_item = vec![self.call("array", vec![value])?];
        let mut body = |_, parameters: &[Column]| test(parameters[0].expr());
        let names = [vec!["value".to_owned()]];
        self.functions
            .bind_higher_order("exists", one_item, &names, &mut body, self.settings)
    }
}
