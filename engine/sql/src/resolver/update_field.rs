//! A DataFrame's `withField` and `dropFields`, which rebuild a struct.

use tributary_plan::{DataType, Error, Expr, Result};

use super::{Resolver, string};
use crate::ast::{Name, same_name};

impl Resolver<'_> {
    /// Replaces, adds or drops the field at `path`. A null struct stays null, and as in Spark it is
    /// no error to drop a field that is not there.
    pub(super) fn update_field(
        &self,
        of: Expr,
        path: &[Name],
        value: Option<Expr>,
    ) -> Result<Expr> {
        let (DataType::Struct(fields), [name, deeper @ ..]) = (of.data_type(), path) else {
            let message = format!(
                "only a struct has fields, and this is {}",
                of.data_type().sql()
            );
            return Err(Error::new(
                "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                message,
            ));
        };
        let mut members = Vec::new();
        for (position, field) in fields.iter().enumerate() {
            let old = of.field(position);
            match (same_name(&field.name, name), deeper) {
                (false, _) => members.push((&field.name, old)),
                (true, []) => members.extend(value.clone().map(|new| (name, new))),
                (true, _) => members.push((name, self.update_field(old, deeper, value.clone())?)),
            }
        }
        if !fields.iter().any(|it| same_name(&it.name, name)) {
            if !deeper.is_empty() {
                let error = Error::new("FIELD_NOT_FOUND", format!("there is no field `{name}`"));
                return Err(error.suggesting(name, fields.iter().map(|it| &it.name)));
            }
            members.extend(value.map(|new| (name, new)));
        }
        if members.is_empty() {
            let message = "a struct must keep at least one field";
            return Err(Error::new(
                "DATATYPE_MISMATCH.CANNOT_DROP_ALL_FIELDS",
                message,
            ));
        }
        let args = members
            .into_iter()
            .flat_map(|(name, it)| [string(name), it]);
        let rebuilt = self.call("named_struct", args.collect())?;
        let null = Expr::null(rebuilt.data_type().clone());
        Ok(of.is_null().choose(null, rebuilt))
    }
}
