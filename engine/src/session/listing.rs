//! The statements whose rows tell about the session: `DESCRIBE`, `SHOW`, `SET` and `EXPLAIN`.

use tributary_plan::{Column, DataType, Expr, Origin, Plan, Result, Value};
use tributary_sql::ast::{Listing, Query, Statement};

use super::Session;
use crate::{DataFrame, ExplainMode};

impl Session {
    pub(super) fn describe(&self, query: &Query) -> Result<DataFrame> {
        let schema = self.query(query, &Origin::default())?.schema();
        let rows = schema.iter().map(|field| {
            let comment = field
                .metadata
                .comment()
                .map_or(Expr::null(DataType::String), text);
            [text(&field.name), text(&field.declared_type()), comment]
        });
        self.listing(["col_name", "data_type", "comment"], rows)
    }

    pub(super) fn show_columns(&self, query: &Query) -> Result<DataFrame> {
        let schema = self.query(query, &Origin::default())?.schema();
        self.listing(["col_name"], schema.iter().map(|field| [text(&field.name)]))
    }

    pub(super) fn show(&self, listing: Listing, pattern: Option<&str>) -> Result<DataFrame> {
        let views = self.0.catalog.lock().view_names();
        let mut names = match listing {
            Listing::Tables => self.relation_names(),
            Listing::Views => views.clone(),
            Listing::Functions => self.function_names(),
            Listing::UserFunctions => self.0.catalog.lock().functions.keys().cloned().collect(),
        };
        names.retain(|name| pattern.is_none_or(|pattern| matches(name, pattern)));
        let name_column = match listing {
            Listing::Tables => "tableName",
            Listing::Views => "viewName",
            _ => return self.listing(["function"], names.iter().map(|name| [text(name)])),
        };
        let row = |name: &String| match views.contains(name) {
            true => [text(""), text(name), Expr::boolean(true)],
            false => [text(&self.database()), text(name), Expr::boolean(false)],
        };
        self.listing(
            ["namespace", name_column, "isTemporary"],
            names.iter().map(row),
        )
    }

    pub(super) fn show_settings(&self, key: Option<String>) -> Result<DataFrame> {
        let keys = key.map_or_else(|| self.0.conf.read().keys(), |key| vec![key]);
        let redactor = self.redactor();
        let row = |key: &String| {
            let is_secret = redactor.suggests_secret(key);
            match self.get(key) {
                None => [text(key), text("<undefined>")],
                Some(_) if is_secret => [text(key), text("*********(redacted)")],
                Some(value) => [text(key), text(&redactor.redact(&value))],
            }
        };
        self.listing(["key", "value"], keys.iter().map(row))
    }

    pub(super) fn show_plan(&self, statement: &Statement, extended: bool) -> Result<DataFrame> {
        let mode = ExplainMode {
            extended,
            analyze: false,
        };
        self.listing(["plan"], [[text(&self.explain(statement, mode)?)]])
    }

    fn listing<const WIDTH: usize>(
        &self,
        names: [&str; WIDTH],
        rows: impl IntoIterator<Item = [Expr; WIDTH]>,
    ) -> Result<DataFrame> {
        let columns = names.map(|name| match name {
            "isTemporary" => Column::new(name, DataType::Boolean),
            _ => Column::new(name, DataType::String),
        });
        let plan = Plan::values(columns.into(), rows.into_iter().map(Vec::from).collect());
        self.frame(|_| Ok(plan.into()))
    }
}

fn text(text: &str) -> Expr {
    Expr::literal(Value::from(text), DataType::String)
}

/// In a pattern of `SHOW`, `*` is any text and `|` separates choices.
fn matches(name: &str, pattern: &str) -> bool {
    let (name, pattern) = (name.to_lowercase(), pattern.to_lowercase());
    let choices = pattern
        .split('|')
        .map(|choice| glob::Pattern::new(choice.trim()));
    choices.flatten().any(|choice| choice.matches(&name))
}
