//! Spark Connect's connection string: `sc://HOST[:PORT][/;NAME=VALUE]...`.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use tonic::metadata::{MetadataKey, MetadataMap, MetadataValue};
use tributary::{Error, Result};

const DEFAULT_PORT: u16 = 15002;

/// Where PySpark looks for a token that the string does not have.
const TOKEN_VARIABLE: &str = "SPARK_CONNECT_AUTHENTICATE_TOKEN";

/// Where a server is, and how to speak to it. It is shown without its parameters, which may be secrets.
#[derive(Clone)]
pub struct Address {
    host: String,
    port: u16,
    pub(super) uses_tls: bool,
    pub(super) user: Option<String>,
    pub(super) user_agent: Option<String>,
    /// A session to join, in place of a new one.
    pub(super) session: Option<String>,
    pub(super) headers: MetadataMap,
    pub(super) secrets: Vec<String>,
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let rest = text.trim().strip_prefix("sc://");
        let mut parts = rest
            .ok_or_else(|| invalid("it must begin with sc://"))?
            .split(';');
        let (host, port) = host_and_port(parts.next().unwrap_or_default())?;
        let mut address = Self {
            host,
            port,
            uses_tls: false,
            user: None,
            user_agent: None,
            session: None,
            headers: MetadataMap::new(),
            secrets: Vec::new(),
        };
        let (mut token, mut uses_tls) = (std::env::var(TOKEN_VARIABLE).ok(), None);
        for parameter in parts.filter(|it| !it.is_empty()) {
            let (name, value) = parameter
                .split_once('=')
                .ok_or_else(|| invalid("a parameter has no `=`"))?;
            let value = percent_encoding::percent_decode_str(value)
                .decode_utf8_lossy()
                .into_owned();
            match name.to_lowercase().as_str() {
                "token" => token = Some(value),
                "use_ssl" => {
                    let flag = value.to_lowercase().parse();
                    uses_tls = Some(flag.map_err(|_| invalid("`use_ssl` must be true or false"))?);
                }
                "user_id" => address.user = Some(value),
                "user_agent" => address.user_agent = Some(value),
                "session_id" => address.session = Some(value),
                // This is ignored, since we accept messages of any size.
                "grpc_max_message_size" => {}
                header => address.add_header(header, value.clone(), value)?,
            }
        }
        let token = token.filter(|token| !token.is_empty());
        let must_encrypt = token.is_some() && !address.is_loopback();
        address.uses_tls = uses_tls.unwrap_or(must_encrypt);
        if must_encrypt && !address.uses_tls {
            return Err(invalid(
                "a token is sent to another machine only with `use_ssl=true`",
            ));
        }
        if let Some(token) = token {
            address.add_header("authorization", format!("Bearer {token}"), token)?;
        }
        Ok(address)
    }
}

impl Address {
    fn add_header(&mut self, name: &str, value: String, secret: String) -> Result<()> {
        let header = MetadataKey::from_str(name)
            .ok()
            .zip(MetadataValue::try_from(value).ok());
        let (name, mut value) =
            header.ok_or_else(|| invalid("a parameter cannot be sent as a header"))?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        self.secrets.push(secret);
        Ok(())
    }

    fn is_loopback(&self) -> bool {
        let address = self.host.trim_matches(['[', ']']).parse::<IpAddr>();
        self.host == "localhost" || address.is_ok_and(|it| it.is_loopback())
    }

    pub(super) fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

fn host_and_port(text: &str) -> Result<(String, u16)> {
    let text = text.strip_suffix('/').unwrap_or(text);
    if text.contains(['/', '?', '@', '#']) {
        return Err(invalid(
            "it has a host, a port and parameters, and nothing else",
        ));
    }
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (
            host,
            port.parse()
                .map_err(|_| invalid("its port is not a number up to 65535"))?,
        ),
        None => (text, DEFAULT_PORT),
    };
    match host.is_empty() {
        true => Err(invalid("it has no host")),
        false => Ok((host.to_lowercase(), port)),
    }
}

/// The error for a malformed address. It never quotes the address, which may hold a token.
fn invalid(why: &str) -> Error {
    Error::plain(format!("invalid Spark Connect address: {why}"))
        .with_help("it looks like sc://HOST:15002/;use_ssl=true;token=TOKEN")
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sc://{}", self.authority())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_leaves_the_machine_only_under_tls() {
        let address: Address = "sc://spark.example/;token=a%3Bb;x-cluster=7"
            .parse()
            .unwrap();
        assert_eq!(address.to_string(), "sc://spark.example:15002");
        assert!(address.uses_tls);
        assert_eq!(address.headers.get("authorization").unwrap(), "Bearer a;b");
        assert_eq!(address.headers.get("x-cluster").unwrap(), "7");
        assert!(!"sc://[::1]:1/;token=t".parse::<Address>().unwrap().uses_tls);
        assert!(
            "sc://spark.example/;token=t;use_ssl=false"
                .parse::<Address>()
                .is_err()
        );
    }

    #[test]
    fn an_error_repeats_nothing_of_the_string() {
        for text in [
            "s3cret",
            "sc://",
            "sc://h:s3cret",
            "sc://h/;s3cret",
            "sc://u:s3cret@h",
            "sc://h/?token=s3cret",
        ] {
            let error = text.parse::<Address>().unwrap_err();
            assert!(!error.to_string().contains("s3cret"), "{error}");
        }
    }
}
