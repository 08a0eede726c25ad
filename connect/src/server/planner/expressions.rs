//! Turns the protocol's expressions into the syntax trees that SQL is parsed to.

use std::sync::Arc;

use fancy_regex::RegexBuilder;
use tributary::ast::{Bound, Direction, Expression, FrameSpec, Kind, Name, Over, Star, WindowSpec};
use tributary::names::name_parts;
use tributary::plan::{SourceText, WrittenType};
use tributary::{Column, DataFrame, Error, Result, parse_expression_in};
use tributary_connect_proto::common::EncodedExpression;
use tributary_connect_proto::expressions::{
    self as proto, Cast, EvalMode, ExpressionKind, FrameBoundary, FrameType, NullOrdering,
    SortDirection, SortOrder, SubqueryExpression, SubqueryType, UnresolvedAttribute,
    UnresolvedRegex, WindowExpression,
};

use super::build::query_of;
use super::{Planner, functions};
use crate::server::errors::{decode, malformed};
use crate::types::{constant_of, type_of};

impl Planner<'_> {
    pub fn column(&mut self, encoded: &EncodedExpression) -> Result<Column> {
        self.expression(encoded).map(Column::from)
    }

    pub fn optional_column(&mut self, encoded: &EncodedExpression) -> Result<Option<Column>> {
        (!encoded.is_empty())
            .then(|| self.column(encoded))
            .transpose()
    }

    pub fn columns(&mut self, encoded: &[EncodedExpression]) -> Result<Vec<Column>> {
        Ok(self
            .expressions(encoded)?
            .into_iter()
            .map(Column::from)
            .collect())
    }

    /// A list, in which one frame's star and a pattern of names each stand for several columns.
    pub fn expressions(&mut self, encoded: &[EncodedExpression]) -> Result<Vec<Expression>> {
        let mut expressions = Vec::with_capacity(encoded.len());
        for item in encoded {
            match decode::<proto::Expression>(item)?.kind {
                Some(ExpressionKind::UnresolvedStar(star)) if let Some(id) = star.plan_id => {
                    expressions.extend(
                        self.owner(id, "*")?
                            .cols()
                            .into_iter()
                            .map(Expression::from),
                    );
                }
                Some(ExpressionKind::UnresolvedRegex(pattern)) => {
                    expressions.extend(self.matching_columns(&pattern)?)
                }
                kind => expressions.push(self.nested(|planner| planner.expression_of(kind))?),
            }
        }
        Ok(expressions)
    }

    pub fn expression(&mut self, encoded: &EncodedExpression) -> Result<Expression> {
        let kind = decode::<proto::Expression>(encoded)?.kind;
        self.nested(|planner| planner.expression_of(kind))
    }

    fn expression_of(&mut self, kind: Option<ExpressionKind>) -> Result<Expression> {
        use ExpressionKind as E;
        let names =
            |names: &[String]| Vec::from_iter(names.iter().map(|it| Name::from(it.as_str())));
        let kind = match kind
            .ok_or_else(|| Error::unsupported("an expression of a later version of Spark"))?
        {
            E::Literal(it) => {
                let (value, data_type) = constant_of(&it)?;
                Kind::Literal(value, data_type)
            }
            E::UnresolvedAttribute(it) => return self.attribute(&it),
            E::UnresolvedNamedLambdaVariable(it) if it.values.is_empty() => {
                return Err(malformed("a lambda's variable has no name"));
            }
            E::UnresolvedNamedLambdaVariable(it) => Kind::Name(names(&it.values)),
            E::UnresolvedStar(it) => {
                let target = it
                    .unparsed_target
                    .as_deref()
                    .and_then(|it| it.strip_suffix(".*"));
                Kind::Star(Star {
                    target: target.map(name_parts).unwrap_or_default(),
                    except: Vec::new(),
                })
            }
            E::UnresolvedRegex(it) => match &self.matching_columns(&it)?[..] {
                [only] => return Ok(only.clone()),
                _ => {
                    return Err(Error::new(
                        "INVALID_USAGE_OF_STAR_OR_REGEX",
                        "here a pattern must match exactly one column",
                    ));
                }
            },
            E::ExpressionString(it) => return parse_expression_in(&self.source_text(it.text)),
            E::UnresolvedFunction(it) => functions::call(
                &it.function_name,
                self.expressions(&it.arguments)?,
                it.is_distinct,
            )?,
            E::CallFunction(it) => {
                let name = name_parts(&it.function_name).join(".");
                Kind::call(&name, self.expressions(&it.arguments)?)
            }
            E::CommonInlineUserDefinedFunction(it) => {
                return self.python_call(it).map(Expression::from);
            }
            E::NamedArgumentExpression(it) => {
                Kind::NamedArgument(it.key.into(), self.expression(&it.value)?)
            }
            E::Alias(it) if it.name.is_empty() => return Err(malformed("an alias has no name")),
            E::Alias(it) => Kind::Alias(self.expression(&it.expr)?, names(&it.name)),
            E::Cast(it) => self.cast(&it)?,
            E::SortOrder(it) => return self.sort_order(&it),
            E::LambdaFunction(it) => {
                let parameters = it.arguments.iter().map(|it| it.values.join(".").into());
                Kind::Lambda(parameters.collect(), self.expression(&it.function)?)
            }
            E::Window(it) => self.window(&it)?,
            E::UnresolvedExtractValue(it) => Kind::Subscript(
                self.expression(&it.child)?,
                self.expression(&it.extraction)?,
            ),
            E::UpdateFields(it) => Kind::UpdateField {
                of: self.expression(&it.struct_expression)?,
                path: name_parts(&it.field_name),
                value: self
                    .optional_column(&it.value_expression)?
                    .map(Expression::from),
            },
            E::SubqueryExpression(it) => self.subquery_expression(&it)?,
            E::MergeAction(()) => return Err(Error::unsupported("MERGE")),
            E::TypedAggregateExpression(()) => {
                return Err(Error::unsupported("an aggregator in Scala"));
            }
            E::DirectShufflePartitionId(()) => return Err(Error::unsupported("`repartitionById`")),
            E::Extension(()) => {
                return Err(Error::unsupported("an expression of a Spark extension"));
            }
        };
        Ok(kind.into())
    }

    /// SQL that the present step was given. In a program, its errors point to the step's line.
    pub(super) fn source_text(&mut self, text: String) -> Arc<SourceText> {
        let origin = self.origin();
        let source = origin.span().map(|span| &span.source);
        Arc::new(SourceText {
            text,
            file: source.and_then(|it| it.file.clone()),
            lines_before: source.map_or(0, |it| it.lines_before),
            step: source.and_then(|it| it.step.clone()),
            ..SourceText::default()
        })
    }

    /// The frame that the column `name` was taken from.
    fn owner(&mut self, id: i64, name: &str) -> Result<DataFrame> {
        self.frame_by_id(id).ok_or_else(|| {
            let message = format!("`{name}` is a column of a DataFrame that is not an input here");
            Error::new("CANNOT_RESOLVE_DATAFRAME_COLUMN", message)
                .with_quoted_parameter("name", name)
        })
    }

    fn attribute(&mut self, it: &UnresolvedAttribute) -> Result<Expression> {
        let (name, parts) = (&it.unparsed_identifier, name_parts(&it.unparsed_identifier));
        match it.plan_id {
            // No frame lists the hidden column that tells of a row's file.
            Some(id) if !it.is_metadata_column() && &*parts[0] != "_metadata" => {
                // A mistake is reported only where the column is used, so that `drop` can ignore it.
                let column = self.owner(id, name).map(|frame| frame.col(name).into());
                Ok(column.unwrap_or_else(|error| Kind::Invalid(error).into()))
            }
            _ => Ok(Kind::Name(parts).into()),
        }
    }

    /// The columns that `colRegex` gives: a pattern stands in backticks, and anything else is a name.
    fn matching_columns(&mut self, it: &UnresolvedRegex) -> Result<Vec<Expression>> {
        let Some(pattern) = it
            .col_name
            .strip_prefix('`')
            .and_then(|it| it.strip_suffix('`'))
        else {
            return Ok(vec![Kind::Name(name_parts(&it.col_name)).into()]);
        };
        let frame = match (it.plan_id, self.step.inputs.first()) {
            (Some(id), _) => self.owner(id, pattern)?,
            (None, input) => input
                .ok_or_else(|| malformed("a pattern has no frame"))?
                .frame
                .clone(),
        };
        let regex = RegexBuilder::new(&format!("(?i)^(?:{pattern})$")).build();
        let regex = regex.map_err(|error| {
            Error::plain("the pattern of column names is not valid").with_detail(error.to_string())
        })?;
        let columns = frame.columns().into_iter().zip(frame.cols());
        let matching = columns.filter(|(name, _)| regex.is_match(name).unwrap_or(false));
        Ok(matching.map(|(_, column)| column.into()).collect())
    }

    fn cast(&mut self, it: &Cast) -> Result<Kind> {
        let to = match &it.data_type {
            Some(data_type) => type_of(data_type)?.without_declarations().into(),
            None => WrittenType::parse_type_or_columns(it.type_str())?,
        };
        let is_ansi = match it.eval_mode() {
            EvalMode::Ansi => true,
            EvalMode::Legacy => false,
            EvalMode::Try | EvalMode::Unspecified => self.session.settings().ansi,
        };
        if is_ansi != self.session.settings().ansi {
            return Err(Error::unsupported(
                "a cast in another mode than the session's",
            ));
        }
        Ok(Kind::Cast {
            value: self.expression(&it.expr)?,
            to,
            is_try: it.eval_mode() == EvalMode::Try,
        })
    }

    pub(super) fn sort_order(&mut self, it: &SortOrder) -> Result<Expression> {
        let descending = it.direction() == SortDirection::Descending;
        let nulls_first = match it.null_ordering() {
            NullOrdering::Unspecified => !descending,
            given => given == NullOrdering::First,
        };
        Ok(Kind::Ordered(
            self.expression(&it.child)?,
            Direction {
                descending,
                nulls_first,
            },
        )
        .into())
    }

    fn window(&mut self, it: &WindowExpression) -> Result<Kind> {
        let function = self.expression(&it.window_function)?;
        let Some(mut call) = function.without_alias().0.as_call().cloned() else {
            let message = "only an aggregate or a window function can be computed over a window";
            return Err(Error::new("UNSUPPORTED_EXPR_FOR_WINDOW", message));
        };
        let frame = it.frame_spec.as_ref().map(|frame| {
            Ok::<_, Error>(FrameSpec {
                is_range: frame.frame_type() == FrameType::Range,
                start: self.bound(&frame.lower, Bound::UnboundedPreceding)?,
                end: self.bound(&frame.upper, Bound::UnboundedFollowing)?,
            })
        });
        call.over = Some(Over::Spec(WindowSpec {
            frame: frame.transpose()?,
            partition_by: self.expressions(&it.partition_spec)?,
            order_by: it
                .order_spec
                .iter()
                .map(|it| self.sort_order(it))
                .collect::<Result<_>>()?,
        }));
        Ok(Kind::Call(call))
    }

    /// A distance is negative if it reaches back.
    fn bound(&mut self, theirs: &Option<FrameBoundary>, unbounded: Bound) -> Result<Bound> {
        Ok(match theirs {
            Some(it) if it.current_row.is_some() => Bound::CurrentRow,
            Some(it) if !it.value.is_empty() => Bound::Following(self.expression(&it.value)?),
            _ => unbounded,
        })
    }

    fn subquery_expression(&mut self, it: &SubqueryExpression) -> Result<Kind> {
        let query = Arc::new(query_of(&self.referenced_frame(it)?));
        Ok(match it.subquery_type() {
            SubqueryType::Scalar => Kind::Subquery(query),
            SubqueryType::Exists => Kind::Exists(query),
            SubqueryType::In => match &self.expressions(&it.in_subquery_values)?[..] {
                [value] => Kind::InQuery(value.clone(), query),
                values => Kind::InQuery(Kind::call("struct", values.to_vec()).into(), query),
            },
            SubqueryType::TableArg => self.table_argument(Arc::unwrap_or_clone(query), it)?,
            SubqueryType::Unknown => {
                return Err(Error::unsupported("a subquery of a later version of Spark"));
            }
        })
    }

    /// The frame of a subquery. It may read the columns of the present step's input, if that is one frame.
    pub(super) fn referenced_frame(&mut self, it: &SubqueryExpression) -> Result<DataFrame> {
        let relation = u32::try_from(it.plan_id)
            .ok()
            .and_then(|id| self.references.get(&id));
        let relation = relation
            .cloned()
            .ok_or_else(|| malformed("a subquery's relation is missing"))?;
        let outer = match &self.step.inputs[..] {
            [only] => Some(only.frame.clone()),
            _ => None,
        };
        self.subquery(outer.as_ref(), &relation)
    }
}
