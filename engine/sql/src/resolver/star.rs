//! `*`, `table.*`, `struct.*` and `* EXCEPT (...)`, written out as the expressions they stand for.

use tributary_plan::{DataType, Error, Origin, Result};

use super::binder::Binder;
use super::lookup::find;
use crate::ast::{Expression, Kind, Name, Star, same_name};

/// One column that a star stands for.
struct Member {
    name: Name,
    value: Expression,
    data_type: DataType,
}

impl Binder<'_, '_> {
    /// The expressions, with each star replaced.
    pub fn without_stars(&mut self, expressions: &[Expression]) -> Result<Vec<Expression>> {
        let mut expanded = Vec::with_capacity(expressions.len());
        for expression in expressions {
            let Kind::Star(star) = expression.kind() else {
                expanded.push(expression.clone());
                continue;
            };
            let members = self.star(star, &expression.origin);
            let members = members.map_err(|error| error.at(&expression.origin))?;
            expanded.extend(members.into_iter().map(|member| member.value));
        }
        Ok(expanded)
    }

    fn star(&mut self, star: &Star, origin: &Origin) -> Result<Vec<Member>> {
        let mut members = self.members(&star.target, origin)?;
        for path in &star.except {
            // After `table.*`, other tables' columns of the same name do not count.
            let is_named = |member: &Member| same_name(&member.name, &path[0]);
            if !star.target.is_empty()
                && members.iter().filter(|member| is_named(member)).count() == 1
                && let Some(index) = members.iter().position(is_named)
            {
                remove(&mut members, index, &path[1..])?;
                continue;
            }
            // A path may start with its table's name, which members do not carry.
            let (position, path) = match find(&self.input, path)? {
                Some((position, fields)) => {
                    (Some(position), &path[path.len() - fields.len() - 1..])
                }
                None => (None, &path[..]),
            };
            let is_meant = |member: &Member| match member.value.kind() {
                Kind::Position(own) => Some(*own) == position,
                _ => same_name(&member.name, &path[0]),
            };
            let Some(index) = members.iter().position(is_meant) else {
                return Err(self.unresolved(path));
            };
            remove(&mut members, index, &path[1..])?;
        }
        Ok(members)
    }

    fn members(&mut self, target: &[Name], origin: &Origin) -> Result<Vec<Member>> {
        let attributes = self.input.iter().enumerate();
        let columns = attributes.filter(|(_, attribute)| match target {
            [] => !attribute.is_hidden,
            table => attribute.is_in(table),
        });
        let mut columns: Vec<_> = columns.collect();
        columns.sort_by_key(|(_, attribute)| !attribute.is_hidden);
        if target.is_empty() || !columns.is_empty() {
            let members = columns.into_iter().map(|(position, attribute)| Member {
                name: attribute.name.clone(),
                value: Expression::new(Kind::Position(position), origin.clone()),
                data_type: attribute.column.data_type.clone(),
            });
            return Ok(members.collect());
        }
        if let Some(members) = self.outer_members(target, origin) {
            return Ok(members);
        }
        let name = target.join(".");
        let value = Expression::new(Kind::Name(target.to_vec()), origin.clone());
        let Ok(bound) = self.bind(&value) else {
            let tables = self.input.iter().filter_map(|a| a.qualifier.last());
            let message = format!("there is no table or struct `{name}`");
            return Err(Error::new("CANNOT_RESOLVE_STAR_EXPAND", message).suggesting(&name, tables));
        };
        fields_of(&Member {
            name: name.into(),
            value,
            data_type: bound.data_type().clone(),
        })
    }

    /// The columns of a table of an outer query, as in a lateral join.
    fn outer_members(&self, target: &[Name], origin: &Origin) -> Option<Vec<Member>> {
        let mut scopes = self.resolver.outer_scopes.iter().rev();
        let scope = scopes.find(|scope| scope.iter().any(|it| it.is_in(target)))?;
        let members = scope.iter().filter(|it| it.is_in(target)).map(|attribute| {
            let name = Kind::Name([target, std::slice::from_ref(&attribute.name)].concat());
            Member {
                name: attribute.name.clone(),
                value: Expression::new(name, origin.clone()),
                data_type: attribute.column.data_type.clone(),
            }
        });
        Some(members.collect())
    }
}

fn fields_of(member: &Member) -> Result<Vec<Member>> {
    let DataType::Struct(fields) = &member.data_type else {
        let (name, data_type) = (&member.name, member.data_type.sql());
        return Err(Error::plain(format!(
            "`{name}` is {data_type}, not a struct"
        )));
    };
    let fields = fields.iter().map(|field| {
        let value = Kind::Field(member.value.clone(), field.name.clone());
        Member {
            name: field.name.clone(),
            value: Expression::new(value, member.value.origin.clone()),
            data_type: field.data_type.clone(),
        }
    });
    Ok(fields.collect())
}

/// Removes a member, or the field that `path` leads to inside it.
fn remove(members: &mut Vec<Member>, index: usize, path: &[Name]) -> Result<()> {
    let [name, deeper @ ..] = path else {
        members.remove(index);
        return Ok(());
    };
    let member = &mut members[index];
    let mut fields = fields_of(member)?;
    let Some(field) = fields.iter().position(|field| same_name(&field.name, name)) else {
        let message = format!("`{}` has no field `{name}`", member.name);
        let names = fields.iter().map(|field| &field.name);
        return Err(Error::new("FIELD_NOT_FOUND", message).suggesting(name, names));
    };
    remove(&mut fields, field, deeper)?;
    let typed =
        |field: &Member| tributary_plan::Field::new(field.name.clone(), field.data_type.clone());
    member.data_type = DataType::Struct(fields.iter().map(typed).collect());
    let rebuilt = Kind::call(
        "struct",
        fields.into_iter().map(|field| field.value).collect(),
    );
    let rebuilt = Expression::new(rebuilt, member.value.origin.clone());
    member.value = rebuilt.aliased(member.name.clone());
    Ok(())
}
