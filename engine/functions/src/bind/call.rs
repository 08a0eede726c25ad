//! A function call while it is being bound, with the checks and casts of arguments that binders
//! share.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use tributary_plan::{
    DataType, Error, Expr, Flat, Kernel, Lambda, Notation, NullRule, Op, Result, ScalarFunction,
    Settings, Value, Vector,
};

use super::adaptor::{Inputs, Parameter};
use super::nullable::is_always_nullable;
use super::writer::{Writer, Written};
use super::{Compiled, Function, Output, Text};
use crate::budget::{Budget, Rewindable};
use crate::{cast, coerce, errors, evaluate_constant};

pub(crate) fn int(value: i32) -> Expr {
    Expr::literal(Value::Integer(value.into()), DataType::Int)
}

pub(crate) fn string(value: &str) -> Expr {
    Expr::literal(value.into(), DataType::String)
}

type RowLoop = Box<dyn FnMut(&Inputs, &DataType) -> Result<Flat> + Send>;
type MakeKernel = Box<dyn Fn() -> Box<dyn Kernel> + Send + Sync>;

/// What the Rust type of a function's result says about it.
struct Returns {
    data_type: Option<DataType>,
    can_fail: bool,
    can_be_null: bool,
}

impl Returns {
    fn of<Out: Output>() -> Self {
        Self {
            data_type: Out::data_type(),
            can_fail: Out::CAN_FAIL,
            can_be_null: Out::CAN_BE_NULL,
        }
    }
}

pub(crate) struct Call<'a> {
    pub name: &'a str,
    pub args: Vec<Expr>,
    pub settings: &'a Settings,
    pub lambdas: Vec<Lambda>,
    notation: Notation,
    /// This field and the next three, if they are set, override what a function's Rust signature
    /// implies.
    data_type: Option<DataType>,
    can_fail: Option<bool>,
    propagates_nulls: Option<bool>,
    null_rule: Option<NullRule>,
    is_deterministic: bool,
    errors_are_null: bool,
    reads_in_place: bool,
}

impl<'a> Call<'a> {
    pub fn new(name: &'a str, args: Vec<Expr>, settings: &'a Settings) -> Self {
        Self {
            name,
            args,
            settings,
            lambdas: Vec::new(),
            notation: Notation::Call,
            data_type: None,
            can_fail: None,
            propagates_nulls: None,
            null_rule: None,
            is_deterministic: true,
            errors_are_null: false,
            reads_in_place: false,
        }
    }

    pub fn type_of(&self, index: usize) -> &DataType {
        self.args[index].data_type()
    }

    pub fn types(&self) -> Vec<DataType> {
        self.args.iter().map(Expr::data_type).cloned().collect()
    }

    pub fn is_try(&self) -> bool {
        self.name.starts_with("try_")
    }

    /// Whether bad data is an error, and not a null.
    pub fn is_strict(&self) -> bool {
        self.settings.ansi && !self.is_try()
    }

    pub fn arity(&self, allowed: impl RangeBounds<usize>) -> Result<()> {
        if allowed.contains(&self.args.len()) {
            return Ok(());
        }
        Err(
            self.wrong_count(match (allowed.start_bound(), allowed.end_bound()) {
                (Bound::Included(least), Bound::Included(most)) if least == most => {
                    least.to_string()
                }
                (Bound::Included(least), Bound::Included(most)) => format!("{least} to {most}"),
                (Bound::Included(least), _) => format!("at least {least}"),
                _ => "fewer".to_owned(),
            }),
        )
    }

    pub fn wrong_count(&self, expected: impl std::fmt::Display) -> Error {
        let (name, given) = (self.name, self.args.len());
        let message = format!("`{name}` takes {expected} arguments, but was given {given}");
        Error::new("WRONG_NUM_ARGS.WITHOUT_SUGGESTION", message)
            .with_name_parameter("functionName", [name])
            .with_parameter("expectedNum", expected)
            .with_parameter("actualNum", given)
    }

    /// Checks the number of arguments. The first `required` must be given, and any later ones that
    /// are missing are taken from `all`.
    pub fn defaults<const N: usize>(mut self, required: usize, all: [Expr; N]) -> Result<Self> {
        self.arity(required..=required + N)?;
        let given = self.args.len() - required;
        self.args.extend(all.into_iter().skip(given));
        Ok(self)
    }

    pub fn wrong_type(&self, index: usize, expected: &str) -> Error {
        let (name, found) = (self.name, self.type_of(index).sql());
        let number = index + 1;
        let message = format!("argument {number} of `{name}` must be {expected}, but is {found}");
        let ordinal = match ["first", "second", "third"].get(index) {
            Some(word) => (*word).to_owned(),
            None => format!("{number}th"),
        };
        Error::new("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", message)
            .with_parameter("paramIndex", ordinal)
            .with_quoted_parameter("inputSql", &self.args[index])
            .with_quoted_parameter("inputType", found)
            .with_quoted_parameter("requiredType", expected)
            .at(self.args[index].origin())
    }

    /// Makes the error for types that do not fit together, when no single argument is at fault.
    pub fn mismatch(&self, problem: impl std::fmt::Display) -> Error {
        Error::new("DATATYPE_MISMATCH", format!("`{}` {problem}", self.name))
    }

    /// Casts an argument to `to`, if Spark allows that as an implicit cast.
    pub fn coerce(&mut self, index: usize, to: &DataType) -> Result<()> {
        if !cast::is_implicit(self.type_of(index), to, self.settings.ansi) {
            return Err(self.wrong_type(index, &to.sql()));
        }
        self.cast(index, to)
    }

    pub fn cast(&mut self, index: usize, to: &DataType) -> Result<()> {
        self.args[index] = coerce::implicit_cast(self.args[index].clone(), to, self.settings)?;
        Ok(())
    }

    /// Gives an untyped `NULL` this type, and leaves any other argument as it is.
    pub fn type_nulls(&mut self, index: usize, data_type: &DataType) -> Result<()> {
        match self.type_of(index) {
            DataType::Void => self.cast(index, data_type),
            _ => Ok(()),
        }
    }

    /// Requires an argument of exactly this type, or an untyped `NULL`.
    pub fn require(&mut self, index: usize, data_type: &DataType) -> Result<()> {
        match self.type_of(index) {
            found if found == data_type || *found == DataType::Void => self.cast(index, data_type),
            _ => Err(self.wrong_type(index, &data_type.sql())),
        }
    }

    /// Casts an argument that is not a number to a double, and returns the argument's type.
    pub fn numeric(&mut self, index: usize) -> Result<DataType> {
        match self.type_of(index) {
            DataType::String | DataType::Void => self.cast(index, &DataType::Double)?,
            other if other.is_numeric() => {}
            _ => return Err(self.wrong_type(index, "a number")),
        }
        Ok(self.type_of(index).clone())
    }

    /// As [`Call::numeric`], but an interval stays one.
    pub fn number_or_interval(&mut self, index: usize) -> Result<DataType> {
        match self.type_of(index) {
            interval if interval.is_interval() => Ok(interval.clone()),
            _ => self.numeric(index),
        }
    }

    /// Makes an argument a string unless it is binary, and gives its type.
    pub fn string_or_binary(&mut self, index: usize) -> Result<DataType> {
        if *self.type_of(index) != DataType::Binary {
            self.coerce(index, &DataType::String)?;
        }
        Ok(self.type_of(index).clone())
    }

    /// The element type of an argument that must be an array.
    pub fn array(&self, index: usize) -> Result<DataType> {
        match self.type_of(index) {
            DataType::Array(element) => Ok(DataType::clone(element)),
            _ => Err(self.wrong_type(index, "an array")),
        }
    }

    /// The key and value types of an argument that must be a map.
    pub fn map(&self, index: usize) -> Result<(DataType, DataType)> {
        match self.type_of(index) {
            DataType::Map(key, value) => Ok((DataType::clone(key), DataType::clone(value))),
            _ => Err(self.wrong_type(index, "a map")),
        }
    }

    /// Casts all the arguments to their common type, and gives it.
    pub fn unify(&mut self) -> Result<DataType> {
        coerce::unify(&format!("`{}`", self.name), &mut self.args, self.settings)
    }

    pub fn orderable(&self, data_type: &DataType) -> Result<()> {
        errors::check_orderable(self.name, data_type)
    }

    /// An argument's value, if it is known now.
    pub fn known(&self, index: usize) -> Option<Value> {
        let arg = self.args.get(index).filter(|arg| arg.is_constant())?;
        evaluate_constant(arg, self.settings).ok()
    }

    /// The value of an argument that must be a constant.
    pub fn constant(&self, index: usize) -> Result<Value> {
        let arg = &self.args[index];
        if arg.is_constant() {
            return evaluate_constant(arg, self.settings);
        }
        let message = format!(
            "argument {} of `{}` must be a constant",
            index + 1,
            self.name
        );
        Err(Error::new("DATATYPE_MISMATCH.NON_FOLDABLE_INPUT", message).at(arg.origin()))
    }

    /// The value of an argument that must be a constant string, and not null.
    pub fn constant_string(&self, index: usize) -> Result<Arc<str>> {
        match self.constant(index)? {
            Value::String(text) => Ok(text),
            _ => Err(self.wrong_type(index, "a STRING that is not null")),
        }
    }

    /// Compiles a string argument, such as a pattern, now if it is a constant, so that a mistake in
    /// it is found before any row is read. The returned flag says whether it was a constant.
    pub fn compile<T>(
        &mut self,
        index: usize,
        compile: impl FnOnce(&str) -> Result<T>,
    ) -> Result<(Compiled<T>, bool)> {
        self.coerce(index, &DataType::String)?;
        let mut compiled = Compiled::default();
        let known = self.known(index);
        if let Some(Value::String(source)) = &known {
            let result = compiled.get(Text(source.as_bytes()), compile);
            result.map_err(|error| error.at(self.args[index].origin()))?;
            compiled.is_constant = true;
        }
        Ok((compiled, known.is_some()))
    }

    /// As [`Call::compile`], but a mistake in a constant is an error only for a row that needs it.
    pub fn compile_when_used<T>(
        &mut self,
        index: usize,
        compile: impl FnOnce(&str) -> Result<T>,
    ) -> Result<(Compiled<T>, bool)> {
        self.coerce(index, &DataType::String)?;
        Ok(self.compile(index, compile).unwrap_or_default())
    }

    pub fn written_as(mut self, notation: Notation) -> Self {
        self.notation = notation;
        self
    }

    pub fn returning(mut self, data_type: DataType) -> Self {
        self.data_type = Some(data_type);
        self
    }

    pub fn can_fail(mut self, can_fail: bool) -> Self {
        self.can_fail = Some(can_fail);
        self
    }

    pub fn propagates_nulls(mut self, propagates_nulls: bool) -> Self {
        self.propagates_nulls = Some(propagates_nulls);
        self
    }

    pub fn nullable(mut self, rule: NullRule) -> Self {
        self.null_rule = Some(rule);
        self
    }

    pub fn nondeterministic(mut self) -> Self {
        self.is_deterministic = false;
        self
    }

    /// Says that a [`Call::kernel`] copies no nested argument, whatever its layout.
    pub fn reads_in_place(mut self) -> Self {
        self.reads_in_place = true;
        self
    }

    /// With `lenient`, a row on which the function fails gives null.
    pub fn errors_are_null(mut self, lenient: bool) -> Self {
        self.errors_are_null = lenient;
        self
    }

    /// Failures are errors under ANSI, and nulls without it or in a `try_` function.
    pub fn ansi_errors(self) -> Self {
        let lenient = !self.is_strict();
        self.errors_are_null(lenient)
    }

    /// Binds to a function of one row, whose signature gives the types.
    pub fn apply<Args, Out: Output, F: Function<Args, Out>>(self, function: F) -> Result<Expr> {
        let make_loop = move || -> RowLoop {
            let mut function = function.clone();
            Box::new(move |inputs, data_type| function.run(inputs, data_type))
        };
        self.apply_loop(F::parameters(), Returns::of::<Out>(), Box::new(make_loop))
    }

    /// As [`Call::apply`], for a function whose state moves on with each row, as `rand`'s does.
    pub fn apply_in_sequence<Args, Out: Output, F: Function<Args, Out>>(
        self,
        function: F,
    ) -> Result<Expr> {
        let make_loop = move || -> RowLoop {
            let mut function = Rewindable::new(function.clone());
            Box::new(move |inputs, data_type| function.get().run(inputs, data_type))
        };
        self.apply_loop(F::parameters(), Returns::of::<Out>(), Box::new(make_loop))
    }

    /// As [`Call::apply`], for a function that writes its result into a buffer. The result is a
    /// string, unless [`Call::returning`] says that it is binary.
    pub fn write<Args, Out: Written, F: Writer<Args, Out>>(self, function: F) -> Result<Expr> {
        let make_loop = move || -> RowLoop {
            let mut function = function.clone();
            Box::new(move |inputs, _| function.run(inputs))
        };
        let returns = Returns {
            data_type: Some(DataType::String),
            can_fail: Out::CAN_FAIL,
            can_be_null: Out::CAN_BE_NULL,
        };
        self.apply_loop(F::parameters(), returns, Box::new(make_loop))
    }

    fn apply_loop(
        mut self,
        parameters: Vec<Parameter>,
        returns: Returns,
        make_loop: Box<dyn Fn() -> RowLoop + Send + Sync>,
    ) -> Result<Expr> {
        let Returns {
            data_type,
            can_fail,
            can_be_null,
        } = returns;
        self.arity(parameters.len()..=parameters.len())?;
        for (index, parameter) in parameters.iter().enumerate() {
            if let Some(to) = &parameter.data_type {
                self.coerce(index, to)?;
            }
        }
        let data_type = self.data_type.take().or(data_type);
        let data_type = data_type.ok_or_else(|| Error::internal("a result has no type"))?;
        let sees_null: Vec<_> = parameters.iter().map(|one| one.sees_null).collect();
        let errors_are_null = self.errors_are_null;
        self.can_fail.get_or_insert(can_fail && !errors_are_null);
        self.propagates_nulls
            .get_or_insert(!sees_null.contains(&true));
        let null_rule = if can_be_null || errors_are_null {
            NullRule::Always
        } else if self.propagates_nulls == Some(true) {
            NullRule::IfAny
        } else {
            // The function is not called for a row that has a null which it cannot see.
            let unseen = sees_null.iter().enumerate().filter(|(_, sees)| !**sees);
            NullRule::IfAnyOf(unseen.map(|(position, _)| 1 << position).sum())
        };
        self.null_rule.get_or_insert(null_rule);
        let result_type = data_type.clone();
        let make_kernel = move || -> Box<dyn Kernel> {
            let (mut run, parameters) = (make_loop(), parameters.clone());
            let data_type = data_type.clone();
            Box::new(move |args: &[Vector], rows| {
                let inputs = Inputs::new(args, rows, &parameters, errors_are_null);
                Ok(run(&inputs, &data_type)?.into())
            })
        };
        Ok(self.finish(result_type, Box::new(make_kernel)))
    }

    /// Binds to a function of whole batches, of which each thread gets a clone. Unless the call
    /// says otherwise, the function is taken never to fail, to give null for a null argument, and
    /// perhaps to give null for others too.
    pub fn kernel(
        self,
        data_type: DataType,
        kernel: impl FnMut(&[Vector], usize) -> Result<Vector> + Clone + Send + Sync + 'static,
    ) -> Result<Expr> {
        // A kernel copies the arguments that it flattens or builds a nested result from. Those may
        // be far larger than the memory that they hold, as a lambda's captured array is.
        let is_copied = |arg: &Expr| {
            data_type.is_nested() || arg.data_type().is_nested() && !self.reads_in_place
        };
        let copied: Vec<usize> = (0..self.args.len())
            .filter(|at| is_copied(&self.args[*at]))
            .collect();
        let make_kernel = move || -> Box<dyn Kernel> {
            let (mut kernel, copied) = (kernel.clone(), copied.clone());
            Box::new(move |args: &[Vector], rows| {
                Budget::current().check_copies(copied.iter().map(|at| &args[*at]))?;
                kernel(args, rows)
            })
        };
        Ok(self.finish(data_type, Box::new(make_kernel)))
    }

    pub fn finish(self, data_type: DataType, kernel: MakeKernel) -> Expr {
        let function = ScalarFunction {
            name: self.name.into(),
            external: None,
            notation: self.notation,
            can_fail: self.can_fail.unwrap_or(false),
            is_deterministic: self.is_deterministic,
            propagates_nulls: self.propagates_nulls.unwrap_or(true),
            null_rule: (self.null_rule)
                .filter(|_| !is_always_nullable(self.name))
                .unwrap_or(NullRule::Always),
            lambdas: self.lambdas,
            kernel,
        };
        Expr::new(Op::Call(Arc::new(function)), self.args, data_type)
    }

    /// Wraps a bound call, so that each of its results is passed through `step`.
    pub fn followed_by(
        bound: Expr,
        can_fail: bool,
        step: impl Fn(Flat) -> Result<Vector> + Clone + Send + Sync + 'static,
    ) -> Expr {
        let Op::Call(inner) = bound.op() else {
            return bound;
        };
        let first = inner.clone();
        let make_kernel = move || -> Box<dyn Kernel> {
            let (mut kernel, step) = ((first.kernel)(), step.clone());
            Box::new(move |args: &[Vector], rows| step(kernel.call(args, rows)?.into_flat()))
        };
        let function = ScalarFunction {
            name: inner.name.clone(),
            external: None,
            can_fail: inner.can_fail || can_fail,
            lambdas: inner.lambdas.clone(),
            kernel: Box::new(make_kernel),
            ..**inner
        };
        let (args, data_type) = (bound.args().to_vec(), bound.data_type().clone());
        Expr::new(Op::Call(Arc::new(function)), args, data_type)
    }
}
