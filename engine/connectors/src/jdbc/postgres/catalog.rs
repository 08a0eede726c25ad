//! What PostgreSQL's catalog says of a table that we are about to write.

use tributary_plan::Result;

use super::sql::{oid, string};
use crate::jdbc::database::{Connection, DependentObjects, TableName};

/// A common table expression `tree`, which holds the table and its partitions at every level.
fn with_partitions(table: &TableName) -> String {
    format!(
        "WITH RECURSIVE tree (id) AS (SELECT {}::oid UNION ALL SELECT inhrelid \
         FROM tree, pg_inherits, pg_class parent \
         WHERE inhparent = id AND parent.oid = id AND relkind = 'p')",
        oid(table)
    )
}

/// Whether a condition holds for the table's row `c` of `pg_class`. `prefix` goes before the query.
fn holds(
    server: &mut dyn Connection,
    prefix: &str,
    table: &TableName,
    condition: &str,
) -> Result<bool> {
    let oid = oid(table);
    let query = format!("{prefix} SELECT {condition} FROM pg_class c WHERE c.oid = {oid}");
    Ok(server.query_value(&query)?.is_some_and(|it| it == "t"))
}

/// Whether the table `c` is replicated to subscribers, also by a publication of all tables.
const IS_PUBLISHED: &str = "EXISTS (SELECT FROM pg_publication_tables, pg_namespace n \
    WHERE n.oid = c.relnamespace AND schemaname = nspname AND tablename = c.relname)";

/// Another table with a foreign key to this one, or to one of its partitions.
pub(super) fn referrer(server: &mut dyn Connection, table: &TableName) -> Result<Option<String>> {
    server.query_value(&format!(
        "{} SELECT conrelid::regclass FROM pg_constraint \
         WHERE confrelid IN (TABLE tree) AND conrelid NOT IN (TABLE tree)",
        with_partitions(table)
    ))
}

/// A table that inherits from this one without being its partition.
pub(super) fn inheriting_table(
    server: &mut dyn Connection,
    table: &TableName,
) -> Result<Option<String>> {
    server.query_value(&format!(
        "SELECT inhrelid::regclass FROM pg_inherits, pg_class parent \
         WHERE inhparent = {} AND parent.oid = inhparent AND relkind <> 'p'",
        oid(table)
    ))
}

pub(super) fn dependent_objects(
    server: &mut dyn Connection,
    table: &TableName,
) -> Result<DependentObjects> {
    // `pg_depend` lists every index, constraint, default, trigger, rule, policy, view and child
    // table. Only the table's row type and its TOAST table are internal (`i`) to a bare table.
    let has_objects = format!(
        "relkind <> 'r' OR relacl IS NOT NULL OR pg_get_userbyid(relowner) <> current_user \
         OR relrowsecurity OR relforcerowsecurity OR relreplident <> 'd' OR {IS_PUBLISHED} \
         OR EXISTS (SELECT FROM pg_depend \
             WHERE refclassid = c.tableoid AND refobjid = c.oid AND deptype <> 'i') \
         OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) \
         OR EXISTS (SELECT FROM pg_seclabel WHERE classoid = c.tableoid AND objoid = c.oid) \
         OR EXISTS (SELECT FROM pg_attribute, pg_type t \
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND t.oid = atttypid \
             AND (attnotnull OR atthasdef OR attacl IS NOT NULL OR typtype IN ('d', 'e') \
                 OR col_description(c.oid, attnum) IS NOT NULL))"
    );
    let has_comment = "obj_description(c.oid, 'pg_class') IS NOT NULL";
    let has_options = "reloptions IS NOT NULL OR reltablespace <> 0";
    // From PostgreSQL 18 on, NOT NULL is a constraint of the type `n`. It does not count, since it
    // is no reason to keep a column or its type.
    let depended_on = server.query_rows(&format!(
        "SELECT DISTINCT attname FROM pg_attribute, pg_depend WHERE attrelid = {} \
         AND refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum \
         AND NOT EXISTS (SELECT FROM pg_constraint k \
             WHERE k.tableoid = classid AND k.oid = objid AND contype = 'n')",
        oid(table)
    ))?;
    Ok(DependentObjects {
        has_objects: holds(server, "", table, &has_objects)?,
        has_comment: holds(server, "", table, has_comment)?,
        has_options: holds(server, "", table, has_options)?,
        depended_on_columns: depended_on.concat(),
    })
}

/// Whether `DELETE` is allowed, removes every row, and runs nothing that `TRUNCATE` would not.
pub(super) fn can_delete_rows(server: &mut dyn Connection, table: &TableName) -> Result<bool> {
    // In `tgtype`, 8 stands for DELETE and 32 for TRUNCATE. In `ev_type`, 4 stands for DELETE.
    // A published table refuses DELETE unless it has a key that identifies its rows.
    let differs = format!(
        "NOT has_table_privilege(c.oid, 'DELETE') OR row_security_active(c.oid) OR {IS_PUBLISHED} \
         OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '4') \
         OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE tree) AND tgtype & 40 <> 0 \
             AND tgenabled <> 'D' AND (tgconstraint = 0 OR NOT tgisinternal))"
    );
    Ok(!holds(server, &with_partitions(table), table, &differs)?)
}

/// Whether `COPY` into these columns would differ from `INSERT`. It cannot write to a view or under
/// row-level security, it bypasses rules, and it fills a column that is `GENERATED ALWAYS`.
pub(super) fn copy_differs_from_insert<'a>(
    server: &mut dyn Connection,
    table: &TableName,
    columns: impl Iterator<Item = &'a str>,
) -> Result<bool> {
    let names: Vec<_> = columns.map(string).collect();
    let differs = format!(
        "relhasrules OR row_security_active(c.oid) OR EXISTS (SELECT FROM pg_attribute \
         WHERE attrelid = c.oid AND attidentity = 'a' AND attname = ANY (ARRAY[{}]::name[]))",
        names.join(", ")
    );
    holds(server, "", table, &differs)
}
