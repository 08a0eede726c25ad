//! Functions whose code the engine cannot see, such as those that run in another process.
//!
//! Such code may be slow, may fail, and may have effects. So it is never run while planning, it
//! sees only rows that reach it, and no rule copies a call of it.

use std::fmt;
use std::sync::Arc;

use crate::{
    Accumulator, AggregateFunction, DataType, Flat, Groups, Holistic, Kernel, MakeMapping, Result,
    Schema, Settings, SortedScan, StateOrder, Value, Vector,
};

pub struct ExternalFunction {
    pub name: Arc<str>,
    /// Two functions are the same if they have the same name and this number, such as a hash of
    /// their code.
    pub identity: u64,
    pub is_deterministic: bool,
    pub body: ExternalBody,
}

pub enum ExternalBody {
    /// Gives a value of this type for each row.
    Scalar(DataType, Bind<MakeKernel>),
    /// Gives a value of this type for each group or window frame. Its kernel has a row for each of
    /// those, and one argument: an array with a struct of the call's arguments for each of its rows.
    Aggregate(DataType, Bind<MakeKernel>),
    /// Gives rows.
    Table(Bind<TableCall>),
}

/// Checks a call's arguments, and prepares to compute it.
pub type Bind<T> = Box<dyn Fn(&[ExternalArgument], &Settings) -> Result<T> + Send + Sync>;

/// Makes a kernel for one thread.
pub type MakeKernel = Arc<dyn Fn() -> Box<dyn Kernel> + Send + Sync>;

#[derive(Clone, Debug)]
pub struct ExternalArgument {
    /// The name in `name => value`.
    pub name: Option<Arc<str>>,
    pub data_type: DataType,
    /// The value, if this is a constant argument of a table function.
    pub constant: Option<Value>,
    /// Whether it is a table, whose rows are passed as structs.
    pub is_table: bool,
}

/// One call of a table function. Without a table among its arguments, the call keeps its input, in
/// the sense of [`Mapping`](crate::Mapping).
pub struct TableCall {
    pub schema: Schema,
    pub demands: TableDemands,
    /// Takes the arguments as they are once the demands have been met.
    pub mapping: Box<BindMapping>,
}

type BindMapping = dyn FnOnce(&[ExternalArgument]) -> MakeMapping;

/// How a function wants its table argument. Each item is SQL over the table's columns.
#[derive(Default)]
pub struct TableDemands {
    /// The columns to pass. If there are none, all are passed.
    pub select: Vec<String>,
    /// The keys of the groups. With no keys, the whole table is one group.
    pub partition_by: Option<Vec<String>>,
    /// The order in each group: a key, whether it is descending, and whether nulls come first.
    pub order_by: Vec<(String, bool, bool)>,
}

impl fmt::Debug for ExternalFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl AggregateFunction {
    /// An aggregate that applies `kernel` to the results of `collect`, which lists each group's
    /// rows. It therefore spills, and slides over windows, as that does.
    pub fn of_lists(
        collect: Arc<Self>,
        (name, identity): (Arc<str>, u64),
        data_type: DataType,
        kernel: MakeKernel,
    ) -> Self {
        Self {
            name,
            external: Some(identity),
            data_type,
            state_types: collect.state_types.clone(),
            is_order_sensitive: collect.is_order_sensitive,
            ignores_duplicates: false,
            can_fail: true,
            accumulator: Box::new(move || {
                Box::new(OfLists {
                    lists: (collect.accumulator)(),
                    kernel: kernel.clone(),
                })
            }),
        }
    }
}

struct OfLists {
    lists: Box<dyn Accumulator>,
    kernel: MakeKernel,
}

impl OfLists {
    fn apply(&self, lists: Flat) -> Result<Flat> {
        let groups = lists.len();
        Ok((self.kernel)().call(&[lists.into()], groups)?.into_flat())
    }

    fn holistic(&self) -> &dyn Holistic {
        let holistic = self.lists.as_holistic();
        holistic.expect("`as_holistic` has checked that there is one")
    }
}

impl Accumulator for OfLists {
    fn resize(&mut self, groups: usize) {
        self.lists.resize(groups);
    }

    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        self.lists.update(groups, args)
    }

    fn merge(&mut self, groups: Groups, state: &[Vector]) -> Result<()> {
        self.lists.merge(groups, state)
    }

    fn take_state(&mut self) -> Vec<Flat> {
        self.lists.take_state()
    }

    fn take_stored_state(&mut self) -> Vec<Flat> {
        self.lists.take_stored_state()
    }

    fn finish(&mut self) -> Result<Flat> {
        let lists = self.lists.finish()?;
        self.apply(lists)
    }

    fn bytes(&self) -> usize {
        self.lists.bytes()
    }

    fn as_holistic(&self) -> Option<&dyn Holistic> {
        self.lists.as_holistic().and(Some(self))
    }
}

impl Holistic for OfLists {
    fn order(&self) -> &[StateOrder] {
        self.holistic().order()
    }

    fn check_size(&self, bytes: usize) -> Result<()> {
        self.holistic().check_size(bytes)
    }

    fn finish_sorted(&self, scan: SortedScan) -> Result<Flat> {
        self.apply(self.holistic().finish_sorted(scan)?)
    }
}
