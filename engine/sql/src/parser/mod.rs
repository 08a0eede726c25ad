//! A recursive-descent parser for Spark's SQL. It never backtracks, so its time is linear.
//!
//! Spark reserves almost no word: `order` and `end` are good column names. Whether a word is a
//! keyword is decided where it stands, by the tokens after it.

mod alter;
mod call;
mod expression;
mod hive;
mod listing;
mod literal;
mod pipe;
mod query;
mod routine;
mod script;
mod statement;
mod stored;
mod substitution;
mod table;
mod variable;
mod write;

use std::sync::Arc;

use tributary_plan::{DataType, DdlReader, Error, Origin, Result, SourceText, Value};

use crate::ast::{Expression, Kind, Markers, Name, Statement, StatementKind, Unresolved};
use crate::lexer::{Token, TokenKind, tokenize};
use crate::limits::{MAX_NESTING, exceeded};

pub use literal::parse_duration;
pub use substitution::Arguments;

/// Statements separated by `;`.
pub fn parse_script(source: &Arc<SourceText>) -> Result<Vec<Statement>> {
    parse_script_with(source, &Arguments::default())
}

/// As [`parse_script`], with values for the parameter markers.
pub fn parse_script_with(
    source: &Arc<SourceText>,
    arguments: &Arguments,
) -> Result<Vec<Statement>> {
    parse_statements(Parser::new(source, arguments)?, false)
}

/// Parses an [`Unresolved`] statement once more, now that `evaluate` can compute its names, and a
/// plain `TIMESTAMP` is known to stand for `timestamp`.
pub fn parse_again(
    statement: &Statement,
    timestamp: DataType,
    mut evaluate: impl FnMut(&Expression) -> Result<Value>,
) -> Result<Statement> {
    let changes = |it: &&Unresolved| it.has_names || timestamp != DataType::Timestamp;
    let unresolved = statement.unresolved.as_ref().filter(changes);
    let (Some(unresolved), Some(span)) = (unresolved, statement.origin.span()) else {
        return Ok(statement.clone());
    };
    let mut parser = Parser::over(&span.source, span.range.clone())?;
    (parser.markers, parser.timestamp) = (unresolved.markers.clone(), timestamp);
    parser.substitute(Some(&mut evaluate))?;
    match statement.kind {
        StatementKind::SetVariables(..) if !parser.is_any_ahead(1, &["VAR", "VARIABLE"]) => {
            parser.statement_in_script()
        }
        _ => parser.statement(),
    }
}

/// A statement that does not parse is kept, up to its `;`, as [`StatementKind::Unparsed`].
pub fn parse_script_leniently(source: &Arc<SourceText>) -> Result<Vec<Statement>> {
    parse_statements(Parser::new(source, &Arguments::default())?, true)
}

fn parse_statements(mut parser: Parser, is_lenient: bool) -> Result<Vec<Statement>> {
    let source = parser.source;
    let mut statements = Vec::new();
    loop {
        while parser.eat(";") {}
        if parser.token().kind == TokenKind::End {
            return Ok(statements);
        }
        let (position, start) = (parser.position, parser.token().range.start);
        let parsed = parser
            .statement()
            .and_then(|statement| match parser.at_statement_end() {
                true => Ok(statement),
                false => Err(parser.expected("the end of the statement")),
            });
        statements.push(match parsed {
            Err(error) if is_lenient => {
                (parser.position, parser.nesting) = (position, 0);
                while !parser.at_statement_end() {
                    parser.position += 1;
                }
                let end = parser.tokens[parser.position - 1].range.end;
                Statement {
                    kind: StatementKind::Unparsed(error),
                    origin: Origin::new(source, start..end),
                    unresolved: None,
                }
            }
            parsed => parsed?,
        });
    }
}

/// One item of a select list, such as `price * 2 AS doubled`.
pub fn parse_expression(text: &str) -> Result<Expression> {
    parse_expression_in(&SourceText::new(text))
}

/// As [`parse_expression`], for a text that knows which file it is from.
pub fn parse_expression_in(source: &Arc<SourceText>) -> Result<Expression> {
    let mut parser = Parser::new(source, &Arguments::default())?;
    let expression = parser.named_expression()?;
    parser.refuse_unresolved_name_since(0)?;
    match parser.token().kind {
        TokenKind::End => Ok(expression),
        _ => Err(parser.expected("the end of the expression")),
    }
}

struct Parser<'a> {
    source: &'a Arc<SourceText>,
    tokens: Vec<Token>,
    position: usize,
    nesting: usize,
    markers: Arc<Markers>,
    is_in_script: bool,
    /// What a plain `TIMESTAMP` in a declaration stands for, and the position of the latest one.
    timestamp: DataType,
    latest_timestamp: Option<usize>,
}

impl<'a> Parser<'a> {
    fn new(source: &'a Arc<SourceText>, arguments: &Arguments) -> Result<Self> {
        let mut parser = Self::over(source, 0..source.text.len())?;
        if !arguments.positional.is_empty() || !arguments.named.is_empty() {
            parser.markers = Arc::new(parser.find_markers(arguments)?);
        }
        parser.substitute(None)?;
        Ok(parser)
    }

    /// Its tokens are not ready for parsing until [`Parser::substitute`] has been called.
    fn over(source: &'a Arc<SourceText>, range: std::ops::Range<usize>) -> Result<Self> {
        Ok(Self {
            tokens: tokenize(source, range)?,
            source,
            position: 0,
            nesting: 0,
            markers: Arc::default(),
            is_in_script: false,
            timestamp: DataType::Timestamp,
            latest_timestamp: None,
        })
    }

    fn token_ahead(&self, ahead: usize) -> &Token {
        &self.tokens[(self.position + ahead).min(self.tokens.len() - 1)]
    }

    fn token(&self) -> &Token {
        self.token_ahead(0)
    }

    /// A token as it was typed, with any quotes, so that `'from'` is never taken for `from`.
    fn text_ahead(&self, ahead: usize) -> &'a str {
        &self.source.text[self.token_ahead(ahead).range.clone()]
    }

    fn advance(&mut self) -> &'a str {
        let text = self.text_ahead(0);
        self.position = (self.position + 1).min(self.tokens.len() - 1);
        text
    }

    fn is_ahead(&self, ahead: usize, text: &str) -> bool {
        self.text_ahead(ahead).eq_ignore_ascii_case(text)
    }

    fn is_any_ahead(&self, ahead: usize, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is_ahead(ahead, text))
    }

    fn at(&self, text: &str) -> bool {
        self.is_ahead(0, text)
    }

    fn at_all(&self, texts: &[&str]) -> bool {
        let mut texts = texts.iter().enumerate();
        texts.all(|(ahead, text)| self.is_ahead(ahead, text))
    }

    fn at_statement_end(&self) -> bool {
        self.is_any_ahead(0, &[";", ""])
    }

    fn eat(&mut self, text: &str) -> bool {
        self.eat_all(&[text])
    }

    fn eat_all(&mut self, texts: &[&str]) -> bool {
        let found = self.at_all(texts);
        if found {
            self.position += texts.len();
        }
        found
    }

    fn eat_any(&mut self, texts: &[&'static str]) -> Option<&'static str> {
        texts.iter().copied().find(|text| self.eat(text))
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        match self.eat(text) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{text}`"))),
        }
    }

    fn expected(&self, what: &str) -> Error {
        let (found, token) = match self.text_ahead(0) {
            "" => (
                "found the end of the input".to_owned(),
                "end of input".to_owned(),
            ),
            text => (format!("found `{text:.40}`"), format!("'{text:.40}'")),
        };
        let message = format!("syntax error, expected {what}");
        let error = Error::new("PARSE_SYNTAX_ERROR", message)
            .with_parameter("error", token)
            .with_parameter("hint", "");
        error.with_detail(found).at(&self.here())
    }

    fn unsupported(&self, feature: &str) -> Error {
        Error::unsupported(feature).at(&self.here())
    }

    /// Refuses by name a clause of `statement` that starts with one of these words.
    fn refuse_any(&self, words: &[&str], statement: &str) -> Result<()> {
        match words.iter().find(|word| self.at(word)) {
            Some(word) => Err(self.unsupported(&format!("{word} in {statement}"))),
            None => Ok(()),
        }
    }

    fn here(&self) -> Origin {
        Origin::new(self.source, self.token().range.clone())
    }

    /// From the token at `start` to the last one read.
    fn since(&self, start: usize) -> Origin {
        let last = self.position.saturating_sub(1).max(start);
        let range = self.tokens[start].range.start..self.tokens[last].range.end;
        Origin::new(self.source, range)
    }

    fn finish(&self, start: usize, kind: Kind) -> Result<Expression> {
        let expression = Expression::new(kind, self.since(start));
        match expression.check_limits() {
            Ok(()) => Ok(expression),
            Err(error) => Err(error.at(&self.here())),
        }
    }

    /// Runs `parse` one level deeper, and refuses to nest too deeply. Every recursion in the
    /// grammar passes through here.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(exceeded("the nesting of the query", MAX_NESTING).at(&self.here()));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn parenthesized<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let parsed = parse(self)?;
        self.expect(")")?;
        Ok(parsed)
    }

    fn parenthesized_list<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.list(item))
    }

    /// `item` or `(item, ...)`
    fn one_or_list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        match self.at("(") {
            true => self.parenthesized_list(item),
            false => Ok(vec![item(self)?]),
        }
    }

    /// If the keywords come next, consumes them and parses what follows them.
    fn after<T>(
        &mut self,
        keywords: &[&str],
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat_all(keywords).then(|| parse(self)).transpose()
    }

    /// Given the lookahead distance of an opening parenthesis, returns that of the token after its
    /// closing one.
    fn past_parentheses(&self, ahead: usize) -> Option<usize> {
        match self.token_ahead(ahead).kind {
            TokenKind::Open(close) => Some(close? + 1 - self.position),
            _ => None,
        }
    }

    fn is_name_ahead(&self, ahead: usize) -> bool {
        let kind = &self.token_ahead(ahead).kind;
        matches!(
            kind,
            TokenKind::Word | TokenKind::Quoted(_) | TokenKind::UnresolvedName
        )
    }

    fn is_string_ahead(&self, ahead: usize) -> bool {
        matches!(self.token_ahead(ahead).kind, TokenKind::String(_))
    }

    fn name(&mut self) -> Result<Name> {
        let name = match &self.token().kind {
            TokenKind::Word | TokenKind::UnresolvedName => self.text_ahead(0).into(),
            TokenKind::Quoted(parts) if parts.len() == 1 => parts[0].as_str().into(),
            TokenKind::String(_) => {
                let help = "quotes make a string; put a name between `backticks`";
                return Err(self.expected("a name").with_help(help));
            }
            _ => return Err(self.expected("a name")),
        };
        self.advance();
        Ok(name)
    }

    fn dotted_name(&mut self) -> Result<Vec<Name>> {
        let mut parts = Vec::new();
        loop {
            if let TokenKind::Quoted(quoted) = &self.token().kind {
                parts.extend(quoted.iter().map(|part| Name::from(part.as_str())));
                self.advance();
            } else {
                parts.push(self.name()?);
            }
            if !(self.is_name_ahead(1) && self.eat(".")) {
                return Ok(parts);
            }
        }
    }

    /// For the places that are not parsed again when they run.
    fn refuse_unresolved_name_since(&self, start: usize) -> Result<()> {
        if !self.has_unresolved_name_since(start) {
            return Ok(());
        }
        let error = Error::unsupported("a computed IDENTIFIER outside a plain statement");
        Err(error
            .at(&self.since(start))
            .with_help("write IDENTIFIER('db.name'), or join strings with ||"))
    }

    fn finish_statement(&self, start: usize, kind: StatementKind) -> Statement {
        // The statements in a script are each parsed again by themselves.
        let has_names = self.has_unresolved_name_since(start);
        let is_unresolved = !matches!(kind, StatementKind::Script(_))
            && (has_names || self.latest_timestamp >= Some(start));
        let markers = self.markers.clone();
        Statement {
            kind,
            origin: self.since(start),
            unresolved: is_unresolved.then_some(Unresolved { has_names, markers }),
        }
    }

    fn eat_if_exists(&mut self) -> bool {
        self.eat_all(&["IF", "EXISTS"])
    }

    fn eat_if_not_exists(&mut self) -> bool {
        self.eat_all(&["IF", "NOT", "EXISTS"])
    }

    fn expect_all(&mut self, texts: &[&str]) -> Result<()> {
        texts.iter().try_for_each(|text| self.expect(text))
    }

    /// The text from the token at `start` to the last one read.
    fn text_since(&self, start: usize) -> &'a str {
        &self.source.text[self.tokens[start].range.start..self.tokens[self.position - 1].range.end]
    }

    /// Parses a string literal. Adjacent literals are joined into one.
    fn string(&mut self) -> Result<String> {
        if !self.is_string_ahead(0) {
            return Err(self.expected("a string"));
        }
        let mut string = String::new();
        while let TokenKind::String(part) = &self.token().kind {
            string.push_str(part);
            self.advance();
        }
        Ok(string)
    }

    fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let is_number = self.token().kind == TokenKind::Number;
        let number = self.text_ahead(0).parse().ok().filter(|_| is_number);
        let number = number.ok_or_else(|| self.expected("a number"))?;
        self.advance();
        Ok(number)
    }

    fn data_type(&mut self) -> Result<DataType> {
        self.ddl(DdlReader::data_type)
    }

    /// Lets the parser of DDL types read from the present token on, and then continues from where
    /// it stopped.
    fn ddl<T>(&mut self, read: impl FnOnce(&mut DdlReader<'a>) -> Result<T>) -> Result<T> {
        let mut reader = DdlReader::new(&self.source.text, self.token().range.start)
            .with_timestamp_type(self.timestamp.clone());
        let read = read(&mut reader).map_err(|error| error.at(&self.here()))?;
        if reader.has_plain_timestamp() {
            self.latest_timestamp = Some(self.position);
        }
        while self.token().range.start < reader.position() {
            self.advance();
        }
        Ok(read)
    }
}
