//! What a name means: a lambda's parameter, a column, an alias, or a column of an outer query.

use tributary_functions::extract;
use tributary_plan::{
    DataType, Error, Expr, FileColumn, HashSet, HashSetExt, Result, by_similarity, quoted_name,
};

use super::binder::Output;
use super::binder::{Binder, Clause};
use super::stored::temporary_in_stored;
use super::{Relation, Resolver, string};
use crate::ast::relation::{Attribute, Attributes};
use crate::ast::{Expression, Kind, Mark, Name, same_name};

/// Functions that may be written without parentheses, unless a column has the name.
const BARE_FUNCTIONS: [&str; 8] = [
    "current_time",
    "current_date",
    "current_timestamp",
    "current_user",
    "localtime",
    "session_user",
    "user",
    "grouping__id",
];

pub(super) fn is_bare_function(parts: &[Name]) -> bool {
    matches!(parts, [name] if BARE_FUNCTIONS.iter().any(|bare| same_name(bare, name)))
}

/// The position of an attribute, and the parts of the name that are left for its fields.
type Found<'n> = Option<(usize, &'n [Name])>;

/// Finds the attribute that a name refers to. As in Spark, `table.column` takes precedence over
/// `column.field`.
pub(super) fn find<'n>(attributes: &Attributes, parts: &'n [Name]) -> Result<Found<'n>> {
    for length in (1..parts.len()).rev() {
        let (table, name) = (&parts[..length], &parts[length]);
        if let Some(position) = only_match(attributes.named(name), parts, |it| it.is_in(table))? {
            return Ok(Some((position, &parts[length + 1..])));
        }
    }
    let position = only_match(attributes.named(&parts[0]), parts, |it| !it.is_hidden)?;
    Ok(position.map(|position| (position, &parts[1..])))
}

pub(super) fn visible_position(relation: &Relation, name: &Name) -> Result<usize> {
    let parts = std::slice::from_ref(name);
    match find(&relation.attributes, parts)? {
        Some((position, _)) => Ok(position),
        None => Err(unresolved_column(parts, relation.visible())),
    }
}

fn only_match(
    candidates: Vec<(usize, &Attribute)>,
    parts: &[Name],
    matches: impl Fn(&Attribute) -> bool,
) -> Result<Option<usize>> {
    let mut found = candidates.into_iter().filter(|(_, it)| matches(it));
    let Some((position, first)) = found.next() else {
        return Ok(None);
    };
    match found.find(|(_, other)| other.column != first.column && !other.is_repeat) {
        None => Ok(Some(position)),
        Some((_, other)) => {
            let (name, a, b) = (parts.join("."), first.full_name(), other.full_name());
            let message = format!("`{name}` is ambiguous: it could be `{a}` or `{b}`");
            let mut candidates = [first, other].map(quoted_full_name);
            candidates.sort();
            Err(Error::new("AMBIGUOUS_REFERENCE", message)
                .with_name_parameter("name", parts)
                .with_parameter("referenceNames", format!("[{}]", candidates.join(", "))))
        }
    }
}

impl Binder<'_, '_> {
    pub fn name(&mut self, parts: &[Name]) -> Result<Expr> {
        let Some((base, fields)) = self.base_of_name(parts)? else {
            if let Some(metadata) = self.file_metadata(parts) {
                return metadata;
            }
            if !is_bare_function(parts) {
                return Err(self.unresolved(parts));
            }
            let name = parts[0].to_lowercase().replace("__", "_");
            return self.bind(&Kind::call(&name, Vec::new()).into());
        };
        let field = |value, name: &Name| extract::field(value, name, self.settings());
        fields.iter().try_fold(base, field)
    }

    /// Resolves `_metadata`, the hidden column that tells of a row's file, or a field of it.
    fn file_metadata(&self, parts: &[Name]) -> Option<Result<Expr>> {
        let at = parts.iter().position(|it| same_name(it, "_metadata"))?;
        self.input.iter().find(|it| it.is_in(&parts[..at]))?;
        let of_file = FileColumn::Metadata.call();
        let field = |value, name: &Name| extract::field(value, name, self.settings());
        Some(match &parts[at + 1..] {
            [only] if same_name(only, "row_index") => Ok(FileColumn::RowIndex.call()),
            [] if let DataType::Struct(fields) = of_file.data_type() => {
                let named = fields.iter().enumerate();
                let args = named.flat_map(|(at, it)| [string(&it.name), of_file.field(at)]);
                let args = args.chain([string("row_index"), FileColumn::RowIndex.call()]);
                self.resolver.call("named_struct", args.collect())
            }
            fields => fields.iter().try_fold(of_file, field),
        })
    }

    fn base_of_name<'n>(&self, parts: &'n [Name]) -> Result<Option<(Expr, &'n [Name])>> {
        let mut parameters = self.lambda_parameters.iter().rev();
        if let Some(parameter) = parameters.find(|column| same_name(&column.name, &parts[0])) {
            return Ok(Some((parameter.expr(), &parts[1..])));
        }
        let in_input = find(&self.input, parts);
        let aliases_first = !self.in_aggregate
            && match (self.clause, &in_input) {
                // A qualified name is never an alias.
                (_, Ok(Some((_, fields)))) if fields.len() + 1 < parts.len() => false,
                (Clause::OrderBy, _) => true,
                (Clause::Having { .. } | Clause::Qualify, Err(_)) => true,
                (Clause::Having { aliases_first }, Ok(Some((position, _)))) => {
                    aliases_first && !self.plain_keys.contains(&self.input[*position].column.id)
                }
                _ => false,
            };
        let sees_aliases = self.clause != Clause::GroupBy
            || !self
                .settings()
                .is_set_to("spark.sql.groupByAliases", "false");
        if (aliases_first || sees_aliases && matches!(in_input, Ok(None)))
            && let Some(output) = self.output_named(&parts[0])?
        {
            return Ok(Some((self.use_of_output(output)?, &parts[1..])));
        }
        if let Some((position, fields)) = in_input? {
            return Ok(Some((self.input[position].column.expr(), fields)));
        }
        let mut keys = self.keys_of_sets.iter();
        if self.clause == Clause::OrderBy
            && let Some((_, key)) = keys.find(|(text, _)| same_name(text, &parts[0]))
        {
            return Ok(Some((key.clone(), &parts[1..])));
        }
        for scope in self.resolver.outer_scopes.iter().rev() {
            if let Some((position, fields)) = find(scope, parts)? {
                return Ok(Some((scope[position].column.expr(), fields)));
            }
        }
        match self.resolver.catalog.variable(parts) {
            Some(_) if self.resolver.home.is_some() => {
                Err(temporary_in_stored("variable", &parts.join(".")))
            }
            Some(((value, data_type), length)) => {
                Ok(Some((Expr::literal(value, data_type), &parts[length..])))
            }
            None => Ok(None),
        }
    }

    /// Whether the input or the select list has the name, even ambiguously.
    pub fn has_own_column(&self, parts: &[Name]) -> bool {
        !matches!(find(&self.input, parts), Ok(None))
            || !matches!(self.output_named(&parts[0]), Ok(None))
    }

    fn output_named(&self, name: &str) -> Result<Option<&Output>> {
        let outputs = self.outputs.iter();
        let mut found = outputs.filter(|output| same_name(&output.attribute.name, name));
        let first = found.next();
        // In GROUP BY, Spark takes the first of several.
        if self.clause != Clause::GroupBy
            && first.is_some_and(|first| found.any(|other| other.value != first.value))
        {
            let class = match self.clause {
                Clause::Select => "AMBIGUOUS_LATERAL_COLUMN_ALIAS",
                _ => "AMBIGUOUS_REFERENCE",
            };
            let message = format!("the select list has several columns `{name}`");
            return Err(Error::new(class, message).with_name_parameter("name", [name]));
        }
        Ok(first)
    }

    /// Resolves a reference to an alias of the select list. A clause that runs after the select
    /// list reads the alias's column. Any other gets a copy of its expression.
    pub fn use_of_output(&self, output: &Output) -> Result<Expr> {
        let is_nested = self.in_aggregate || self.in_window;
        match self.clause {
            Clause::Select if is_nested => Err(Error::unsupported(format!(
                "using the alias `{}` in an aggregate or a window of the same select list",
                output.attribute.name
            ))),
            Clause::Select | Clause::Qualify | Clause::OrderBy if !is_nested => {
                Ok(output.attribute.column.expr())
            }
            _ => Ok(output.expanded.clone()),
        }
    }

    /// Finds the column with this mark. If several have it, the one derived in the fewest steps
    /// wins: in `a.join(a.filter(..))`, that is `a`'s own. A numbered frame follows Spark Connect,
    /// where a subquery's own columns come before those of the queries around it.
    pub fn marked(&self, mark: Mark, name: &str) -> Result<Expr> {
        let outer = self.resolver.outer_scopes.iter().rev();
        let mut by_scope = [&self.input].into_iter().chain(outer).map(|scope| {
            let copies = scope
                .iter()
                .filter_map(|it| Some((it.distance_from(mark)?, it)));
            Vec::from_iter(copies)
        });
        let copies = match mark.is_numbered() {
            true => by_scope.find(|it| !it.is_empty()).unwrap_or_default(),
            false => by_scope.flatten().collect(),
        };
        let Some(&(nearest, found)) = copies.iter().min_by_key(|(distance, _)| distance) else {
            let message = format!("`{name}` is a column of a DataFrame that is not an input here");
            return Err(Error::new("CANNOT_RESOLVE_DATAFRAME_COLUMN", message));
        };
        // As in Spark Connect, a numbered frame wins only if it is itself a side of the join.
        let is_rival = |(distance, other): &(usize, &Attribute)| {
            let is_side = || nearest == found.frames_in_common(other);
            other.column != found.column
                && (*distance == nearest || mark.is_numbered() && !is_side())
        };
        if copies.iter().any(is_rival) {
            let message = format!("`{name}` is a column of both sides of a join");
            let help = "give each side its own frame with `alias`, and take the column from that";
            return Err(Error::new("AMBIGUOUS_COLUMN_REFERENCE", message).with_help(help));
        }
        Ok(found.column.expr())
    }

    /// If the expression is just a column of the input, returns that column's position.
    pub fn position_of(&self, expression: &Expression) -> Option<usize> {
        match expression.kind() {
            Kind::Position(position) => Some(*position),
            Kind::Marked(mark, name) => {
                let column = self.marked(*mark, name).ok()?;
                self.input.iter().position(|it| {
                    Some(&it.column) == column.as_column() && it.distance_from(*mark).is_some()
                })
            }
            Kind::Name(parts) => match find(&self.input, parts) {
                Ok(Some((position, []))) => Some(position),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn unresolved(&self, parts: &[Name]) -> Error {
        let scopes = self.resolver.outer_scopes.iter().rev();
        let attributes = [&self.input].into_iter().chain(scopes);
        let attributes = attributes.flat_map(|scope| scope.iter());
        let outputs = self.outputs.iter().map(|output| &output.attribute);
        unresolved_column(parts, attributes.chain(outputs))
    }
}

fn quoted_full_name(attribute: &Attribute) -> String {
    quoted_name(attribute.qualifier.iter().chain([&attribute.name]))
}

fn unresolved_column<'a>(parts: &[Name], known: impl Iterator<Item = &'a Attribute>) -> Error {
    const LISTED: usize = 8;
    const PROPOSED: usize = 5;
    let spell = |attribute: &Attribute| match parts {
        [_] => attribute.name.to_string(),
        _ => attribute.full_name(),
    };
    let mut seen = HashSet::new();
    let known = Vec::from_iter(known.filter(|attribute| seen.insert(spell(attribute))));
    let names = Vec::from_iter(known.iter().map(|attribute| spell(attribute)));
    let name = parts.join(".");
    let message = format!("there is no column `{name}`");
    if names.is_empty() {
        return Error::new("UNRESOLVED_COLUMN.WITHOUT_SUGGESTION", message)
            .with_name_parameter("objectName", parts);
    }
    let listed = names[..names.len().min(LISTED)].join("`, `");
    let more = if names.len() > LISTED { ", ..." } else { "" };
    let quoted = known.iter().map(|attribute| match parts {
        [_] => quoted_name([&attribute.name]),
        _ => quoted_full_name(attribute),
    });
    let mut proposal = by_similarity(&quoted_name(parts), quoted);
    proposal.truncate(PROPOSED);
    Error::new("UNRESOLVED_COLUMN.WITH_SUGGESTION", message)
        .with_name_parameter("objectName", parts)
        .with_parameter("proposal", proposal.join(", "))
        .with_help(format!("the columns are `{listed}`{more}"))
        .suggesting(&name, names)
}

impl Relation {
    /// A name of this relation, as an expression that keeps its meaning after a join.
    pub fn column(&self, parts: &[Name]) -> Result<Expression> {
        let Some((position, fields)) = find(&self.attributes, parts)? else {
            return Err(unresolved_column(parts, self.visible()));
        };
        let attribute = &self.attributes[position];
        let column = match attribute.latest_mark() {
            Some(mark) => Kind::Marked(mark, parts[parts.len() - fields.len() - 1].clone()),
            None => Kind::Name(parts[..parts.len() - fields.len()].to_vec()),
        };
        let field = |value: Expression, name: &Name| Kind::Field(value, name.clone()).into();
        Ok(fields.iter().fold(column.into(), field))
    }
}

impl Relation {
    /// Each column's name, and an expression that keeps its meaning after a join.
    pub fn marked_columns(&self) -> impl Iterator<Item = (&Name, Expression)> {
        self.visible().filter_map(|it| {
            let column = Kind::Marked(it.latest_mark()?, it.name.clone());
            Some((&it.name, column.into()))
        })
    }
}

impl Resolver<'_> {
    /// The columns of [`Relation::columns`] but those given. One that is not there is passed over.
    pub fn columns_except(&mut self, input: &Relation, dropped: &[Expression]) -> Vec<Expression> {
        let binder = Binder::new(self, input.attributes.clone(), Clause::Plain);
        let is_dropped = |(name, column): &(&Name, Expression)| {
            dropped.iter().any(|dropped| match dropped.kind() {
                Kind::Name(parts) if parts.len() == 1 => same_name(&parts[0], name),
                _ => binder.position_of(dropped) == binder.position_of(column),
            })
        };
        let kept = input.columns().filter(|column| !is_dropped(column));
        kept.map(|(_, column)| column).collect()
    }
}
