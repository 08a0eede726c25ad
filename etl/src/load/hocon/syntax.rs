//! HOCON's syntax. A document becomes a flat list of assignments, in the order written.
//!
//! The parser is our own because errors must point into the file, lineage must know which parts of
//! a value came from variables, and a replay must know the text of every included file.

use std::path::Path;
use std::sync::Arc;

use tributary::plan::{Origin, SourceText};
use tributary::{Error, Result};

use crate::read_source;

/// How deeply objects, arrays, dotted keys and includes may nest.
pub const MAX_NESTING: usize = 64;
const MAX_INCLUDES: usize = 1_000;
const NOT_UNQUOTED: &str = "$\"{}[]:=,+#`^?!@*&\\";

pub struct Assignment {
    pub path: Vec<String>,
    /// The parts that stand side by side in the value.
    pub value: Vec<Part>,
    pub origin: Origin,
}

pub enum Part {
    Text(String),
    /// Whitespace, which counts only between two pieces of text.
    Blanks(String),
    Null,
    Reference {
        path: Vec<String>,
        is_optional: bool,
    },
    /// Each item is an assignment to the empty path.
    Array(Vec<Assignment>),
    /// The fields, with paths relative to the object.
    Object(Vec<Assignment>),
}

pub struct Parser<'a> {
    source: &'a Arc<SourceText>,
    position: usize,
    depth: usize,
    included: &'a mut Vec<Arc<SourceText>>,
}

pub fn parse(
    source: &Arc<SourceText>,
    depth: usize,
    included: &mut Vec<Arc<SourceText>>,
) -> Result<Vec<Assignment>> {
    let mut parser = Parser {
        source,
        position: 0,
        depth,
        included,
    };
    parser.skip_gaps();
    let close = if parser.eat("{") { "}" } else { "" };
    let fields = parser.fields(close)?;
    parser.skip_gaps();
    match parser.rest() {
        "" => Ok(fields),
        _ => Err(parser.expected("the end of the file")),
    }
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.source.text[self.position..]
    }

    fn since(&self, start: usize) -> Origin {
        Origin::new(self.source, start..self.position)
    }

    fn expected(&self, what: &str) -> Error {
        let error = Error::plain(format!("not a valid job file: expected {what}"));
        let error = match self
            .rest()
            .starts_with([':', '=', '@', '*', '?', '&', '!', '+', '\\'])
        {
            true => error.with_help("put a value that has such a character in double quotes"),
            false => error,
        };
        error.at(&self.since(self.position))
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.position += if found { text.len() } else { 0 };
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        self.eat(text)
            .then_some(())
            .ok_or_else(|| self.expected(&format!("`{text}`")))
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !test(c)).unwrap_or(rest.len())];
        self.position += taken.len();
        taken
    }

    fn blanks(&mut self) -> &'a str {
        self.take_while(|c| c.is_whitespace() && c != '\n')
    }

    /// Skips blanks, line breaks and comments.
    fn skip_gaps(&mut self) {
        self.take_while(char::is_whitespace);
        while self.eat("#") || self.eat("//") {
            self.take_while(|c| c != '\n');
            self.take_while(char::is_whitespace);
        }
    }

    /// Items with commas or line breaks between them, up to `close`, which is empty for the file's end.
    fn sequence(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.depth += 1;
        self.check_depth(0)?;
        self.skip_gaps();
        while !self.rest().is_empty() && (close.is_empty() || !self.rest().starts_with(close)) {
            item(self)?;
            let end = self.position;
            self.skip_gaps();
            let has_line_break = self.source.text[end..self.position].contains('\n');
            if !self.eat(",") && !has_line_break {
                break;
            }
            self.skip_gaps();
        }
        self.depth -= 1;
        self.expect(close)
    }

    fn check_depth(&self, more: usize) -> Result<()> {
        match self.depth + more > MAX_NESTING {
            true => Err(self.expected(&format!("at most {MAX_NESTING} levels of nesting"))),
            false => Ok(()),
        }
    }

    fn fields(&mut self, close: &str) -> Result<Vec<Assignment>> {
        let mut fields = Vec::new();
        self.sequence(close, |parser| {
            parser.field().map(|more| fields.extend(more))
        })?;
        Ok(fields)
    }

    fn field(&mut self) -> Result<Vec<Assignment>> {
        let after = self.rest().strip_prefix("include").map(str::trim_start);
        let forms = ["\"", "file(", "required(", "url(", "classpath("];
        if after.is_some_and(|after| forms.iter().any(|it| after.starts_with(it))) {
            return self.include();
        }
        let (start, path) = (self.position, self.path()?);
        self.skip_gaps();
        let appends = self.eat("+=");
        if !(appends || self.eat(":") || self.eat("=") || self.rest().starts_with('{')) {
            return Err(self.expected("`:` or `=`"));
        }
        self.skip_gaps();
        self.depth += path.len() - 1;
        let mut item = self.item()?;
        self.depth -= path.len() - 1;
        if appends {
            // A reference with an empty path means the field's own earlier value.
            let earlier = Part::Reference {
                path: Vec::new(),
                is_optional: true,
            };
            let origin = self.since(start);
            item = Assignment {
                path: Vec::new(),
                value: vec![earlier, Part::Array(vec![item])],
                origin,
            };
        }
        // An object's fields become assignments of their own, so that one can refer to another.
        let inner = match &mut item.value[..] {
            [Part::Object(fields)] => std::mem::take(fields),
            _ => Vec::new(),
        };
        let mut all: Vec<_> = [item].into_iter().chain(inner).collect();
        all.iter_mut()
            .for_each(|it| drop(it.path.splice(0..0, path.clone())));
        Ok(all)
    }

    /// A file that is missing is an error, though HOCON would pass over it.
    fn include(&mut self) -> Result<Vec<Assignment>> {
        let start = self.position;
        self.expect("include")?;
        self.skip_gaps();
        let brackets = usize::from(self.eat("required(")) + usize::from(self.eat("file("));
        if !self.rest().starts_with('"') {
            return Err(
                Error::unsupported("including a URL or a class path").at(&self.since(start))
            );
        }
        let name = self.quoted()?;
        (0..brackets).try_for_each(|_| self.expect(")"))?;
        if self.included.len() == MAX_INCLUDES {
            return Err(self.expected(&format!("at most {MAX_INCLUDES} includes")));
        }
        let beside =
            Path::new(self.source.file.as_deref().unwrap_or_default()).with_file_name(&name);
        let choices = [
            beside.clone(),
            beside.with_added_extension("conf"),
            name.into(),
        ];
        let found = choices
            .into_iter()
            .find(|it| it.is_file())
            .unwrap_or(beside);
        let source = read_source(&found).map_err(|error| error.at(&self.since(start)))?;
        self.included.push(source.clone());
        parse(&source, self.depth, self.included)
    }

    fn path(&mut self) -> Result<Vec<String>> {
        let (mut path, start) = (vec![String::new()], self.position);
        loop {
            let blanks = self.blanks();
            let pieces = match self.rest().starts_with('"') {
                true => vec![self.quoted()?],
                false => match self.unquoted() {
                    "" if self.position == start => return Err(self.expected("a key")),
                    "" => return self.check_depth(path.len()).map(|()| path),
                    word => word.split('.').map(String::from).collect(),
                },
            };
            let last = path.len() - 1;
            path[last].extend([blanks, &pieces[0]]);
            path.extend(pieces.into_iter().skip(1));
        }
    }

    fn item(&mut self) -> Result<Assignment> {
        let (start, mut value) = (self.position, Vec::new());
        let mut end = start;
        loop {
            let blanks = self.blanks();
            let Some(part) = self.part()? else { break };
            value.extend((!blanks.is_empty()).then(|| Part::Blanks(blanks.into())));
            value.push(part);
            end = self.position;
        }
        if value.is_empty() {
            return Err(self.expected("a value"));
        }
        let origin = Origin::new(self.source, start..end);
        Ok(Assignment {
            path: Vec::new(),
            value,
            origin,
        })
    }

    fn part(&mut self) -> Result<Option<Part>> {
        Ok(Some(if self.eat("{") {
            Part::Object(self.fields("}")?)
        } else if self.eat("[") {
            let mut items = Vec::new();
            self.sequence("]", |parser| parser.item().map(|item| items.push(item)))?;
            Part::Array(items)
        } else if self.eat("${") {
            let (is_optional, path) = (self.eat("?"), self.path()?);
            self.expect("}")?;
            Part::Reference { path, is_optional }
        } else if self.rest().starts_with('"') {
            Part::Text(self.quoted()?)
        } else {
            match self.unquoted() {
                "" => return Ok(None),
                "null" => Part::Null,
                word => Part::Text(word.into()),
            }
        }))
    }

    fn unquoted(&mut self) -> &'a str {
        let start = self.position;
        let word = self.take_while(|c| !c.is_whitespace() && !NOT_UNQUOTED.contains(c));
        let word = word.split("//").next().unwrap_or(word);
        self.position = start + word.len();
        word
    }

    fn quoted(&mut self) -> Result<String> {
        if let Some(inside) = self.rest().strip_prefix("\"\"\"") {
            let end = inside
                .find("\"\"\"")
                .ok_or_else(|| self.expected("a closing `\"\"\"`"))?;
            // Any further quotes belong to the string.
            let end = inside.len() - inside[end..].trim_start_matches('"').len() - 3;
            self.position += end + 6;
            return Ok(inside[..end].to_owned());
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest()).into_iter();
        let string = strings.next().and_then(Result::ok);
        let string = string
            .ok_or_else(|| self.expected("a string that ends on its line, with JSON's escapes"))?;
        self.position += strings.byte_offset();
        Ok(string)
    }
}
