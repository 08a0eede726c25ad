//! The time zones of a MySQL connection.
//!
//! The server sends every time as local text. Like the Java drivers, we leave the server's session
//! in its own zone, and read that text in the connection's zone. That is Spark's session zone unless
//! a property names another.

use jiff::tz::TimeZone;
use tributary_io::OptionReader;
use tributary_plan::calendar::offset_at;
use tributary_plan::text::parse_time_zone;
use tributary_plan::{Error, Result};

use super::sql::string;
use crate::jdbc::database::{Connection, Login};

/// What the driver's properties ask for.
pub(super) struct ZoneOptions {
    /// `None` stands for the zone of the server's session.
    connection_zone: Option<TimeZone>,
    /// Whether the server's session is moved to the connection's zone.
    sets_session_zone: bool,
}

/// How one connection's times are to be read.
pub(super) struct Zones {
    pub connection_zone: TimeZone,
    /// Whether the server's session is in a zone that may have daylight saving time.
    pub server_clocks_change: bool,
}

impl ZoneOptions {
    pub fn read(login: &Login, options: &mut OptionReader) -> Result<Self> {
        let is = |text: &str, word: &str| text.trim().eq_ignore_ascii_case(word);
        // `timezone` is MariaDB's property, which always moves the session too.
        let mariadb_zone = options.text("timezone");
        let mariadb_zone = mariadb_zone.filter(|it| !is(it, "disable") && !is(it, "disabled"));
        let named = options.either("connectionTimeZone", "serverTimezone");
        let connection_zone = match named.or(mariadb_zone) {
            Some(name) if is(name, "SERVER") => None,
            Some(name) if !is(name, "LOCAL") && !is(name, "auto") => Some(parse_time_zone(name)?),
            _ => Some(login.zone.clone()),
        };
        options.only("preserveInstants", "true")?;
        let is_forced = options.flag("forceConnectionTimeZoneToSession")?;
        Ok(Self {
            connection_zone,
            sets_session_zone: is_forced.unwrap_or(mariadb_zone.is_some()),
        })
    }

    pub fn set_session_zone(&self, server: &mut dyn Connection) -> Result<()> {
        match &self.connection_zone {
            Some(zone) if self.sets_session_zone => {
                server.execute(&format!("SET time_zone = {}", string(&zone_name(zone))))
            }
            _ => Ok(()),
        }
    }

    /// Call it once the session is set up, since `sessionInitStatement` may change its zone.
    pub fn resolve(&self, server: &mut dyn Connection) -> Result<Zones> {
        let name = server
            .query_value("SELECT IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)")?;
        let name = name.unwrap_or_default();
        let is_fixed = name == "UTC" || name.starts_with(['+', '-']);
        let connection_zone = match &self.connection_zone {
            Some(zone) => zone.clone(),
            None if is_fixed || name.contains('/') => parse_time_zone(&name)?,
            None => {
                let message = format!("the server's time zone `{name}` could be one of several");
                return Err(Error::plain(message).with_help("name it in `connectionTimeZone`"));
            }
        };
        Ok(Zones {
            connection_zone,
            server_clocks_change: !is_fixed,
        })
    }
}

/// Many servers have no table of zone names, so a zone that never changes goes by its offset.
fn zone_name(zone: &TimeZone) -> String {
    let changes = zone.following(jiff::Timestamp::UNIX_EPOCH).next().is_some();
    if let Some(name) = zone.iana_name().filter(|_| changes) {
        return name.to_owned();
    }
    let minutes = offset_at(0, zone) / 60;
    let (sign, minutes) = (if minutes < 0 { '-' } else { '+' }, minutes.abs());
    format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
}
