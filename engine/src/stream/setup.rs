//! A stream's settings, and the checks of a query that need no checkpoint.

use std::path::{Component, Path, PathBuf};

use tributary_plan::{DatasetName, Error, Origin, Result};

use super::incremental::Incremental;
use super::input::StreamInput;
use super::state_store::BatchContext;
use crate::frame::DataFrameWriter;
use crate::output::{Action, Output};
use crate::session::streaming::OutputMode;
use crate::session::streaming::Trigger;

/// All the settings of a stream, apart from its query and its output.
#[derive(Default)]
pub struct StreamSetup {
    /// The stream's name in lineage, and the files that it may not overwrite.
    pub action: Action,
    /// The stream's inputs. [`super::MicroBatch::input`] takes a position in this list.
    pub inputs: Vec<StreamInput>,
    /// Which rows each batch writes.
    pub mode: OutputMode,
    /// When batches run.
    pub trigger: Trigger,
    /// The checkpoint's folder, or its URL in a store. Without one, each run starts from the beginning.
    pub checkpoint: Option<PathBuf>,
    /// The stream's name. With its inputs, it lets an output recognise the stream after its
    /// checkpoint was lost. A stream without a name is recognised by its query.
    pub name: Option<String>,
    /// Whether a new checkpoint may add to an output that has this stream's earlier rows.
    pub allows_new_checkpoint: bool,
    /// The columns that may hold no null, as in [`Output::requiring`].
    pub required: Vec<String>,
    /// The place in the job that declares the output, which its errors point to.
    pub origin: Origin,
}

impl StreamSetup {
    /// Gives the stream's output for a look at its plan or its lineage, and changes nothing. It
    /// fails where [`super::Stream::open`] would refuse the query whatever the checkpoint holds.
    pub fn dry_run(&self, writer: DataFrameWriter) -> Result<Output<'static>> {
        self.plan_empty_batch(&writer)?;
        self.output(writer, "dry-run")
    }

    /// Refuses to run streams together if `cleanSource` in one would remove files that another has
    /// yet to read.
    pub fn check_side_by_side<'a>(setups: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let inputs = setups.into_iter().flat_map(|setup| &setup.inputs);
        let read = inputs.filter_map(|it| Some((it.source.dataset()?, &it.source)));
        let read: Vec<_> = read.collect();
        for (cleaned, _) in read.iter().filter(|(_, it)| it.removes_what_it_reads()) {
            let overlaps = |other| is_inside(other, cleaned) || is_inside(cleaned, other);
            if read.iter().filter(|(other, _)| overlaps(other)).count() > 1 {
                let message = format!(
                    "`cleanSource` would take files from {} that another stream has yet to read",
                    cleaned.name
                );
                return Err(Error::plain(message).with_help(
                    "each stream output reads its inputs for itself: let one copy the rows, and \
                     the others read its output",
                ));
            }
        }
        Ok(())
    }

    pub(super) fn plan_empty_batch(&self, writer: &DataFrameWriter) -> Result<Incremental> {
        let (plan, session) = (writer.frame().plan(), writer.frame().session());
        let views: Vec<_> = self.inputs.iter().map(StreamInput::empty_view).collect();
        let mode = self.mode;
        let planned = || Incremental::of(&plan, &views, mode, &[], BatchContext::FIRST);
        let incremental = session.install(planned)?;
        let format = &writer.request.format;
        let only_adds = session.capabilities(format).has_log
            || matches!(session.formats().connector(format), Ok(None));
        if incremental.updates_rows && only_adds {
            let message = format!("{format} cannot take the mode `update`: its rows cannot change");
            return Err(Error::new("STREAMING_OUTPUT_MODE", message)
                .with_help("use `complete`, or `append` with a watermark and a window"));
        }
        Ok(incremental)
    }

    pub(super) fn output(&self, mut writer: DataFrameWriter, id: &str) -> Result<Output<'static>> {
        writer.request.stream = Some(id.to_owned());
        let output = writer.mode(self.mode.into()).output()?.at(&self.origin);
        self.check_places(&output)?;
        Ok(match self.required.is_empty() {
            true => output,
            false => output.requiring(&self.required),
        })
    }

    pub(super) fn input_datasets(&self) -> Vec<DatasetName> {
        let inputs = self.inputs.iter();
        inputs.filter_map(|input| input.source.dataset()).collect()
    }

    /// Refuses a stream that would read its own output, or whose checkpoint would be read as data.
    fn check_places(&self, output: &Output) -> Result<()> {
        let (read, written) = (self.input_datasets(), output.dataset());
        if let Some(written) = &written
            && let Some(input) = read.iter().find(|input| is_inside(written, input))
        {
            let message = format!("the stream would read its own output from {}", input.name);
            return Err(Error::plain(message));
        }
        let checkpoint = self
            .checkpoint
            .as_ref()
            .map(|it| it.to_string_lossy().into_owned());
        let Some(Ok(checkpoint)) = checkpoint.map(|it| tributary_io::dataset_at(&[it])) else {
            return Ok(());
        };
        match read
            .iter()
            .chain(&written)
            .find(|it| is_inside(&checkpoint, it))
        {
            None => Ok(()),
            Some(folder) => Err(Error::plain(format!(
                "the checkpoint would be read as data of {}",
                folder.name
            ))
            .with_help("put it elsewhere, or begin its name with `_`")),
        }
    }
}

fn is_inside(inner: &DatasetName, outer: &DatasetName) -> bool {
    inner.namespace == outer.namespace && is_listed(inner.name.as_ref(), outer.name.as_ref())
}

/// Whether a listing of `folder` would include `path`. A listing skips hidden names.
fn is_listed(path: &Path, folder: &Path) -> bool {
    let is_hidden =
        |part: Component| matches!(part.as_os_str().as_encoded_bytes(), [b'_' | b'.', ..]);
    let below = path.strip_prefix(folder);
    below.is_ok_and(|below| !below.components().any(is_hidden))
}
