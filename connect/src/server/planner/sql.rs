//! `spark.sql`: its text, the values of its parameter markers, and the frames that it names.

use tributary::ast::{Body, Constant, Expression, Select};
use tributary::names::{name_parts, qualified, string_literal};
use tributary::{Arguments, DataFrame, Error, Result, Session, Statement, StatementKind};
use tributary_connect_proto::common::EncodedRelation;
use tributary_connect_proto::relations::{Relation, RelationKind, Sql, WithRelations};

use super::Planner;
use crate::server::errors::{decode, malformed};
use crate::types::constant_of;

/// The statements of one call. The frames that they name are temporary views until it is dropped.
pub(in crate::server) struct Script {
    pub statements: Vec<Statement>,
    session: Session,
    views: Vec<String>,
}

impl Script {
    /// Whether it is one query, which has no effect and is computed only when its rows are asked for.
    pub fn is_query(&self) -> bool {
        matches!(&self.statements[..], [only] if matches!(only.kind, StatementKind::Query(_)))
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        for view in &self.views {
            self.session.drop_view(view);
        }
    }
}

impl Planner<'_> {
    /// `frames` are those that the text names, each under an alias that the client has made up.
    pub fn script(&mut self, sql: Sql, frames: &[EncodedRelation]) -> Result<Script> {
        let mut script = Script {
            statements: Vec::new(),
            session: self.session.clone(),
            views: Vec::new(),
        };
        self.add_references(frames)?;
        for encoded in frames {
            if let Some(RelationKind::SubqueryAlias(it)) = decode::<Relation>(encoded)?.kind {
                self.frame(&it.input)?
                    .create_or_replace_temp_view(&it.alias)?;
                script.views.push(it.alias);
            }
        }
        let arguments = self.arguments(&sql)?;
        if self.client.shared.program.is_some()
            && self.session.redactor().redact(&sql.query) != sql.query
        {
            self.secrets.push((String::new(), sql.query.clone()));
        }
        let text = self.source_text(sql.query);
        script.statements = self.session.parse_with(&text, &arguments)?;
        Ok(script)
    }

    /// The script of a relation that is SQL, with or without frames.
    pub fn script_of(&mut self, encoded: &EncodedRelation) -> Result<Script> {
        let relation: Relation = decode(encoded)?;
        let origin = relation.common.as_ref().and_then(|it| it.origin.as_ref());
        self.step.call_site = super::call_site_of(origin).or(self.step.call_site.take());
        match relation.kind {
            Some(RelationKind::Sql(sql)) => self.script(sql, &[]),
            Some(RelationKind::WithRelations(it)) => self.script(sql_of(&it)?, &it.references),
            _ => Err(malformed("an SQL command has no SQL")),
        }
    }

    pub(super) fn sql_with_frames(&mut self, it: &WithRelations) -> Result<DataFrame> {
        // The frames' views are made in a fork, since another thread may be planning the same query.
        let (sql, fork) = (sql_of(it)?, self.session.fork());
        let frame = self.within(fork, |planner| planner.sql(sql, &it.references))?;
        Ok(self.session.adopt(&frame))
    }

    /// A client sends SQL as a command first, and is given it back as a relation only if it is a query.
    pub(super) fn sql(&mut self, sql: Sql, frames: &[EncodedRelation]) -> Result<DataFrame> {
        let script = self.script(sql, frames)?;
        let frame = match &script.statements[..] {
            [only] if only.gives_rows() => self.session.execute(only)?,
            _ => None,
        };
        frame.ok_or_else(|| Error::unsupported("a statement that is no query as a part of a plan"))
    }

    /// `clause` is `VERSION` or `TIMESTAMP`.
    pub(super) fn table_as_of(
        &mut self,
        name: &str,
        clause: &str,
        value: &str,
    ) -> Result<DataFrame> {
        let value = value
            .parse::<u64>()
            .map_or_else(|_| string_literal(value), |it| it.to_string());
        let query = format!(
            "SELECT * FROM {} {clause} AS OF {value}",
            qualified(&name_parts(name))
        );
        self.sql(
            Sql {
                query,
                ..Sql::default()
            },
            &[],
        )
    }

    fn arguments(&mut self, sql: &Sql) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for (name, literal) in &sql.args {
            arguments
                .named
                .push((name.as_str().into(), constant_of(literal)?));
        }
        for (name, encoded) in &sql.named_arguments {
            let value = self.expression(&encoded.clone().into())?;
            arguments
                .named
                .push((name.as_str().into(), self.constant(value)?));
        }
        for literal in &sql.pos_args {
            arguments.positional.push(constant_of(literal)?);
        }
        for value in self.expressions(&sql.pos_arguments)? {
            arguments.positional.push(self.constant(value)?);
        }
        Ok(arguments)
    }

    fn constant(&self, value: Expression) -> Result<Constant> {
        let select = Select {
            items: vec![value],
            ..Select::default()
        };
        let frame = self.session.query(&Body::Select(Box::new(select)).into())?;
        match (&frame.rows_unrecorded()?.concat()[..], &frame.schema()[..]) {
            ([value], [field]) => Ok((value.clone(), field.data_type.without_declarations())),
            _ => Err(Error::new(
                "INVALID_SQL_ARG",
                "a parameter must be one value",
            )),
        }
    }
}

fn sql_of(it: &WithRelations) -> Result<Sql> {
    match decode::<Relation>(&it.root)?.kind {
        Some(RelationKind::Sql(sql)) => Ok(sql),
        _ => Err(malformed("an SQL command has no SQL")),
    }
}
