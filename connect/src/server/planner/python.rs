//! The expressions and relations that call Python functions.

use tributary::{Column, DataFrame, Error, Result};
use tributary_connect_proto::expressions::UserFunction;
use tributary_connect_proto::relations::{CoGroupMap, GroupMap, MapPartitions, UserTableFunction};

use super::Planner;

fn unsupported() -> Error {
    Error::unsupported("a Python function")
}

impl Planner<'_> {
    pub(super) fn python_call(&mut self, _function: UserFunction) -> Result<Column> {
        Err(unsupported())
    }

    pub(super) fn python_table_function(
        &mut self,
        _function: UserTableFunction,
    ) -> Result<DataFrame> {
        Err(unsupported())
    }

    pub(super) fn map_partitions(&mut self, _it: MapPartitions) -> Result<DataFrame> {
        Err(unsupported())
    }

    pub(super) fn map_groups(&mut self, _it: GroupMap) -> Result<DataFrame> {
        Err(unsupported())
    }

    pub(super) fn map_cogroups(&mut self, _it: CoGroupMap) -> Result<DataFrame> {
        Err(unsupported())
    }

    pub fn register_function(&mut self, _function: UserFunction) -> Result<()> {
        Err(unsupported())
    }

    pub fn register_table_function(&mut self, _function: UserTableFunction) -> Result<()> {
        Err(unsupported())
    }
}
