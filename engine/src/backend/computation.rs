//! Plans that are being computed, by our executor or by a backend.

use std::sync::Arc;

use tributary_exec::Execution;
use tributary_plan::{Batch, Flow, Plan, ReadFacts, Result, Source, Staged};

use super::Backend;
use crate::Session;

pub(crate) enum Computation {
    Here(Execution),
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
        Execution::new(session.runtime(), &roots, settings).map(Self::Here)
    }

    pub fn stream(
        &self,
        root: usize,
        consume: &mut (dyn FnMut(Batch) -> Result<Flow> + Send),
    ) -> Result<()> {
        match self {
            Self::Here(execution) => execution.stream(root, consume),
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
            Self::Here(execution) => execution.write(root, staged),
            Self::Elsewhere(..) => self.stream(root, &mut |batch| {
                staged.encode(&[batch])?.append().map(|()| Flow::Continue)
            }),
        }
    }

    pub fn reads(&self) -> Vec<(Arc<dyn Source>, ReadFacts)> {
        match self {
            Self::Here(execution) => execution.reads(),
            Self::Elsewhere(..) => Vec::new(),
        }
    }
}
