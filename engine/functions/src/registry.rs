//! Functions by name.

use std::sync::{Arc, LazyLock};

use tributary_plan::{AggregateCall, Column, Error, Expr, HashMap, Result, Settings, SortKey};

use crate::bind::closure::{Lambdas, not_higher_order};
use crate::bind::{Binder, Builtins, Call};
use crate::{Function, Output, aggregate, scalar, sketches};

/// Spark's functions that we lack. A star stands for any ending.
const MISSING: &str = "java_method measure reflect st_* timestamp_nanos try_reflect unix_nanos";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    Scalar,
    Aggregate,
}

/// Each table is filled only when a name is not found in those before it.
static TABLES: [&LazyLock<Builtins>; 3] =
    [&scalar::BUILTINS, &aggregate::BUILTINS, &sketches::BUILTINS];

/// Returns the family and the binder of a built-in function.
fn builtin(lowercase: &str) -> Option<&'static (&'static str, Binder)> {
    TABLES.iter().find_map(|table| table.get(lowercase))
}

fn has_collation(call: &Call) -> bool {
    call.args.iter().any(|arg| arg.data_type().has_collation())
}

/// The built-in functions and a session's own. Names may be in any letter case.
#[derive(Clone, Default)]
pub struct Registry {
    registered: Arc<HashMap<String, Binder>>,
}

impl Registry {
    pub fn builtin() -> Self {
        Self::default()
    }

    /// Adds a scalar function written in Rust, whose signature gives its SQL types. It must give
    /// the same result for the same arguments, and it hides any built-in of its name.
    ///
    /// ```
    /// let mut functions = tributary_functions::Registry::builtin();
    /// functions.register("initial", |name: &str| name.chars().next().map(String::from));
    /// assert!(functions.kind("INITIAL").is_some());
    /// ```
    pub fn register<Args, Out: Output>(&mut self, name: &str, function: impl Function<Args, Out>) {
        // The optimizer and the evaluator know some built-ins by name, so this must have another.
        let name = name.to_lowercase();
        let bound_name = match builtin(&name).is_some() {
            true => format!("session.{name}"),
            false => name.clone(),
        };
        let bind = move |call: Call| {
            Call::new(&bound_name, call.args, call.settings).apply(function.clone())
        };
        Arc::make_mut(&mut self.registered).insert(name, Binder::Scalar(Arc::new(bind)));
    }

    /// Adds a scalar function that checks its own arguments, and makes its own call.
    pub fn register_binder(
        &mut self,
        name: &str,
        bind: impl Fn(Vec<Expr>, &Settings) -> Result<Expr> + Send + Sync + 'static,
    ) {
        let bind = move |call: Call| bind(call.args, call.settings);
        let binder = Binder::Scalar(Arc::new(bind));
        Arc::make_mut(&mut self.registered).insert(name.to_lowercase(), binder);
    }

    fn find(&self, lowercase: &str) -> Option<&Binder> {
        let registered = self.registered.get(lowercase);
        registered.or_else(|| builtin(lowercase).map(|(_, binder)| binder))
    }

    pub fn kind(&self, name: &str) -> Option<FunctionKind> {
        Some(match self.find(&name.to_lowercase())? {
            Binder::Scalar(_) | Binder::HigherOrder(_) => FunctionKind::Scalar,
            Binder::Aggregate(_) => FunctionKind::Aggregate,
        })
    }

    /// Whether the function is bound by [`Registry::bind_higher_order`].
    pub fn takes_lambdas(&self, name: &str) -> bool {
        let binder = self.find(&name.to_lowercase());
        matches!(binder, Some(Binder::HigherOrder(_)))
    }

    /// Every name, in order.
    pub fn names(&self) -> Vec<&str> {
        let registered = self.registered.keys().map(String::as_str);
        let mut names: Vec<&str> = registered.collect();
        for name in TABLES.iter().flat_map(|table| table.names()) {
            names.push(name);
        }
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The heading that a built-in function is listed under, such as `Strings`.
    pub fn family(&self, name: &str) -> Option<&'static str> {
        Some(builtin(&name.to_lowercase())?.0)
    }

    /// The error for a name that is no function of ours.
    pub fn unknown(&self, name: &str) -> Error {
        let lowercase = name.to_lowercase();
        let is_missing = |missing: &str| match missing.strip_suffix('*') {
            Some(prefix) => lowercase.starts_with(prefix),
            None => lowercase == missing,
        };
        if MISSING.split(' ').any(is_missing) {
            return Error::unsupported(format!("Spark's function `{lowercase}`"));
        }
        Error::new(
            "UNRESOLVED_ROUTINE",
            format!("there is no function `{name}`"),
        )
        .with_name_parameter("routineName", [name])
        .suggesting(name, self.names())
    }

    /// Binds a scalar function, or an operator by its symbol.
    pub fn bind_scalar(&self, name: &str, args: Vec<Expr>, settings: &Settings) -> Result<Expr> {
        let mut no_body = |_, _: &[Column]| Err(Error::internal("there is no lambda"));
        self.bind_higher_order(name, args, &[], &mut no_body, settings)
    }

    /// Binds a function whose plain `args` are followed by lambdas. `parameters` has the names of
    /// each lambda's parameters, and `body` resolves the lambda of a number, given them as columns.
    pub fn bind_higher_order(
        &self,
        name: &str,
        args: Vec<Expr>,
        parameters: &[Vec<String>],
        body: &mut dyn FnMut(usize, &[Column]) -> Result<Expr>,
        settings: &Settings,
    ) -> Result<Expr> {
        let lowercase = name.to_lowercase();
        let call = Call::new(&lowercase, args, settings);
        match self.find(&lowercase) {
            Some(Binder::HigherOrder(_))
                if lowercase == "array_sort" && parameters.is_empty() && has_collation(&call) =>
            {
                scalar::collated::bind(call, &|call| Err(call.wrong_count(1)))
            }
            Some(Binder::HigherOrder(bind)) => bind(call, &mut Lambdas::new(parameters, body)),
            Some(_) if !parameters.is_empty() => Err(not_higher_order(name)),
            Some(Binder::Scalar(bind)) if has_collation(&call) => {
                scalar::collated::bind(call, &**bind)
            }
            Some(Binder::Scalar(bind)) => bind(call),
            Some(Binder::Aggregate(_)) => Err(call.mismatch("is an aggregate function")),
            None => Err(self.unknown(name)),
        }
    }

    /// `count` with no arguments is `count(*)`.
    pub fn bind_aggregate(
        &self,
        name: &str,
        args: Vec<Expr>,
        settings: &Settings,
    ) -> Result<AggregateCall> {
        let lowercase = name.to_lowercase();
        let mut call = Call::new(&lowercase, args, settings);
        if has_collation(&call) {
            call = aggregate::collated::rewrite(call)?;
        }
        match self.find(call.name) {
            Some(Binder::Aggregate(bind)) => bind(call),
            Some(_) => Err(call.mismatch("is no aggregate function")),
            None => Err(self.unknown(name)),
        }
    }

    /// Binds `name(args) WITHIN GROUP (ORDER BY order)`.
    pub fn bind_ordered_aggregate(
        &self,
        name: &str,
        args: Vec<Expr>,
        order: Vec<SortKey>,
        settings: &Settings,
    ) -> Result<AggregateCall> {
        self.kind(name).ok_or_else(|| self.unknown(name))?;
        aggregate::bind_ordered(Call::new(&name.to_lowercase(), args, settings), order)
    }
}
