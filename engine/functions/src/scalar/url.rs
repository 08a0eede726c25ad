//! URLs, taken apart as Java's `URI` does.

use std::fmt::Write;

use tributary_plan::{Error, Expr, Result};

use crate::bind::{Builtins, Call};
use crate::errors::tolerate_with;

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("parse_url try_parse_url", parse_url);
    functions.scalar("url_encode", url_encode);
    functions.binder("url_decode try_url_decode", |call| {
        let is_try = call.is_try();
        call.errors_are_null(is_try).apply(|text: &str| {
            url_decode(text).ok_or_else(|| {
                Error::new("CANNOT_DECODE_URL", "a % is not followed by two hex digits")
                    .with_detail(format!("'{text}'"))
            })
        })
    });
}

fn url_encode(text: &str) -> String {
    let mut encoded = String::with_capacity(text.len());
    for byte in text.bytes() {
        match byte {
            b' ' => encoded.push('+'),
            _ if byte.is_ascii_alphanumeric() || b".-*_".contains(&byte) => {
                encoded.push(byte.into())
            }
            _ => _ = write!(encoded, "%{byte:02X}"),
        }
    }
    encoded
}

fn url_decode(text: &str) -> Option<String> {
    let (mut decoded, mut bytes) = (Vec::with_capacity(text.len()), text.bytes());
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        decoded.push(match byte {
            b'+' => b' ',
            b'%' => (digit()? * 16 + digit()?) as u8,
            _ => byte,
        });
    }
    Some(String::from_utf8_lossy(&decoded).into_owned())
}

fn parse_url(call: Call) -> Result<Expr> {
    fn whole_part(url: &str, part: &str) -> Result<Option<String>> {
        let invalid = || {
            let error = Error::new("INVALID_URL", "a string is no URL");
            error
                .with_detail(format!("'{url}'"))
                .with_help(tolerate_with("try_parse_url"))
        };
        Ok(Url::parse(url).ok_or_else(invalid)?.part(part))
    }
    fn parameter(url: &str, part: &str, key: &str) -> Result<Option<String>> {
        let query = if part == "QUERY" {
            whole_part(url, part)?
        } else {
            None
        };
        let mut pairs = query.iter().flat_map(|query| query.split('&'));
        Ok(pairs
            .find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
            .map(str::to_owned))
    }
    call.arity(2..=3)?;
    match call.args.len() {
        2 => call.ansi_errors().apply(whole_part),
        _ => call.ansi_errors().apply(parameter),
    }
}

#[derive(Default)]
struct Url<'a> {
    scheme: Option<&'a str>,
    authority: Option<&'a str>,
    path: Option<&'a str>,
    query: Option<&'a str>,
    fragment: Option<&'a str>,
}

fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark)
        .map_or((text, None), |(before, after)| (before, Some(after)))
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let is_illegal = |c: char| c.is_control() || c.is_whitespace() || "\"<>\\^`{|}".contains(c);
        let (mut rest, fragment) = split_off(text, '#');
        if text.contains(is_illegal)
            || url_decode(text).is_none()
            || fragment.is_some_and(|f| f.contains('#'))
        {
            return None;
        }
        let mut url = Self {
            fragment,
            ..Self::default()
        };
        if let Some((scheme, after)) = rest
            .split_once(':')
            .filter(|(scheme, _)| !scheme.contains(['/', '?']))
        {
            let is_in_name = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
            let is_name = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(is_in_name);
            (is_name && !after.is_empty()).then_some(())?;
            (url.scheme, rest) = (Some(scheme), after);
            // A URL such as `mailto:ann@example.com` has no further parts.
            if !rest.starts_with('/') {
                return Some(url);
            }
        }
        (rest, url.query) = split_off(rest, '?');
        if let Some(after) = rest.strip_prefix("//") {
            (!after.is_empty() || url.query.is_some() || fragment.is_some()).then_some(())?;
            let (authority, path) = after.split_at(after.find('/').unwrap_or(after.len()));
            (url.authority, rest) = (
                Some(authority).filter(|authority| !authority.is_empty()),
                path,
            );
        }
        url.path = Some(rest);
        (!rest.contains(['[', ']'])).then_some(url)
    }

    /// The user and the host, if the authority has the form of a server's.
    fn server(&self) -> Option<(Option<&'a str>, &'a str)> {
        let authority = self.authority?;
        let (user, address) = authority
            .split_once('@')
            .map_or((None, authority), |(user, rest)| (Some(user), rest));
        let (host, port) = match address.find(']') {
            Some(end) if address.starts_with('[') => {
                (&address[..=end], address[end + 1..].strip_prefix(':'))
            }
            _ => split_off(address, ':'),
        };
        let is_label = |label: &str| {
            let is_plain = label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            is_plain && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
        };
        let name = host.strip_suffix('.').unwrap_or(host);
        let ends_well = name
            .rsplit_once('.')
            .is_none_or(|(_, last)| last.starts_with(|c: char| c.is_ascii_alphabetic()));
        let is_address = host.starts_with('[') || host.parse::<std::net::Ipv4Addr>().is_ok();
        let has_port = port.is_none_or(|port| port.bytes().all(|byte| byte.is_ascii_digit()));
        (has_port && (is_address || ends_well && name.split('.').all(is_label)))
            .then_some((user, host))
    }

    fn part(&self, name: &str) -> Option<String> {
        let part = match name {
            "PROTOCOL" => self.scheme,
            "AUTHORITY" => self.authority,
            "USERINFO" => self.server()?.0,
            "HOST" => Some(self.server()?.1),
            "FILE" if self.query.is_some() => {
                return Some(format!("{}?{}", self.path?, self.query?));
            }
            "PATH" | "FILE" => self.path,
            "QUERY" => self.query,
            "REF" => self.fragment,
            _ => None,
        };
        part.map(str::to_owned)
    }
}
