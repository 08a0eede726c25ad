//! Rewrites a plan so that each row carries links: extra columns that name the rows it was made
//! from.
//!
//! Through filters, projections and joins, a row simply carries the file and the row number of each
//! of its input rows. Where one row is made from many, as by GROUP BY, it carries their key
//! instead, and the link holds a plan that finds them again from that key.

mod windows;

use std::rc::Rc;
use std::sync::Arc;

use tributary_plan::{
    Column, Comparison, DataType, Error, Expand, Expr, Filter, Generate, Join, JoinKind, Limit,
    Named, Node, Plan, Reference, Result, SetKind, SetOperation, Sort, Source, TableScan, View,
};

use super::{exprs, int, pairwise};

/// If the links of a step have more columns than this, its readers get only a row number in their
/// place. Otherwise each self-join in a chain of views would double the number of columns.
const MOST_LINK_COLUMNS: usize = 24;
/// A step's rows are also numbered if it takes more joins than this to follow its links forward.
/// Self-joins double that number too, even where GROUP BY keeps the links narrow.
const MOST_JOINS_TO_FOLLOW: usize = 16;

/// A rewritten plan. It gives the original plan's columns, and those of its links.
#[derive(Clone)]
pub(super) struct Traced {
    pub plan: Plan,
    pub links: Vec<Link>,
}

/// Columns by which a row names some of the rows that it was made from.
#[derive(Clone)]
pub(super) struct Link {
    /// The first column is null in a row that has no such link, as after an outer join.
    pub columns: Vec<Column>,
    pub target: Target,
}

/// What a link's columns refer to.
#[derive(Clone)]
pub(super) enum Target {
    /// A row of the input at this position in [`Annotator::inputs`]. The columns are the row's
    /// number and its file.
    Input(usize),
    /// A row of the step at this position in [`Annotator::steps`]. The columns are the step's key.
    Step(usize),
    /// All the rows that a lookup finds. The columns after the first are its parameters' values.
    Rows(Rc<Lookup>),
    /// No rows. The columns only tell apart the copies of one row, such as `explode` makes.
    Nothing,
}

/// A correlated plan that finds the rows behind one row, such as the members of a group. It reads
/// its parameters as outer columns.
pub(super) struct Lookup {
    pub parameters: Vec<Column>,
    pub traced: Traced,
}

/// A source that the traced plan scans.
pub(super) struct Input {
    pub name: Arc<str>,
    pub source: Arc<dyn Source>,
}

/// A view or a CTE that the traced plan reads. It is rewritten once for all its uses.
pub(super) struct Step {
    pub original: Arc<View>,
    /// The rewritten view, whose rows carry links.
    pub view: Arc<View>,
    pub links: Vec<Link>,
    /// The columns by which readers link to a row of this step. They are a row number if
    /// `is_numbered`, and otherwise a constant `true` followed by the columns of the step's own
    /// links.
    pub key: Vec<Column>,
    pub is_numbered: bool,
}

/// Rewrites plans, and collects the inputs and the steps that their links refer to.
#[derive(Default)]
pub(super) struct Annotator {
    pub inputs: Vec<Input>,
    /// Each step comes after the steps that it reads.
    pub steps: Vec<Step>,
}

pub(super) fn link_columns(links: &[Link]) -> Vec<Column> {
    links.iter().flat_map(|link| link.columns.clone()).collect()
}

/// Gives the plan's source, if the plan does nothing but read some of its columns.
pub(super) fn source_of(plan: &Plan) -> Option<&Arc<dyn Source>> {
    match plan.node() {
        Node::Scan(scan) => Some(&scan.source),
        Node::Project(project) if project.outputs.iter().all(Named::is_kept) => {
            source_of(&project.input)
        }
        _ => None,
    }
}

impl Input {
    /// Scans the source, and adds two columns: each row's number, and its file. The file is an
    /// empty string if the source has no files.
    pub fn with_positions(&self) -> Plan {
        let width = self.source.schema().len();
        let Some(source) = self.source.with_positions() else {
            let file = Named::new("file", Expr::literal("".into(), DataType::String));
            return Plan::scan(self.source.clone())
                .numbered(Vec::new(), Vec::new())
                .extend(vec![file]);
        };
        let scan = Plan::scan(source);
        let mut columns = scan.columns().to_vec();
        columns.swap(width, width + 1);
        scan.keep(&columns)
    }
}

impl Traced {
    fn unlinked(plan: &Plan) -> Self {
        Self {
            plan: plan.clone(),
            links: Vec::new(),
        }
    }

    pub fn filter(self, predicate: Expr) -> Self {
        let plan = self.plan.filter(predicate);
        Self { plan, ..self }
    }

    /// Links each row to the rows that the correlated plan `rows` gives for it. Each parameter is
    /// an outer column of that plan, with the expression that computes it from this plan's row.
    pub fn link_to(&mut self, rows: Traced, parameters: Vec<Named<Expr>>) {
        let is_given = |column: &&Column| parameters.iter().any(|given| given.column == **column);
        let outer = rows
            .plan
            .outer_columns()
            .iter()
            .filter(|column| !is_given(column));
        let outer: Vec<_> = outer.map(Named::kept).collect();
        let (parameters, values): (Vec<_>, Vec<_>) = parameters
            .into_iter()
            .chain(outer)
            .map(|it| (it.column, it.value))
            .unzip();
        let values = [Expr::boolean(true)].into_iter().chain(values);
        let added: Vec<_> = values.map(|value| Named::new("link", value)).collect();
        self.links.push(Link {
            columns: added.iter().map(|it| it.column.clone()).collect(),
            target: Target::Rows(Rc::new(Lookup {
                parameters,
                traced: rows,
            })),
        });
        self.plan = self.plan.extend(added);
    }

    /// Links each row to those of `rows` whose `their_keys` match this row's `own_keys`.
    fn link_by_key(
        &mut self,
        own_keys: &[Expr],
        comparison: Comparison,
        rows: Traced,
        their_keys: &[Expr],
    ) {
        let (parameters, columns) = parameters_for(own_keys);
        self.link_to(
            rows.filter(pairwise(comparison, their_keys, &columns)),
            parameters,
        );
    }
}

/// Makes a lookup parameter of each value. It gives the parameters, and their columns alone.
pub(super) fn parameters_for(values: &[Expr]) -> (Vec<Named<Expr>>, Vec<Column>) {
    let parameters = values
        .iter()
        .map(|value| Named::new("parameter", value.clone()));
    parameters
        .map(|parameter| (parameter.clone(), parameter.column))
        .unzip()
}

impl Annotator {
    /// Rewrites a plan so that its rows carry links.
    pub fn trace(&mut self, plan: &Plan) -> Result<Traced> {
        let mut traced = match plan.node() {
            Node::Scan(scan) => self.scan(scan),
            Node::Values(_) => Traced::unlinked(plan),
            Node::Reference(reference) => self.reference(reference)?,
            Node::Project(project) => {
                let Traced { plan: input, links } =
                    self.trace_with_subqueries(&project.input, plan)?;
                let kept = link_columns(&links);
                let outputs = project
                    .outputs
                    .iter()
                    .cloned()
                    .chain(kept.iter().map(Named::kept));
                return Ok(Traced {
                    plan: input.project(outputs.collect()),
                    links,
                });
            }
            Node::Aggregate(aggregate) => {
                let input = self.trace_with_subqueries(&aggregate.input, plan)?;
                let (own_keys, their_keys): (Vec<_>, Vec<_>) = aggregate
                    .keys
                    .iter()
                    .map(|key| (key.column.expr(), key.value.clone()))
                    .unzip();
                let mut groups = Traced::unlinked(plan);
                groups.link_by_key(&own_keys, Comparison::NullSafeEqual, input, &their_keys);
                return Ok(groups);
            }
            Node::Expand(expand) => return self.expand(plan, expand),
            Node::Filter(Filter { input, .. })
            | Node::Sort(Sort { input, .. })
            | Node::Limit(Limit { input, .. }) => {
                let input = self.trace(input)?;
                Traced {
                    plan: plan.with_input(input.plan),
                    ..input
                }
            }
            Node::Join(join) if matches!(join.kind, JoinKind::Semi | JoinKind::Anti) => {
                return self.semi_join(join);
            }
            Node::Join(join) => {
                let (left, right) = (self.trace(&join.left)?, self.trace(&join.right)?);
                Traced {
                    plan: left
                        .plan
                        .join(join.kind.clone(), &right.plan, join.condition.clone()),
                    links: [left.links, right.links].concat(),
                }
            }
            Node::Window(window) => windows::trace(window, self.trace(&window.input)?)?,
            Node::Generate(generate) => self.generate(generate)?,
            Node::MapRows(map) => {
                let what = format!("tracing rows through the function `{}`", map.mapper.name);
                return Err(Error::unsupported(what).at(plan.origin()));
            }
            Node::SetOperation(set) if set.kind == SetKind::UnionAll => self.union(set)?,
            Node::SetOperation(set) => self.set_operation(plan, set)?,
            Node::Recursion(_) | Node::PreviousRound(_) => {
                return Err(
                    Error::unsupported("tracing rows through a recursive CTE").at(plan.origin())
                );
            }
        };
        self.link_subqueries(&mut traced, plan)?;
        Ok(traced)
    }

    /// Traces the input of `node`, and links that to the node's subqueries. A projection or an
    /// aggregate needs the links below it, since its output may lack the columns that the
    /// subqueries read.
    fn trace_with_subqueries(&mut self, input: &Plan, node: &Plan) -> Result<Traced> {
        let mut traced = self.trace(input)?;
        self.link_subqueries(&mut traced, node)?;
        Ok(traced)
    }

    /// Links each row to the rows that the node's subqueries give for it. For `IN`, those are only
    /// the rows that match.
    fn link_subqueries(&mut self, traced: &mut Traced, node: &Plan) -> Result<()> {
        let subqueries = node.node().exprs().into_iter().flat_map(Expr::subqueries);
        for (values, subquery) in subqueries {
            traced.link_by_key(
                values,
                Comparison::Equal,
                self.trace(subquery)?,
                &exprs(subquery.columns()),
            );
        }
        Ok(())
    }

    /// Gives a source's position in `inputs`, and adds the source if it is new.
    pub fn input_number(&mut self, source: &Arc<dyn Source>, name: Option<&Arc<str>>) -> usize {
        let known = self
            .inputs
            .iter()
            .position(|input| Arc::ptr_eq(&input.source, source));
        known.unwrap_or_else(|| {
            self.inputs.push(Input {
                name: name.cloned().unwrap_or_else(|| source.describe().into()),
                source: source.clone(),
            });
            self.inputs.len() - 1
        })
    }

    fn scan(&mut self, scan: &TableScan) -> Traced {
        let number = self.input_number(&scan.source, None);
        let read = self.inputs[number].with_positions();
        let columns = read.columns()[scan.columns.len()..].to_vec();
        Traced {
            plan: read.renamed(&[&scan.columns[..], &columns].concat()),
            links: vec![Link {
                columns,
                target: Target::Input(number),
            }],
        }
    }

    fn reference(&mut self, reference: &Reference) -> Result<Traced> {
        let known = self
            .steps
            .iter()
            .position(|step| Arc::ptr_eq(&step.original, &reference.view));
        let number = known.map_or_else(|| self.add_step(&reference.view), Ok)?;
        let step = &self.steps[number];
        let width = reference.view.plan.columns().len();
        let key: Vec<Column> = step.key.iter().map(Column::fresh).collect();
        let added = key
            .iter()
            .cloned()
            .zip(width..)
            .map(|(column, value)| Named { column, value });
        Ok(Traced {
            plan: Plan::new(Node::Reference(Reference {
                view: step.view.clone(),
                columns: reference.columns.iter().cloned().chain(added).collect(),
            })),
            links: vec![Link {
                columns: key,
                target: Target::Step(number),
            }],
        })
    }

    /// Traces a view, and gives its position in `steps`. The traced view has the original's
    /// columns, then its key, and then any columns of its links that are not in the key.
    fn add_step(&mut self, original: &Arc<View>) -> Result<usize> {
        if let Some(source) = source_of(&original.plan) {
            self.input_number(source, Some(&original.name));
        }
        let Traced { plan, links } = self.trace(&original.plan)?;
        let linking = link_columns(&links);
        let is_numbered = linking.len() > MOST_LINK_COLUMNS
            || self.joins_to_follow(&links) > MOST_JOINS_TO_FOLLOW;
        let plan = match is_numbered {
            true => plan.numbered(Vec::new(), Vec::new()),
            false => plan.extend(vec![Named::new("link", Expr::boolean(true))]),
        };
        let first = &plan.columns()[plan.columns().len() - 1..];
        let view = Arc::new(View {
            name: original.name.clone(),
            plan: plan.keep(&[original.plan.columns(), first, &linking].concat()),
        });
        self.steps.push(Step {
            key: if is_numbered {
                first.to_vec()
            } else {
                [first, &linking].concat()
            },
            original: original.clone(),
            view,
            links,
            is_numbered,
        });
        Ok(self.steps.len() - 1)
    }

    /// Counts the joins that `forward` needs to follow these links from the inputs.
    fn joins_to_follow(&self, links: &[Link]) -> usize {
        let joins = |link: &Link| match &link.target {
            Target::Step(step) if !self.steps[*step].is_numbered => {
                self.joins_to_follow(&self.steps[*step].links)
            }
            Target::Input(_) | Target::Step(_) => 1,
            Target::Rows(lookup) => 1 + self.joins_to_follow(&lookup.traced.links),
            Target::Nothing => 0,
        };
        links.iter().map(joins).sum()
    }

    /// A semi join's row comes from its left row and all its matches. An anti join's has no
    /// matches, and comes from its left row alone.
    fn semi_join(&mut self, join: &Join) -> Result<Traced> {
        let mut left = self.trace(&join.left)?;
        left.plan = left
            .plan
            .join(join.kind.clone(), &join.right, join.condition.clone());
        if join.kind == JoinKind::Semi {
            let (condition, parameters) = guard_fallible_terms(&join.condition, &join.right);
            left.link_to(self.trace(&join.right.filter(condition))?, parameters);
        }
        Ok(left)
    }

    /// Grouping sets copy each row. Every copy keeps the links, and gets a number of its own.
    fn expand(&mut self, plan: &Plan, expand: &Expand) -> Result<Traced> {
        let Traced {
            plan: input,
            mut links,
        } = self.trace_with_subqueries(&expand.input, plan)?;
        let passed = exprs(&link_columns(&links));
        let projection =
            |(copy, own): (usize, &Vec<Expr>)| [own, &passed[..], &[int(copy)]].concat();
        let projections = expand
            .projections
            .iter()
            .enumerate()
            .map(projection)
            .collect();
        links
            .iter_mut()
            .flat_map(|link| &mut link.columns)
            .for_each(|column| *column = column.fresh());
        links.push(Link {
            columns: vec![Column::new("copy", DataType::Int)],
            target: Target::Nothing,
        });
        let columns = [expand.columns.clone(), link_columns(&links)].concat();
        Ok(Traced {
            plan: Plan::new(Node::Expand(Expand {
                input,
                columns,
                projections,
            })),
            links,
        })
    }

    fn generate(&mut self, generate: &Generate) -> Result<Traced> {
        let Traced {
            plan: input,
            mut links,
        } = self.trace(&generate.input)?;
        let position = generate
            .position
            .clone()
            .unwrap_or_else(|| Column::new("position", DataType::Int));
        let copy = Named::new("copy", position.expr());
        links.push(Link {
            columns: vec![copy.column.clone()],
            target: Target::Nothing,
        });
        let generate = Generate {
            input,
            position: Some(position),
            ..generate.clone()
        };
        Ok(Traced {
            plan: Plan::new(Node::Generate(generate)).extend(vec![copy]),
            links,
        })
    }

    /// Traces `UNION ALL`. The result has the links of all branches, and a row has nulls in those
    /// of the branches that it did not come from.
    fn union(&mut self, set: &SetOperation) -> Result<Traced> {
        let branches = set
            .inputs
            .iter()
            .map(|input| self.trace(input))
            .collect::<Result<Vec<_>>>()?;
        let mut links: Vec<Link> = branches
            .iter()
            .flat_map(|branch| branch.links.clone())
            .collect();
        let all = link_columns(&links);
        let padded = |(input, branch): (&Plan, &Traced)| {
            let own = branch.plan.column_ids();
            let link = |column: &Column| match own.contains(&column.id) {
                true => Named::kept(column),
                false => Named::new("link", Expr::null(column.data_type.clone())),
            };
            branch.plan.project(
                input
                    .columns()
                    .iter()
                    .map(Named::kept)
                    .chain(all.iter().map(link))
                    .collect(),
            )
        };
        let inputs = set.inputs.iter().zip(&branches).map(padded).collect();
        links
            .iter_mut()
            .flat_map(|link| &mut link.columns)
            .for_each(|column| *column = column.fresh());
        let columns = [set.columns.clone(), link_columns(&links)].concat();
        Ok(Traced {
            plan: Plan::new(Node::SetOperation(SetOperation {
                kind: set.kind,
                inputs,
                columns,
            })),
            links,
        })
    }

    /// Links a row of INTERSECT to the equal rows of both sides, and a row of EXCEPT to those of
    /// the left side.
    fn set_operation(&mut self, plan: &Plan, set: &SetOperation) -> Result<Traced> {
        let sides = if matches!(set.kind, SetKind::Except | SetKind::ExceptAll) {
            1
        } else {
            2
        };
        let mut traced = Traced::unlinked(plan);
        for side in &set.inputs[..sides] {
            let (own_keys, their_keys) = (exprs(&set.columns), exprs(side.columns()));
            traced.link_by_key(
                &own_keys,
                Comparison::NullSafeEqual,
                self.trace(side)?,
                &their_keys,
            );
        }
        Ok(traced)
    }
}

/// Keeps a semi join's condition from failing on rows that the join itself never tested.
///
/// In a lookup, the optimizer would apply a term that reads only `right` to all of that side's
/// rows, including those that match no left row. So a term that can fail is made to depend on a
/// parameter, which is always true. This gives the new condition, and the parameter if it is used.
fn guard_fallible_terms(condition: &Expr, right: &Plan) -> (Expr, Vec<Named<Expr>>) {
    let (is_paired, own) = (
        Named::new("paired", Expr::boolean(true)),
        right.column_ids(),
    );
    let is_risky = |term: &Expr| term.can_fail() && term.reads_only(&own);
    if !condition.conjuncts().iter().any(is_risky) {
        return (condition.clone(), Vec::new());
    }
    let guarded = |term: &Expr| match is_risky(term) {
        true => (is_paired.column.expr()).choose(term.clone(), Expr::boolean(false)),
        false => term.clone(),
    };
    let condition = Expr::all(condition.conjuncts().iter().map(guarded));
    (condition, vec![is_paired])
}
