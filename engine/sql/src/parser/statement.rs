//! Statements other than queries.

use std::sync::Arc;

use tributary_plan::{DdlReader, Result};

use super::Parser;
use crate::ast::{
    Body, Caching, Files, FunctionBody, Kind, Listing, Parameter, Query, SqlFunction, Statement,
    StatementKind, Table, TableKind, ViewDefinition,
};
use crate::lexer::TokenKind;

/// The first words of Spark's other statements.
const REFUSED: [&str; 25] = [
    "OPTIMIZE", "VACUUM", "ADD", "ALTER", "ANALYZE", "BEGIN", "CALL", "COMMENT", "CREATE",
    "DECLARE", "DELETE", "DROP", "EXECUTE", "GRANT", "INSERT", "LIST", "LOAD", "MERGE", "MSCK",
    "REFRESH", "REPAIR", "REPLACE", "SHOW", "TRUNCATE", "UPDATE",
];

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        let start = self.position;
        let kind = match self.advance().to_uppercase().as_str() {
            "CREATE" => self.create()?,
            "DROP" => self.drop()?,
            "SET" => Some(self.set()?),
            "RESET" => Some(StatementKind::Reset(self.raw_text_until(";"))),
            "USE" => Some(self.use_database()?),
            "SHOW" => self.show()?,
            "DESCRIBE" | "DESC" => Some(self.describe()?),
            "EXPLAIN" => Some(self.explain()?),
            "CACHE" => Some(self.cache()?),
            "UNCACHE" => Some(self.uncache()?),
            "CLEAR" => Some(self.expect("CACHE").map(|()| StatementKind::ClearCache)?),
            "REFRESH" if self.eat("TABLE") => Some(StatementKind::Refresh(self.table_name()?)),
            _ => {
                self.position = start;
                self.query_or_insert()?
            }
        };
        let Some(kind) = kind else {
            self.position = start;
            self.advance();
            self.eat_all(&["OR", "REPLACE"]);
            let first = &self.source.text[self.tokens[start].range.clone()];
            let second = Some(self.text_ahead(0)).filter(|_| self.token().kind == TokenKind::Word);
            let words = format!("{first} {}", second.unwrap_or_default()).to_uppercase();
            self.position = start;
            return Err(self.unsupported(&format!("the statement {}", words.trim())));
        };
        let origin = self.since(start);
        Ok(Statement { kind, origin })
    }

    fn query_or_insert(&mut self) -> Result<Option<StatementKind>> {
        let start = self.position;
        let with = self.with()?;
        let leading_with = Some(self.since(start))
            .filter(|_| !with.is_empty())
            .unwrap_or_default();
        if self.eat_all(&["INSERT", "OVERWRITE", "DIRECTORY"])
            || self.eat_all(&["INSERT", "OVERWRITE", "LOCAL", "DIRECTORY"])
        {
            let path = self.is_string_ahead(0).then(|| self.string()).transpose()?;
            if self.is_any_ahead(0, &["STORED", "ROW"]) {
                let error = self.unsupported("writing a Hive format");
                return Err(error.with_help("name a format with USING, as in USING parquet"));
            }
            let mut files = self.files()?;
            files.options.extend(path.map(|path| ("path".into(), path)));
            let query_start = self.position;
            let mut query = self.query()?;
            query.with.splice(0..0, with);
            query.leading_with = leading_with;
            let query = Arc::new(query);
            return Ok(Some(StatementKind::WriteDirectory {
                files,
                query,
                query_origin: self.since(query_start),
            }));
        }
        let overwrite = self.eat_all(&["INSERT", "OVERWRITE"]);
        if overwrite || self.eat_all(&["INSERT", "INTO"]) {
            let mut insert = self.insert(overwrite)?;
            let query = Arc::make_mut(&mut insert.query);
            query.with.splice(0..0, with);
            query.leading_with = leading_with;
            return Ok(Some(StatementKind::Insert(insert)));
        }
        if self.is_any_ahead(0, &REFUSED) {
            return Ok(None);
        }
        let query = self.query_after(with)?;
        Ok(Some(StatementKind::Query(Arc::new(query))))
    }

    fn files(&mut self) -> Result<Files> {
        self.expect("USING")?;
        let format = self.dotted_name()?.join(".");
        let options = self.after(&["OPTIONS"], |parser| {
            parser.parenthesized_list(Self::option)
        })?;
        let options = options.unwrap_or_default();
        Ok(Files { format, options })
    }

    pub(super) fn option(&mut self) -> Result<(String, String)> {
        let key = match self.token().kind.clone() {
            TokenKind::String(key) => {
                self.advance();
                key
            }
            _ => self.dotted_name()?.join("."),
        };
        self.eat("=");
        let is_bare =
            self.token().kind == TokenKind::Number || self.is_any_ahead(0, &["TRUE", "FALSE"]);
        match is_bare {
            true => Ok((key, self.advance().to_lowercase())),
            false => Ok((key, self.string()?)),
        }
    }

    fn create(&mut self) -> Result<Option<StatementKind>> {
        let replace = self.eat_all(&["OR", "REPLACE"]);
        if self.eat("TABLE") || self.eat_all(&["EXTERNAL", "TABLE"]) {
            return self.create_table(replace).map(Some);
        }
        if self.eat_any(&["DATABASE", "SCHEMA"]).is_some() {
            return self.create_database().map(Some);
        }
        if self.at("GLOBAL") {
            return Err(self.unsupported("a global temporary view"));
        }
        if self.eat_any(&["TEMPORARY", "TEMP"]).is_none() {
            if self.is_any_ahead(0, &["VIEW", "FUNCTION"]) {
                let kind = self.text_ahead(0).to_uppercase();
                let error = self.unsupported(&format!("a permanent {}", kind.to_lowercase()));
                return Err(error.with_help(format!("write CREATE TEMPORARY {kind}")));
            }
            return Ok(None);
        }
        if self.eat("FUNCTION") {
            let function = Arc::new(self.function()?);
            return Ok(Some(StatementKind::CreateFunction { function, replace }));
        }
        self.expect("VIEW")?;
        Ok(Some(StatementKind::CreateView {
            caching: None,
            name: self.name()?,
            replace,
            definition: self.view_definition()?,
        }))
    }

    fn view_definition(&mut self) -> Result<ViewDefinition> {
        if self.is_ahead(self.past_parentheses(0).unwrap_or(0), "USING") {
            let schema = self.at("(").then(|| self.schema()).transpose()?;
            return Ok(ViewDefinition::Files(self.files()?, schema));
        }
        let mut columns = Vec::new();
        if self.at("(") {
            columns = self.parenthesized_list(|parser| {
                let name = parser.name()?;
                parser.after(&["COMMENT"], Self::string)?;
                Ok(name)
            })?;
        }
        self.after(&["COMMENT"], Self::string)?;
        self.expect("AS")?;
        Ok(ViewDefinition::Query(Arc::new(self.query()?), columns))
    }

    pub(super) fn schema(&mut self) -> Result<tributary_plan::Schema> {
        self.parenthesized(|parser| parser.ddl(DdlReader::fields))
    }

    fn function(&mut self) -> Result<SqlFunction> {
        let name = self.name()?;
        if self.at("AS") {
            return Err(self.unsupported("a function in a Java class"));
        }
        let mut parameters = Vec::new();
        if !self.eat_all(&["(", ")"]) {
            parameters = self.parenthesized_list(Self::parameter)?;
        }
        let (mut columns, mut returns) = (None, None);
        let is_table = self.eat_all(&["RETURNS", "TABLE"]);
        if is_table {
            columns = self.at("(").then(|| self.schema()).transpose()?;
        } else {
            returns = self.after(&["RETURNS"], Self::data_type)?;
        }
        while self.eat_all(&["LANGUAGE", "SQL"])
            || self.eat("DETERMINISTIC")
            || self.eat_all(&["NOT", "DETERMINISTIC"])
            || self.eat_all(&["CONTAINS", "SQL"])
            || self.eat_all(&["READS", "SQL", "DATA"])
            || self.after(&["COMMENT"], Self::string)?.is_some()
        {}
        self.expect("RETURN")?;
        let start = self.position;
        let body = if is_table {
            FunctionBody::Table(Arc::new(self.query()?), columns)
        } else if self.is_any_ahead(0, &["SELECT", "WITH"]) {
            let query = Kind::Subquery(Arc::new(self.query()?));
            FunctionBody::Scalar(self.finish(start, query)?, returns)
        } else {
            FunctionBody::Scalar(self.expression()?, returns)
        };
        Ok(SqlFunction {
            name,
            parameters,
            body,
        })
    }

    fn parameter(&mut self) -> Result<Parameter> {
        let parameter = Parameter {
            name: self.name()?,
            data_type: self.data_type()?,
            default: self.after(&["DEFAULT"], Self::expression)?,
        };
        self.after(&["COMMENT"], Self::string)?;
        Ok(parameter)
    }

    fn drop(&mut self) -> Result<Option<StatementKind>> {
        self.eat("TEMPORARY");
        let Some(object) = self.eat_any(&["VIEW", "TABLE", "FUNCTION"]) else {
            return Ok(None);
        };
        let if_exists = self.eat_all(&["IF", "EXISTS"]);
        if object == "TABLE" {
            let name = self.dotted_name()?;
            self.eat("PURGE");
            return Ok(Some(StatementKind::DropTable { name, if_exists }));
        }
        let name = self.name()?;
        Ok(Some(match object {
            "FUNCTION" => StatementKind::DropFunction { name, if_exists },
            _ => StatementKind::DropView { name, if_exists },
        }))
    }

    fn set(&mut self) -> Result<StatementKind> {
        if self.eat_all(&["TIME", "ZONE"]) {
            self.refuse_any(&["LOCAL", "INTERVAL"], "SET TIME ZONE")?;
            let key = "spark.sql.session.timeZone".to_owned();
            return Ok(StatementKind::Set(key, self.string()?));
        }
        if self.is_any_ahead(0, &["VAR", "VARIABLE"]) && self.is_name_ahead(1) {
            return Err(self.unsupported("a session variable"));
        }
        Ok(match self.raw_text_until("=") {
            Some(key) if self.eat("=") => {
                StatementKind::Set(key, self.raw_text_until(";").unwrap_or_default())
            }
            key => StatementKind::ShowSetting(key.filter(|key| key != "-v")),
        })
    }

    /// The text up to `stop` or the statement's end, as typed but for backticks around it.
    fn raw_text_until(&mut self, stop: &str) -> Option<String> {
        let start = self.token().range.start;
        let mut end = None;
        while !self.at(stop) && !self.at_statement_end() {
            end = Some(self.token().range.end);
            self.advance();
        }
        Some(self.source.text[start..end?].trim_matches('`').to_owned())
    }

    fn show(&mut self) -> Result<Option<StatementKind>> {
        if self.eat("COLUMNS") {
            self.eat_any(&["IN", "FROM"]);
            return Ok(Some(StatementKind::ShowColumns(self.whole_table()?)));
        }
        let listing = if self.eat("TABLES") {
            Listing::Tables
        } else if self.eat("VIEWS") {
            Listing::Views
        } else if self.eat_all(&["USER", "FUNCTIONS"]) {
            Listing::UserFunctions
        } else if self.eat("FUNCTIONS") || self.eat_all(&["ALL", "FUNCTIONS"]) {
            Listing::Functions
        } else {
            return Ok(None);
        };
        self.refuse_any(&["IN", "FROM"], "SHOW")?;
        let has_pattern = self.eat("LIKE") || self.is_string_ahead(0);
        let pattern = has_pattern.then(|| self.string()).transpose()?;
        Ok(Some(StatementKind::Show(listing, pattern)))
    }

    fn describe(&mut self) -> Result<StatementKind> {
        let has_more = !self.is_any_ahead(1, &[";", ""]);
        if has_more && self.is_any_ahead(0, &["FUNCTION", "DATABASE", "SCHEMA", "NAMESPACE"]) {
            let object = self.text_ahead(0).to_uppercase();
            return Err(self.unsupported(&format!("DESCRIBE {object}")));
        }
        if has_more && (self.eat("QUERY") || self.is_any_ahead(0, &["SELECT", "WITH", "VALUES"])) {
            return Ok(StatementKind::Describe(Arc::new(self.query()?)));
        }
        while self.is_name_ahead(1) && self.eat_any(&["TABLE", "EXTENDED", "FORMATTED"]).is_some() {
        }
        let table = self.whole_table()?;
        if self.is_name_ahead(0) {
            return Err(self.unsupported("DESCRIBE of a column or a partition, or AS JSON,"));
        }
        Ok(StatementKind::Describe(table))
    }

    fn whole_table(&mut self) -> Result<Arc<Query>> {
        let start = self.position;
        let kind = TableKind::Named(self.dotted_name()?);
        let table = Box::new(Table::new(kind, self.since(start)));
        Ok(Arc::new(Body::Table(table).into()))
    }

    fn explain(&mut self) -> Result<StatementKind> {
        if self.at("CODEGEN") {
            return Err(self.unsupported("EXPLAIN CODEGEN"));
        }
        let mode = self.eat_any(&["EXTENDED", "COST", "FORMATTED"]);
        Ok(StatementKind::Explain {
            statement: Box::new(self.nested(Self::statement)?),
            extended: matches!(mode, Some("EXTENDED" | "COST")),
        })
    }

    fn cache(&mut self) -> Result<StatementKind> {
        let caching = match self.eat("LAZY") {
            true => Caching::Lazy,
            false => Caching::Eager,
        };
        self.expect("TABLE")?;
        let name = self.table_name()?;
        self.after(&["OPTIONS"], |parser| {
            parser.parenthesized_list(Self::option)
        })?;
        if self.at_statement_end() {
            return Ok(StatementKind::Cache(name, caching));
        }
        self.eat("AS");
        Ok(StatementKind::CreateView {
            name,
            replace: false,
            definition: ViewDefinition::Query(Arc::new(self.query()?), Vec::new()),
            caching: Some(caching),
        })
    }

    fn uncache(&mut self) -> Result<StatementKind> {
        self.expect("TABLE")?;
        let if_exists = self.eat_all(&["IF", "EXISTS"]);
        let name = self.table_name()?;
        Ok(StatementKind::Uncache { name, if_exists })
    }
}
