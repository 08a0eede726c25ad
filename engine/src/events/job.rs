//! Names a run's job and its parent runs, as OpenLineage's settings and variables ask.

use tributary_lineage::RunEvent;
use tributary_lineage::facets::{OtherRun, Parent};

use crate::output::Action;
use crate::session::Session;
use crate::session::openlineage::{PREFIX, setting, variable};

pub(super) fn first_event(session: &Session, action: &Action) -> RunEvent {
    let namespace = setting(session, "namespace").or_else(|| variable("NAMESPACE"));
    let namespace = namespace.as_deref().unwrap_or("default");
    let name = setting(session, "appName");
    let mut event = RunEvent::start(namespace, name.as_ref().unwrap_or(&action.name));
    if let Some(parent) = other_run(session, namespace, "parent", "PARENT_ID") {
        let root = other_run(session, namespace, "rootParent", "ROOT_PARENT_ID");
        event.run.facets.insert(Parent { parent, root });
    }
    event
}

/// Finds the parent run or the root run. It comes from three `spark.openlineage` keys that begin
/// with `role`, or else from the variable `OPENLINEAGE_{name}` in Airflow's form
/// `namespace/job/run`.
fn other_run(session: &Session, namespace: &str, role: &str, name: &str) -> Option<OtherRun> {
    let part = |part: &str| setting(session, &format!("{role}{part}"));
    let run = match part("RunId") {
        Some(id) => {
            let namespace = part("JobNamespace").unwrap_or(namespace.into());
            part("JobName").and_then(|job| OtherRun::new(&namespace, &job, &id))
        }
        None => variable(name)?.rsplit_once('/').and_then(|(job, id)| {
            let (namespace, job) = job.rsplit_once('/')?;
            OtherRun::new(namespace, job, id)
        }),
    };
    if run.is_none() {
        log::warn!(
            "the parent run is left out of lineage: give OPENLINEAGE_{name} as NAMESPACE/JOB/UUID, \
             or {PREFIX}{role}JobName and a UUID as {PREFIX}{role}RunId"
        );
    }
    run
}
