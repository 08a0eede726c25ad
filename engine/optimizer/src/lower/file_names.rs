//! `input_file_name()` becomes a column that the scan below it adds.

use tributary_plan::{
    Column, DataType, Error, Expr, Named, Node, Op, Plan, Project, Result, SetKind, SetOperation,
};

use crate::walk::try_rewrite_nodes;

fn is_file_name(expr: &Expr) -> bool {
    matches!(expr.op(), Op::Call(function) if &*function.name == "input_file_name")
}

pub(crate) fn file_names(plan: &Plan) -> Result<Option<Plan>> {
    let mut call = None;
    for expr in plan.node().exprs() {
        if !expr.is_deterministic() {
            expr.walk(&mut |part| call = call.or(is_file_name(part).then_some(part)));
        }
    }
    let Some(call) = call else {
        return Ok(None);
    };
    let (input, file) = match plan.inputs()[..] {
        // With no file to name, the function itself gives the empty string.
        [] => return Ok(None),
        [input] => with_file(input).map_err(|error| error.at(call.origin()))?,
        _ => return Err(too_far().at(call.origin())),
    };
    let replace = &mut |part: &Expr| is_file_name(part).then(|| file.expr());
    let lowered = plan.with_input(input).map_exprs(|it| it.replace(replace));
    Ok(Some(lowered.keep(plan.columns())))
}

/// The error for a call that is too far above the scan. Spark gives an error there too, or an empty
/// string.
fn too_far() -> Error {
    Error::unsupported("`input_file_name` above a join, an aggregate, a window, a sort or a limit")
        .with_help("select it next to the file, and pass it on as a column")
}

/// The plan with one more column, which holds the name of each row's file.
fn with_file(plan: &Plan) -> Result<(Plan, Column)> {
    let no_file = || {
        let file = Named::new("_file", Expr::literal("".into(), DataType::String));
        (plan.extend(vec![file.clone()]), file.column)
    };
    Ok(match plan.node() {
        Node::Values(_) => no_file(),
        Node::Scan(scan) => match scan.source.with_positions() {
            None => no_file(),
            Some(source) => {
                let (mut scan, width) = (scan.clone(), scan.columns.len());
                let added = source.schema()[width..].iter();
                let added = added.map(|it| Column::new(it.name.clone(), it.data_type.clone()));
                scan.columns = scan.columns.iter().cloned().chain(added).collect();
                scan.projection.push(width);
                scan.source = source;
                let file = scan.columns[width].clone();
                (plan.with_node(Node::Scan(scan)), file)
            }
        },
        Node::Filter(_) | Node::Generate(_) => {
            let (input, file) = with_file(plan.inputs()[0])?;
            (plan.with_input(input), file)
        }
        Node::Project(project) => {
            let (input, file) = with_file(&project.input)?;
            let outputs = project.outputs.iter().cloned().chain([Named::kept(&file)]);
            let outputs = outputs.collect();
            (
                plan.with_node(Node::Project(Project { input, outputs })),
                file,
            )
        }
        Node::Reference(reference) => {
            // The view has not been lowered yet, and may call `input_file_name` itself.
            let copy = try_rewrite_nodes(&reference.view.plan.fresh_copy(), &mut file_names)?;
            let (input, file) = with_file(&copy)?;
            let output = |it: &Named<usize>| Named {
                column: it.column.clone(),
                value: copy.columns()[it.value].expr(),
            };
            let outputs = reference
                .columns
                .iter()
                .map(output)
                .chain([Named::kept(&file)]);
            (input.project(outputs.collect()), file)
        }
        Node::SetOperation(union) if union.kind == SetKind::UnionAll => {
            let input = |input: &Plan| {
                let (wider, file) = with_file(input)?;
                Ok(wider.keep(&[input.columns(), &[file]].concat()))
            };
            let file = Column::new("_file", DataType::String);
            let wider = SetOperation {
                kind: union.kind,
                inputs: union.inputs.iter().map(input).collect::<Result<_>>()?,
                columns: [&union.columns[..], std::slice::from_ref(&file)].concat(),
            };
            (plan.with_node(Node::SetOperation(wider)), file)
        }
        _ => return Err(too_far()),
    })
}
