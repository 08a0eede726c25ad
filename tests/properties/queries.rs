//! Well-typed queries over all operators, as SQL. Every column has a name of its own.
//!
//! No query leaves its result open: what takes rows by their order has an order without ties.

use proptest::prelude::*;

use crate::choices::{Choices, choices};
use crate::expressions::Failing;
use crate::tables::{Table, Type, table};

/// The naive evaluator's time grows with the product of all the tables that a query reads.
const MOST_TABLES_READ: usize = 4;

#[derive(Clone)]
pub struct Case {
    pub tables: Vec<Table>,
    pub query: String,
    pub is_ordered: bool,
    /// Over the query's columns; it cannot fail.
    pub predicate: String,
}

impl std::fmt::Debug for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (number, table) in self.tables.iter().enumerate() {
            write!(f, "\nCREATE TEMP VIEW t{number} AS {table:?};")?;
        }
        writeln!(f, "\n{};\n-- predicate: {}", self.query, self.predicate)
    }
}

pub fn case() -> impl Strategy<Value = Case> {
    (choices(0..250), choices(0..20), [table(), table()]).prop_map(|(query, predicate, tables)| {
        let mut generator = Generator::new(query, &tables);
        let Query { mut sql, columns } = generator.query(4, &[]);
        let is_ordered = generator.choices.one_in(3);
        if is_ordered {
            sql = format!(
                "SELECT * FROM ({sql}) ORDER BY {}",
                generator.total_order(&columns)
            );
        }
        generator.choices = Choices::new(predicate);
        Case {
            predicate: generator.predicate(&columns, 1, Failing::Never),
            tables: tables.to_vec(),
            query: sql,
            is_ordered,
        }
    })
}

/// Queries of one operator over the same tables. In a deep query, what one operator gets wrong is
/// often filtered away, or hidden by an empty input.
pub fn shallow_cases(count: usize) -> impl Strategy<Value = Vec<Case>> {
    let queries = prop::collection::vec(choices(40..41), 1..2 * count);
    (queries, [table(), table()]).prop_map(|(queries, tables)| {
        let case = |numbers| {
            let mut generator = Generator::new(numbers, &tables);
            let input = generator.table();
            let query = match generator.choices.below(8) {
                0..3 => generator.filter(input, &[]),
                3 => generator.projection(input),
                4 | 5 => generator.grouping(input),
                _ => generator.window(input),
            };
            Case {
                tables: tables.to_vec(),
                query: query.sql,
                is_ordered: false,
                predicate: "true".into(),
            }
        };
        queries.into_iter().map(case).collect()
    })
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub data_type: Type,
}

struct Query {
    sql: String,
    columns: Vec<Column>,
}

pub struct Generator<'a> {
    pub choices: Choices,
    /// As in Spark, a subquery is computed for more rows than ask for it, so nothing in one fails.
    pub failing: Failing,
    tables: &'a [Table],
    tables_read: usize,
    names: usize,
}

fn kept(columns: &[Column]) -> Vec<(String, Type)> {
    columns
        .iter()
        .map(|column| (column.name.clone(), column.data_type))
        .collect()
}

impl<'a> Generator<'a> {
    fn new(numbers: Vec<u8>, tables: &'a [Table]) -> Self {
        Self {
            choices: Choices::new(numbers),
            failing: Failing::May,
            tables,
            tables_read: 0,
            names: 0,
        }
    }

    fn column(&mut self, data_type: Type) -> Column {
        self.names += 1;
        let name = format!("x{}", self.names);
        Column { name, data_type }
    }

    /// `SELECT items rest`, with a new name for each item.
    fn select(&mut self, items: Vec<(String, Type)>, rest: &str) -> Query {
        let columns: Vec<Column> = items
            .iter()
            .map(|(_, data_type)| self.column(*data_type))
            .collect();
        let items = items
            .iter()
            .zip(&columns)
            .map(|((sql, _), column)| format!("{sql} AS {}", column.name));
        let sql = format!("SELECT {} {rest}", items.collect::<Vec<_>>().join(", "));
        Query { sql, columns }
    }

    /// `outer` is what a correlated subquery may read of the query around it.
    fn query(&mut self, depth: usize, outer: &[Column]) -> Query {
        let choice = if depth == 0 {
            0
        } else {
            self.choices.below(20)
        };
        if choice == 0 {
            return self.table();
        }
        let input = self.query(depth - 1, outer);
        let may_read_more = self.tables_read < MOST_TABLES_READ;
        match choice {
            1 | 2 => self.projection(input),
            6..=9 if may_read_more => self.join(input, depth, outer),
            10 | 11 => self.grouping(input),
            12 => self.window(input),
            13 => self.limit(input),
            14 if may_read_more => self.set_operation(input, depth),
            15 => self.generator(input),
            16 if may_read_more && outer.is_empty() => self.used_twice(input),
            17.. if may_read_more => self.with_subquery(input, depth),
            _ => self.filter(input, outer),
        }
    }

    fn table(&mut self) -> Query {
        self.tables_read += 1;
        let number = self.choices.below(self.tables.len());
        let types = self.tables[number].types.iter().enumerate();
        let items = types.map(|(at, data_type)| (format!("c{at}"), *data_type));
        self.select(items.collect(), &format!("FROM t{number}"))
    }

    fn projection(&mut self, input: Query) -> Query {
        let item = |_| {
            let data_type = match self.choices.one_in(3) {
                true => self.choices.pick(&Type::ALL),
                false => self.type_in(&input.columns),
            };
            (
                self.expression(data_type, &input.columns, 2, self.failing),
                data_type,
            )
        };
        let items = (0..2).map(item).collect();
        self.select(items, &format!("FROM ({})", input.sql))
    }

    fn filter(&mut self, input: Query, outer: &[Column]) -> Query {
        let predicate = match outer {
            [] => self.predicate(&input.columns, 2, self.failing),
            _ => self.condition(&input.columns, outer),
        };
        let sql = format!("SELECT * FROM ({}) WHERE {predicate}", input.sql);
        Query { sql, ..input }
    }

    /// Most often on keys, with or without more.
    fn condition(&mut self, left: &[Column], right: &[Column]) -> String {
        let both = [left, right].concat();
        let mut terms = Vec::new();
        for _ in 0..self.choices.pick(&[1, 1, 2, 0]) {
            let key = self.choices.pick(left);
            let equals = self.choices.pick(&["=", "=", "=", "<=>"]);
            terms.push(format!(
                "{} {equals} {}",
                key.name,
                self.atom(key.data_type, right)
            ));
        }
        if terms.is_empty() || self.choices.one_in(3) {
            terms.push(self.predicate(&both, 1, self.failing));
        }
        terms.join(" AND ")
    }

    fn join(&mut self, left: Query, depth: usize, outer: &[Column]) -> Query {
        let right = self.query(depth - 1, outer);
        self.joined(left, right)
    }

    fn joined(&mut self, left: Query, right: Query) -> Query {
        let kinds = [
            "INNER", "INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI",
        ];
        let kind = self.choices.pick(&kinds);
        let condition = self.condition(&left.columns, &right.columns);
        let sql = format!(
            "SELECT * FROM ({}) {kind} JOIN ({}) ON {condition}",
            left.sql, right.sql
        );
        let columns = match kind {
            "SEMI" | "ANTI" => left.columns,
            _ => [left.columns, right.columns].concat(),
        };
        Query { sql, columns }
    }

    fn grouping(&mut self, input: Query) -> Query {
        let mut keys = input.columns.clone();
        keys.rotate_left(self.choices.below(input.columns.len()));
        keys.truncate(self.choices.pick(&[1, 0, 2, 4]));
        let calls = self.choices.below(3) + usize::from(keys.is_empty());
        let mut items = kept(&keys);
        items.extend((0..calls).map(|_| self.aggregate(&input.columns, false)));
        let keys: Vec<_> = keys.into_iter().map(|key| key.name).collect();
        let group_by = match (keys.join(", "), self.choices.below(6)) {
            (keys, _) if keys.is_empty() => String::new(),
            (keys, 4) => format!("GROUP BY GROUPING SETS ({keys})"),
            (keys, 5) => format!("GROUP BY ROLLUP({keys})"),
            (keys, _) => format!("GROUP BY {keys}"),
        };
        self.select(items, &format!("FROM ({}) {group_by}", input.sql))
    }

    fn window(&mut self, input: Query) -> Query {
        let items = [kept(&input.columns), vec![self.window_call(&input.columns)]].concat();
        self.select(items, &format!("FROM ({})", input.sql))
    }

    fn limit(&mut self, input: Query) -> Query {
        let order = self.total_order(&input.columns);
        let limit = self.choices.pick(&["1", "3", "2 OFFSET 1", "20", "0"]);
        let sql = format!(
            "SELECT * FROM ({}) ORDER BY {order} LIMIT {limit}",
            input.sql
        );
        Query { sql, ..input }
    }

    fn set_operation(&mut self, left: Query, depth: usize) -> Query {
        let other = self.query(depth - 1, &[]);
        let items = left.columns.iter().map(|column| {
            (
                self.atom(column.data_type, &other.columns),
                column.data_type,
            )
        });
        let items = items.collect();
        let right = self.select(items, &format!("FROM ({})", other.sql));
        let kinds = [
            "UNION ALL",
            "UNION ALL",
            "UNION",
            "INTERSECT",
            "EXCEPT",
            "INTERSECT ALL",
            "EXCEPT ALL",
        ];
        let sql = format!(
            "({}) {} ({})",
            left.sql,
            self.choices.pick(&kinds),
            right.sql
        );
        Query { sql, ..left }
    }

    fn generator(&mut self, input: Query) -> Query {
        let list = self.expression(Type::Array, &input.columns, 1, self.failing);
        let outer = self.choices.pick(&["", "OUTER "]);
        let [position, item] = [(); 2].map(|()| self.column(Type::Int));
        let view = format!(
            "LATERAL VIEW {outer}posexplode({list}) items AS {}, {}",
            position.name, item.name
        );
        Query {
            sql: format!("SELECT * FROM ({}) {view}", input.sql),
            columns: [input.columns, vec![position, item]].concat(),
        }
    }

    fn used_twice(&mut self, input: Query) -> Query {
        self.tables_read *= 2;
        let name = self.column(Type::Int).name;
        let [left, right] = [(); 2].map(|()| {
            let all = self.select(kept(&input.columns), &format!("FROM {name}"));
            if self.choices.one_in(2) {
                self.filter(all, &[])
            } else {
                all
            }
        });
        let joined = self.joined(left, right);
        let sql = format!("WITH {name} AS ({}) {}", input.sql, joined.sql);
        Query { sql, ..joined }
    }

    fn with_subquery(&mut self, input: Query, depth: usize) -> Query {
        const IN: usize = 1;
        let failing = std::mem::replace(&mut self.failing, Failing::Never);
        let outer = if self.choices.one_in(4) {
            &[][..]
        } else {
            &input.columns
        };
        let mut inner = self.query(depth - 1, outer);
        if !self.choices.one_in(3) {
            inner = self.filter(inner, outer);
        }
        let from_inner = format!("FROM ({})", inner.sql);
        let tested = self.choices.pick(&inner.columns);
        let not = self.choices.pick(&["", "NOT "]);
        let form = self.choices.below(4);
        let (value, data_type) = match form {
            0 => (format!("{not}EXISTS ({})", inner.sql), Type::Boolean),
            IN => {
                let value = self.atom(tested.data_type, &input.columns);
                (
                    format!("{value} {not}IN (SELECT {} {from_inner})", tested.name),
                    Type::Boolean,
                )
            }
            2 => {
                let (call, data_type) = self.aggregate(&inner.columns, false);
                (format!("(SELECT {call} {from_inner})"), data_type)
            }
            _ => {
                self.failing = failing;
                let kind = self.choices.pick(&["INNER", "LEFT"]);
                return Query {
                    sql: format!(
                        "SELECT * FROM ({}) {kind} JOIN LATERAL ({})",
                        input.sql, inner.sql
                    ),
                    columns: [input.columns, inner.columns].concat(),
                };
            }
        };
        self.failing = failing;
        if self.choices.one_in(2) {
            // In Spark an unknown IN is null if its optimizer finds the value null, and else false.
            let value = match form {
                IN => format!("coalesce({value}, false)"),
                _ => value,
            };
            let items = [kept(&input.columns), vec![(value, data_type)]].concat();
            return self.select(items, &format!("FROM ({})", input.sql));
        }
        let test = match data_type {
            Type::Boolean => value,
            _ => format!("{value} >= {}", self.atom(data_type, &input.columns)),
        };
        let sql = format!("SELECT * FROM ({}) WHERE {test}", input.sql);
        Query { sql, ..input }
    }
}
