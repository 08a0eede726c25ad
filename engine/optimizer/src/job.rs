//! A job's output plans, called roots, and the views that they share, as one graph.
//!
//! While the rules run, a reference keeps pointing at its view as it was resolved, and the view's
//! current plan is looked up here. A rule may drop some of a view's columns, but keeps the ids of
//! the others.

use std::sync::Arc;

use tributary_plan::{Column, Expr, HashMap, Layout, Named, Node, Plan, Reference, Result, View};

use crate::walk::{rewrite_exprs, try_rewrite_nodes};

/// Identifies a view by its address, which is unique for as long as something holds the view.
pub(crate) type ViewKey = *const View;

pub(crate) struct Job {
    pub roots: Vec<Plan>,
    /// The views in dependency order: each comes after all the views that it uses.
    pub views: Vec<Arc<View>>,
    plans: HashMap<ViewKey, Plan>,
}

/// Pairs each of a reference's columns with the view's column that it stands for.
pub(crate) fn view_columns(reference: &Reference) -> impl Iterator<Item = (&Column, &Column)> {
    let columns = reference.columns.iter();
    columns.map(|column| (&column.column, &reference.view.plan.columns()[column.value]))
}

impl Job {
    pub fn new(roots: &[Plan]) -> Self {
        let mut job = Self {
            roots: roots.to_vec(),
            views: Vec::new(),
            plans: HashMap::default(),
        };
        job.find_views();
        job
    }

    pub fn plan_of(&self, view: &Arc<View>) -> &Plan {
        &self.plans[&Arc::as_ptr(view)]
    }

    pub fn set_plan(&mut self, view: &Arc<View>, plan: Plan) {
        self.plans.insert(Arc::as_ptr(view), plan);
    }

    /// Registers the views that a rule has made, and forgets those that nothing uses any more.
    pub fn find_views(&mut self) {
        let known = std::mem::take(&mut self.plans);
        let _alive = std::mem::take(&mut self.views);
        for root in self.roots.clone() {
            self.find_views_in(&root, &known);
        }
    }

    fn find_views_in(&mut self, plan: &Plan, known: &HashMap<ViewKey, Plan>) {
        plan.walk(&mut |plan| {
            if let Node::Reference(Reference { view, .. }) = plan.node()
                && !self.plans.contains_key(&Arc::as_ptr(view))
            {
                let plan = known.get(&Arc::as_ptr(view)).unwrap_or(&view.plan);
                self.find_views_in(plan, known);
                self.set_plan(view, plan.clone());
                self.views.push(view.clone());
            }
        });
    }

    /// Rewrites each view's plan and then each root, so that the views a plan uses have been
    /// rewritten before it.
    pub fn rewrite(&mut self, mut rewrite: impl FnMut(&Plan, &Job) -> Result<Plan>) -> Result<()> {
        for view in self.views.clone() {
            let plan = rewrite(self.plan_of(&view), self)?;
            self.set_plan(&view, plan);
        }
        self.roots = self
            .roots
            .iter()
            .map(|root| rewrite(root, self))
            .collect::<Result<_>>()?;
        Ok(())
    }

    /// Applies a rule to every node, inputs first.
    pub fn rewrite_nodes(&mut self, rule: impl Fn(&Plan) -> Option<Plan>) -> Result<()> {
        self.try_rewrite_nodes(|plan| Ok(rule(plan)))
    }

    pub fn try_rewrite_nodes(
        &mut self,
        rule: impl Fn(&Plan) -> Result<Option<Plan>>,
    ) -> Result<()> {
        self.rewrite(|plan, _| try_rewrite_nodes(plan, &mut |plan| rule(plan)))
    }

    /// Applies a rule to every expression, arguments first.
    pub fn rewrite_exprs(&mut self, rule: impl Fn(&Expr) -> Option<Expr>) -> Result<()> {
        self.rewrite_nodes(|plan| Some(rewrite_exprs(plan, &rule)))
    }

    /// The roots, with references to the views as they are now.
    pub fn linked_roots(&self) -> Vec<Plan> {
        let mut linked: HashMap<ViewKey, Arc<View>> = HashMap::default();
        for view in &self.views {
            let plan = link(self.plan_of(view), &linked);
            let name = view.name.clone();
            linked.insert(Arc::as_ptr(view), Arc::new(View { name, plan }));
        }
        self.roots.iter().map(|root| link(root, &linked)).collect()
    }
}

fn link(plan: &Plan, linked: &HashMap<ViewKey, Arc<View>>) -> Plan {
    if linked.is_empty() {
        return plan.clone();
    }
    crate::walk::rewrite_nodes(plan, &mut |plan| {
        let Node::Reference(reference) = plan.node() else {
            return None;
        };
        let view = linked[&Arc::as_ptr(&reference.view)].clone();
        let positions: Layout = view
            .plan
            .columns()
            .iter()
            .map(|column| column.id)
            .zip(0..)
            .collect();
        let columns = view_columns(reference).map(|(own, in_view)| Named {
            column: own.clone(),
            value: positions[&in_view.id],
        });
        let columns = columns.collect();
        Some(plan.with_node(Node::Reference(Reference { view, columns })))
    })
}
