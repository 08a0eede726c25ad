//! Named arguments, as in `mask(card, digitChar => '*')`, put in their places.

use tributary_plan::{DataType, Error, Result, Value};

use super::Resolver;
use crate::ast::{Expression, Kind, Name, Parameter, same_name};

/// A name, and the value that stands for an argument that is left out.
type Slot = (Name, Option<Expression>);

/// Returns the parameters of a built-in function, if it is one of the few whose parameters have
/// names in Spark.
fn builtin_parameters(function: &str) -> Option<Vec<Slot>> {
    let required = |name: &str| (name.into(), None);
    let optional = |name: &str, default: Kind| (name.into(), Some(default.into()));
    Some(match function.trim_end_matches("_outer") {
        "explode" | "posexplode" => vec![required("collection")],
        "inline" | "variant_explode" => vec![required("input")],
        "count_min_sketch" => ["column", "epsilon", "confidence", "seed"]
            .map(required)
            .into(),
        "counter_diff" => vec![
            required("value"),
            optional("start_time", Kind::Literal(Value::Null, DataType::Void)),
        ],
        "mask" => vec![
            required("str"),
            optional("upperChar", Kind::string("X")),
            optional("lowerChar", Kind::string("x")),
            optional("digitChar", Kind::string("n")),
            optional("otherChar", Kind::Literal(Value::Null, DataType::Void)),
        ],
        _ => return None,
    })
}

impl Resolver<'_> {
    /// Puts named arguments in their parameters' positions, and fills in the defaults. Arguments
    /// that have no names are returned as they are.
    pub(super) fn by_position(
        &self,
        function: &str,
        args: &[Expression],
    ) -> Result<Vec<Expression>> {
        let is_named = |arg: &Expression| matches!(arg.kind(), Kind::NamedArgument(..));
        let Some(first_named) = args.iter().position(is_named) else {
            return Ok(args.to_vec());
        };
        let parameters = self.parameters_of(function)?;
        let mut given: Vec<_> = args[..first_named].iter().cloned().map(Some).collect();
        given.resize(parameters.len(), None);
        for arg in &args[first_named..] {
            let placed = place(arg, &parameters, &mut given);
            placed.map_err(|error| error.at(&arg.origin))?;
        }
        let or_default = |(given, (name, default)): (Option<Expression>, Slot)| {
            given.or(default).ok_or_else(|| {
                let message = format!("`{function}` needs the argument `{name}`");
                Error::new("REQUIRED_PARAMETER_NOT_FOUND", message)
            })
        };
        given.into_iter().zip(parameters).map(or_default).collect()
    }

    fn parameters_of(&self, function: &str) -> Result<Vec<Slot>> {
        let slot = |parameter: &Parameter| (parameter.name.clone(), parameter.default.clone());
        match self.sql_function(function)? {
            Some(own) => Ok(own.parameters.iter().map(slot).collect()),
            None => builtin_parameters(function).ok_or_else(|| {
                let message = format!("`{function}` takes no named arguments");
                Error::new("NAMED_PARAMETERS_NOT_SUPPORTED", message)
            }),
        }
    }
}

fn place(arg: &Expression, parameters: &[Slot], given: &mut [Option<Expression>]) -> Result<()> {
    let Kind::NamedArgument(name, value) = arg.kind() else {
        let message = "an argument without a name cannot follow one with a name";
        return Err(Error::new("UNEXPECTED_POSITIONAL_ARGUMENT", message));
    };
    let names = || parameters.iter().map(|(name, _)| name);
    let Some(position) = names().position(|known| same_name(known, name)) else {
        let message = format!("there is no parameter `{name}`");
        return Err(Error::new("UNRECOGNIZED_PARAMETER_NAME", message).suggesting(name, names()));
    };
    match given[position].replace(value.clone()) {
        None => Ok(()),
        Some(_) => Err(Error::new(
            "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT",
            format!("the argument `{name}` is given twice"),
        )),
    }
}
