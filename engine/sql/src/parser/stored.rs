//! Statements about the warehouse's tables.

use std::sync::Arc;

use tributary_plan::{DdlReader, Field, Result};

use super::Parser;
use crate::ast::{CreateTable, Files, Insert, Name, StatementKind};

const HIVE_FORMATS: [&str; 3] = ["PARQUET", "ORC", "AVRO"];

impl Parser<'_> {
    /// After `CREATE [OR REPLACE] [EXTERNAL] TABLE`.
    pub(super) fn create_table(&mut self, replace: bool) -> Result<StatementKind> {
        let mut table = CreateTable {
            replace,
            if_not_exists: self.eat_all(&["IF", "NOT", "EXISTS"]),
            name: self.dotted_name()?,
            columns: Vec::new(),
            files: Files {
                format: "parquet".into(),
                options: Vec::new(),
            },
            is_hive: false,
            partition_by: Vec::new(),
            properties: Vec::new(),
            query: None,
        };
        if self.at("(") && !self.is_any_ahead(1, &["SELECT", "WITH"]) {
            let columns = self.parenthesized(|parser| parser.ddl(DdlReader::declared_fields));
            table.columns = columns?.to_vec();
        }
        while self.table_clause(&mut table)? {}
        if !self.at_statement_end() {
            self.eat("AS");
            let start = self.position;
            table.query = Some((Arc::new(self.query()?), self.since(start)));
        }
        Ok(StatementKind::CreateTable(table))
    }

    /// Whether there was one.
    fn table_clause(&mut self, table: &mut CreateTable) -> Result<bool> {
        if self.eat("USING") {
            table.files.format = self.dotted_name()?.join(".");
        } else if self.eat_all(&["STORED", "AS"]) {
            let format = self.eat_any(&HIVE_FORMATS);
            let format = format.ok_or_else(|| self.unsupported("this Hive format"))?;
            (table.files.format, table.is_hive) = (format.to_lowercase(), true);
        } else if self.eat("OPTIONS") {
            let options = self.parenthesized_list(Self::option)?;
            table.files.options.extend(options);
        } else if self.eat("TBLPROPERTIES") {
            let properties = self.parenthesized_list(Self::option)?;
            table.properties.extend(properties);
        } else if self.eat("LOCATION") {
            table.files.options.push(("path".into(), self.string()?));
        } else if self.eat_all(&["PARTITIONED", "BY"]) {
            for (name, column) in self.parenthesized_list(Self::partition_column)? {
                table.partition_by.push(name.to_string());
                table.columns.extend(column);
            }
        } else if self.eat("COMMENT") {
            self.string()?;
        } else {
            self.refuse_any(&["CLUSTERED", "CLUSTER", "ROW", "LIKE"], "CREATE TABLE")?;
            return Ok(false);
        }
        Ok(true)
    }

    /// With its declaration, unless it is among the table's columns.
    fn partition_column(&mut self) -> Result<(Name, Option<Field>)> {
        if self.is_ahead(1, "(") {
            return Err(self.unsupported("partitioning by a function of a column"));
        }
        let name = self.name()?;
        let is_declared = self.is_name_ahead(0);
        let column = is_declared.then(|| self.ddl(|reader| reader.declared_field(&name)));
        Ok((name, column.transpose()?))
    }

    /// After `CREATE DATABASE`.
    pub(super) fn create_database(&mut self) -> Result<StatementKind> {
        let if_not_exists = self.eat_all(&["IF", "NOT", "EXISTS"]);
        let name = self.database_name()?;
        self.after(&["COMMENT"], Self::string)?;
        self.refuse_any(&["LOCATION", "WITH"], "CREATE DATABASE")?;
        Ok(StatementKind::CreateDatabase {
            name,
            if_not_exists,
        })
    }

    /// After `USE`.
    pub(super) fn use_database(&mut self) -> Result<StatementKind> {
        if self.is_name_ahead(1) {
            self.refuse_any(&["CATALOG"], "USE")?;
            self.eat_any(&["DATABASE", "SCHEMA", "NAMESPACE"]);
        }
        Ok(StatementKind::Use(self.database_name()?))
    }

    fn database_name(&mut self) -> Result<Name> {
        self.eat_all(&["spark_catalog", "."]);
        self.name()
    }

    /// A view's name, or a table's with its database, as one text.
    pub(super) fn table_name(&mut self) -> Result<Name> {
        let quoted = |part: &Name| format!("`{}`", part.replace('`', "``"));
        Ok(match &self.dotted_name()?[..] {
            [name] => name.clone(),
            parts => Vec::from_iter(parts.iter().map(quoted)).join(".").into(),
        })
    }

    /// After `INSERT INTO` or `INSERT OVERWRITE`.
    pub(super) fn insert(&mut self, overwrite: bool) -> Result<Insert> {
        self.eat("TABLE");
        let table = self.dotted_name()?;
        let partition = self.after(&["PARTITION"], |parser| {
            parser.parenthesized_list(|parser| {
                Ok((parser.name()?, parser.after(&["="], Self::expression)?))
            })
        })?;
        self.refuse_any(&["IF", "REPLACE"], "INSERT")?;
        let lists_columns = self.at("(") && self.is_any_ahead(2, &[",", ")"]);
        let columns = lists_columns.then(|| self.parenthesized_list(Self::name));
        let columns = columns.transpose()?.unwrap_or_default();
        let by_name = self.eat_all(&["BY", "NAME"]);
        let start = self.position;
        Ok(Insert {
            table,
            overwrite,
            partition: partition.unwrap_or_default(),
            columns,
            by_name,
            query: Arc::new(self.query()?),
            query_origin: self.since(start),
        })
    }
}
