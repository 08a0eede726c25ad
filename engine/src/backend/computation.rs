//! Plans that are being computed, by our executor or by a backend.

use std::sync::Arc;

use tributary_exec::Execution;
use tributary_plan::{
    Batch, DatasetName, Flow, Node, Plan, Read, ReadFacts, Result, Source, Staged,
};

use super::Backend;
use crate::Session;

pub(crate) enum Computation {
    /// With the optimized plans.
    Here(Execution, Vec<Plan>),
    Elsewhere(Arc<dyn Backend>, Session, Vec<Plan>),
}

impl Computation {
    pub fn new(session: &Session, roots: &[Plan]) -> Result<Self> {
        if let Some(backend) = session.backend()
            && roots.iter().any(|root| backend.holds(root))
        {
            return Ok(Self::Elsewhere(
                backend.clone(),
                session.clone(),
                roots.to_vec(),
            ));
        }
        let settings = session.settings();
        let roots = tributary_optimizer::optimize(roots, &settings)?;
        Ok(Self::Here(
            Execution::new(session.runtime(), &roots, settings)?,
            roots,
        ))
    }

    pub fn stream(
        &self,
        root: usize,
        consume: &mut (dyn FnMut(Batch) -> Result<Flow> + Send),
    ) -> Result<()> {
        match self {
            Self::Here(execution, _) => execution.stream(root, consume),
            Self::Elsewhere(backend, session, roots) => {
                backend.rows(session, &roots[root], consume)
            }
        }
    }

    pub fn collect(&self, root: usize) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        self.stream(root, &mut |batch| {
            batches.push(batch);
            Ok(Flow::Continue)
        })?;
        Ok(batches)
    }

    pub fn write(&self, root: usize, staged: &dyn Staged) -> Result<()> {
        match self {
            _ if staged.computed_nulls().is_some() => Ok(()),
            Self::Here(execution, _) => execution.write(root, staged),
            Self::Elsewhere(..) => self.stream(root, &mut |batch| {
                staged.encode(&[batch])?.append().map(|()| Flow::Continue)
            }),
        }
    }

    /// The scans of a dataset's latest version behind one root, with the filters that they apply.
    pub fn scans_of(&self, root: usize, dataset: &DatasetName) -> Vec<Read> {
        let mut reads = Vec::new();
        if let Self::Here(_, roots) = self {
            roots[root].walk_with_views(&mut |plan| {
                if let Node::Scan(scan) = plan.node()
                    && scan.source.dataset().as_ref() == Some(dataset)
                    && !scan.source.is_time_travel()
                {
                    reads.push(Read::of(scan));
                }
            });
        }
        reads
    }

    pub fn reads(&self) -> Vec<(Arc<dyn Source>, ReadFacts)> {
        match self {
            Self::Here(execution, _) => execution.reads(),
            Self::Elsewhere(..) => Vec::new(),
        }
    }
}
