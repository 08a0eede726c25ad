//! Joins, and which columns are in scope after each kind.

use tributary_plan::{
    Comparison, Error, Expr, HashSet, JoinKind, Named, Node, Origin, Plan, Result, quoted_name,
};

use super::binder::{Binder, Clause};
use super::generator::is_generator;
use super::subquery::with_sparks_in;
use super::{Relation, Resolver};
use crate::ast::relation::{Attribute, Attributes};
use crate::ast::{JoinCriteria, LateralView, Name, Table, TableKind, same_name};

impl Resolver<'_> {
    /// Joins two relations, which must share no column id.
    pub fn join(
        &mut self,
        left: &Relation,
        kind: &JoinKind,
        right: &Relation,
        criteria: &JoinCriteria,
        origin: &Origin,
    ) -> Result<Relation> {
        self.join_in_chain(left, kind, right, criteria, false, origin)
    }

    /// `is_reordered` says that this is one of several inner joins in a row. Spark reorders those,
    /// and then makes a filter of each term of their conditions that has a subquery.
    pub(super) fn join_in_chain(
        &mut self,
        left: &Relation,
        kind: &JoinKind,
        right: &Relation,
        criteria: &JoinCriteria,
        is_reordered: bool,
        origin: &Origin,
    ) -> Result<Relation> {
        let both = left.attributes.iter().chain(&*right.attributes);
        let both: Attributes = both.cloned().collect();
        let condition = match criteria {
            JoinCriteria::None => Expr::boolean(true),
            JoinCriteria::On(condition) => {
                let sides = [left.plan.clone(), right.plan.clone()];
                let mut binder = Binder::new(self, both.clone(), Clause::Plain);
                binder.is_join_condition = true;
                if matches!(kind, JoinKind::Left | JoinKind::Anti | JoinKind::Full) {
                    binder.join_sides = sides.to_vec();
                }
                match binder.condition(condition)? {
                    condition if is_reordered => condition,
                    condition => with_sparks_in(condition, kind, &sides, self.settings),
                }
            }
            JoinCriteria::Using(names) => return self.join_using(left, kind, right, names, origin),
            JoinCriteria::Natural => {
                let is_shared = |name: &Name| right.visible().any(|a| same_name(&a.name, name));
                let names = left.visible().map(|attribute| attribute.name.clone());
                let mut seen = HashSet::default();
                let names = names.filter(|it| is_shared(it) && seen.insert(it.to_lowercase()));
                let names = Vec::from_iter(names);
                return self.join_using(left, kind, right, &names, origin);
            }
        };
        let plan = left.plan.join(kind.clone(), &right.plan, condition);
        let attributes = match kind {
            JoinKind::Semi | JoinKind::Anti => left.attributes.clone(),
            _ => both,
        };
        Relation { plan, attributes }.at(origin).within_limits()
    }

    /// Resolves a join with `USING`. Each key appears once, before the other columns. Each side's
    /// own key can still be reached by its qualified name.
    fn join_using(
        &mut self,
        left: &Relation,
        kind: &JoinKind,
        right: &Relation,
        names: &[Name],
        origin: &Origin,
    ) -> Result<Relation> {
        let (mut lefts, mut rights) = (left.attributes.to_vec(), right.attributes.to_vec());
        let (mut keys, mut merged, mut conjuncts) = (Vec::new(), Vec::new(), Vec::new());
        for name in names {
            let is_twice = |side: &Relation| {
                side.visible()
                    .filter(|it| same_name(&it.name, name))
                    .count()
                    > 1
            };
            if is_twice(left) && is_twice(right) {
                let message = format!("both sides of the join have several columns `{name}`");
                return Err(
                    Error::new("AMBIGUOUS_REFERENCE", message).with_name_parameter("name", [name])
                );
            }
            let left_at = key_position(&lefts, name, "left")?;
            let right_at = key_position(&rights, name, "right")?;
            let (a, b) = (lefts[left_at].column.expr(), rights[right_at].column.expr());
            let equal = self.compare(a.clone(), Comparison::Equal, b.clone())?;
            conjuncts.push(equal.at(origin));
            (lefts[left_at].is_hidden, rights[right_at].is_hidden) = (true, true);
            let key = match kind {
                JoinKind::Full => {
                    let either = self.call("coalesce", vec![a, b])?.at(origin);
                    merged.push(Named::new(lefts[left_at].name.clone(), either));
                    Attribute::new(&merged[merged.len() - 1].column)
                }
                JoinKind::Right => rights.remove(right_at),
                _ => lefts.remove(left_at),
            };
            keys.push(Attribute {
                is_hidden: false,
                ..key
            });
        }
        if matches!(kind, JoinKind::Semi | JoinKind::Anti) {
            rights.clear();
        }
        let condition = Expr::all(conjuncts).at(origin);
        let plan = left.plan.join(kind.clone(), &right.plan, condition);
        let plan = plan.at(origin).extend(merged).at(origin);
        let attributes = keys.into_iter().chain(lefts).chain(rights).collect();
        Relation { plan, attributes }.within_limits()
    }

    /// With no condition, Spark takes a join with a generator for a `LATERAL VIEW`. So even a left
    /// join drops the rows whose list is empty.
    pub(super) fn lateral_join(
        &mut self,
        left: &Relation,
        kind: &JoinKind,
        table: &Table,
        criteria: &JoinCriteria,
        origin: &Origin,
    ) -> Result<Relation> {
        if !matches!(kind, JoinKind::Inner | JoinKind::Left) {
            let message = "a LATERAL join must be an inner, cross or left join";
            return Err(Error::new("INVALID_LATERAL_JOIN_TYPE", message));
        }
        if let TableKind::Function(name, args) = &table.kind
            && is_generator(name)
            && matches!(criteria, JoinCriteria::None)
        {
            let alias = table.alias.as_ref();
            let view = LateralView {
                outer: false,
                function: name.clone(),
                args: args.clone(),
                alias: alias.map(|alias| alias.name.clone()),
                columns: alias.map_or(Vec::new(), |alias| alias.columns.clone()),
            };
            return self.lateral_view(left, &view, origin);
        }
        let right = self.inside(left.attributes.clone(), |resolver| resolver.table(table))?;
        let is_view = matches!(criteria, JoinCriteria::None) && is_bare_generator(&right.plan);
        let kind = if is_view { &JoinKind::Inner } else { kind };
        self.join(left, kind, &right, criteria, origin)
    }
}

/// Whether it only selects from a generator, as `SELECT explode(list)` does.
fn is_bare_generator(plan: &Plan) -> bool {
    match plan.node() {
        Node::Project(project) => is_bare_generator(&project.input),
        Node::Generate(generate) => {
            matches!(generate.input.node(), Node::Values(values) if values.columns.is_empty())
        }
        _ => false,
    }
}

/// As in Spark, the first of several columns of that name is the key.
fn key_position(attributes: &[Attribute], name: &str, side: &str) -> Result<usize> {
    let visible = || attributes.iter().enumerate().filter(|(_, a)| !a.is_hidden);
    match visible().find(|(_, attribute)| same_name(&attribute.name, name)) {
        Some((position, _)) => Ok(position),
        None => {
            let message = format!("the {side} side of the join has no column `{name}`");
            let mut names = Vec::from_iter(visible().map(|(_, it)| quoted_name([&it.name])));
            names.sort();
            let error = Error::new("UNRESOLVED_USING_COLUMN_FOR_JOIN", message)
                .with_name_parameter("colName", [name])
                .with_parameter("side", side)
                .with_parameter("suggestion", names.join(", "));
            Err(error.suggesting(name, visible().map(|(_, attribute)| &attribute.name)))
        }
    }
}
