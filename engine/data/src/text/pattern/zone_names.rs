//! The names of time zones, such as `PST`, which the pattern letter `z` reads and writes.
//!
//! Spark takes them from Java, whose names are not those of the zone database. The tables are what
//! Java 17's `DateTimeFormatter` does with each name and each zone, for `z` and `zzzz` in `Locale.US`.

use std::sync::LazyLock;

use crate::HashMap;

/// Each line has a zone, and then the names that are read as it.
const ZONES_BY_NAME: &str = include_str!("zones_by_name.txt");
/// Each line has a name for standard time and one for summer time, and then the zones that use them.
/// Ireland is left to the zone database, which has the same names but counts winter as its summer time.
const NAMES_BY_ZONE: &str = include_str!("names_by_zone.txt");

/// The same for full names, with `|` after each of the two.
const FULL_NAMES_BY_ZONE: &str = include_str!("full_names_by_zone.txt");

type NamesByZone = HashMap<&'static str, [&'static str; 2]>;

fn names_by_zone(table: &'static str, separator: char) -> NamesByZone {
    let mut names = HashMap::default();
    for line in table.lines() {
        let parts = Vec::from_iter(line.splitn(3, separator));
        names.extend(parts[2].split(' ').map(|zone| (zone, [parts[0], parts[1]])));
    }
    names
}

/// The id of the zone that a name, in any letter case, is read as.
pub(super) fn zone_named(name: &str) -> Option<&'static str> {
    static ZONES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        let lines = ZONES_BY_NAME.lines().filter_map(|it| it.split_once(' '));
        let pairs = lines.flat_map(|(zone, names)| names.split(' ').map(move |it| (it, zone)));
        pairs.collect()
    });
    ZONES.get(name.to_ascii_uppercase().as_str()).copied()
}

pub(super) fn name_of_zone(id: &str, is_summer_time: bool) -> Option<&'static str> {
    static NAMES: LazyLock<NamesByZone> = LazyLock::new(|| names_by_zone(NAMES_BY_ZONE, ' '));
    Some(NAMES.get(id)?[usize::from(is_summer_time)])
}

pub(super) fn full_name_of_zone(id: &str, is_summer_time: bool) -> Option<&'static str> {
    static NAMES: LazyLock<NamesByZone> = LazyLock::new(|| names_by_zone(FULL_NAMES_BY_ZONE, '|'));
    Some(NAMES.get(id)?[usize::from(is_summer_time)])
}
