//! Makes the OpenLineage facets of a dataset: its schema, its files, its column lineage, and the
//! SQL that computed each column.

use std::rc::Rc;

use tributary_lineage::{Dataset, DatasetId, Redactor, facets};
use tributary_plan::{
    ColumnLineage, Condition, DataType, DatasetName, Edge, EdgeKind, Edges, Field, FileIdentity,
    Formula, Formulas, Plan, Schema,
};

/// An expression's SQL is cut at this length. The whole of it is in the job's `sql` facet.
const MOST_CHARACTERS: usize = 2_000;
/// At most this many intermediate columns are listed in one column's derivation.
const MOST_INTERMEDIATES: usize = 20;

pub(super) fn dataset(name: &DatasetName, schema: &[Field]) -> Dataset {
    let mut dataset = Dataset {
        namespace: name.namespace.clone(),
        name: name.name.clone(),
        ..Dataset::default()
    };
    let fields = schema.iter().map(schema_field).collect();
    dataset.facets.insert(facets::Schema { fields });
    dataset
}

fn schema_field(field: &Field) -> facets::SchemaField {
    facets::SchemaField {
        name: field.name.to_string(),
        data_type: field.data_type.to_string(),
        fields: match &field.data_type {
            DataType::Struct(fields) => fields.iter().map(schema_field).collect(),
            _ => Vec::new(),
        },
    }
}

pub(super) fn statistics(rows: u64, bytes: u64, files: &[FileIdentity]) -> facets::Statistics {
    facets::Statistics {
        row_count: rows,
        // A database reports rows but no bytes or files, so zero then means unknown.
        size: Some(bytes).filter(|bytes| *bytes > 0 || rows == 0),
        file_count: Some(files.len() as u64).filter(|files| *files > 0 || rows == 0),
    }
}

pub(super) fn files(files: &[FileIdentity]) -> facets::Files {
    let files = files.iter().map(|file| facets::File {
        path: file.path.clone(),
        size: file.bytes,
        modified: file.modified,
    });
    let files = files.collect();
    facets::Files { files }
}

/// Adds an output's column lineage. OpenLineage's facet knows only top-level columns, so reads of
/// fields inside them go into a facet of our own.
pub(super) fn describe_edges(output: &mut Dataset, schema: &[Field], lineage: &ColumnLineage) {
    let columns = || {
        schema
            .iter()
            .map(|it| it.name.to_string())
            .zip(&lineage.columns)
    };
    let fields = columns().map(|(name, edges)| {
        let input_fields = input_fields(edges, lineage);
        (name, facets::ColumnSources { input_fields })
    });
    output.facets.insert(facets::ColumnLineage {
        fields: fields.collect(),
        dataset: input_fields(&lineage.rows, lineage),
    });
    let targets = columns().map(|(name, edges)| (Some(name), edges));
    let mut reads = Vec::new();
    for (column, edges) in targets.chain([(None, &lineage.rows)]) {
        reads.extend(
            edges
                .keys()
                .filter(|edge| !edge.path.is_empty())
                .map(|edge| {
                    let (input, _) = &lineage.inputs[edge.input];
                    let path = [&edge.column].into_iter().chain(&edge.path);
                    facets::NestedField {
                        column: column.clone(),
                        namespace: input.namespace.clone(),
                        name: input.name.clone(),
                        path: path.map(ToString::to_string).collect(),
                    }
                }),
        );
    }
    reads.dedup();
    if !reads.is_empty() {
        output.facets.insert(facets::NestedFields { reads });
    }
}

/// Gives one entry for each top-level input column, which lists the ways in which that column
/// affects the output. A way counts as masking only if all its edges do.
fn input_fields(edges: &Edges, lineage: &ColumnLineage) -> Vec<facets::InputField> {
    let edges: Vec<_> = edges.iter().collect();
    let columns = edges.chunk_by(|(a, _), (b, _)| (a.input, &a.column) == (b.input, &b.column));
    let input_field = |edges: &[(&Edge, &bool)]| {
        let mut transformations: Vec<facets::Transformation> = Vec::new();
        for (edge, is_masked) in edges {
            let subtype = subtype(edge.kind);
            match transformations.iter_mut().find(|it| it.subtype == subtype) {
                Some(known) => known.masking &= **is_masked,
                None => transformations.push(facets::Transformation {
                    kind: match edge.kind.is_direct() {
                        true => "DIRECT".into(),
                        false => "INDIRECT".into(),
                    },
                    subtype: subtype.into(),
                    masking: **is_masked,
                }),
            }
        }
        let (input, _) = &lineage.inputs[edges[0].0.input];
        facets::InputField {
            namespace: input.namespace.clone(),
            name: input.name.clone(),
            field: edges[0].0.column.to_string(),
            transformations,
        }
    };
    columns.map(input_field).collect()
}

fn subtype(kind: EdgeKind) -> &'static str {
    match kind {
        EdgeKind::Identity => "IDENTITY",
        EdgeKind::Extraction | EdgeKind::Transformation => "TRANSFORMATION",
        EdgeKind::Aggregation => "AGGREGATION",
        EdgeKind::Conditional => "CONDITIONAL",
        EdgeKind::Window => "WINDOW",
        EdgeKind::Filter => "FILTER",
        EdgeKind::Join => "JOIN",
        EdgeKind::GroupBy => "GROUP_BY",
        EdgeKind::Sort => "SORT",
    }
}

/// Makes the facet that holds the SQL of each output column, and of the conditions that chose the
/// rows.
pub(super) fn derivation(
    plan: &Plan,
    lineage: &ColumnLineage,
    redactor: &Redactor,
) -> facets::Derivation {
    let Formulas {
        columns,
        conditions,
    } = Formulas::of(plan);
    let input = |(DatasetName { namespace, name }, _): &(DatasetName, Schema)| DatasetId {
        namespace: namespace.clone(),
        name: name.clone(),
    };
    let fields = plan.columns().iter().zip(&columns);
    let fields =
        fields.map(|(it, formulas)| (it.name.to_string(), column_derivation(formulas, redactor)));
    let condition = |condition: &Condition| facets::Condition {
        subtype: subtype(condition.kind).into(),
        expression: redacted_and_cut(&condition.sql, redactor),
        step: condition.step.as_deref().map(String::from),
    };
    facets::Derivation {
        inputs: lineage.inputs.iter().map(input).collect(),
        fields: fields.collect(),
        conditions: conditions.iter().map(condition).collect(),
    }
}

/// Describes a column, which has one formula for each branch of a union. The intermediate columns
/// that those read are listed breadth first, so the nearest ones are kept.
fn column_derivation(formulas: &[Rc<Formula>], redactor: &Redactor) -> facets::ColumnDerivation {
    let mut branches: Vec<_> = formulas.iter().map(|it| it.sql.as_str()).collect();
    branches.dedup();
    let mut reachable: Vec<_> = formulas.iter().collect();
    let mut next = 0;
    while next < reachable.len() && reachable.len() < formulas.len() + MOST_INTERMEDIATES {
        for read in &reachable[next].reads {
            if !reachable.iter().any(|known| Rc::ptr_eq(known, read)) {
                reachable.push(read);
            }
        }
        next += 1;
    }
    let via = reachable[formulas.len()..].iter().take(MOST_INTERMEDIATES);
    let via = via.map(|formula| facets::Intermediate {
        name: formula.name.to_string(),
        expression: redacted_and_cut(&formula.sql, redactor),
        step: formula.step.as_deref().map(String::from),
    });
    facets::ColumnDerivation {
        expression: redacted_and_cut(&branches.join(" UNION "), redactor),
        step: formulas
            .iter()
            .find_map(|it| it.step.as_deref())
            .map(String::from),
        via: via.collect(),
    }
}

fn redacted_and_cut(sql: &str, redactor: &Redactor) -> String {
    let mut sql = redactor.redact(sql);
    if let Some((end, _)) = sql.char_indices().nth(MOST_CHARACTERS) {
        sql.replace_range(end.., "...");
    }
    sql
}
