//! The generated parts of the docs are those of the code: the functions and the settings.

use std::collections::{BTreeMap, BTreeSet};

use tributary::plan::settings::{GROUPS, Treatment};
use tributary_functions::Registry;

const MARKER: &str = "<!-- Generated: UPDATE_DOCS=1 cargo test -p tributary-tests docs -->\n";

/// Compares what follows the page's marker with `generated`, or replaces it under `UPDATE_DOCS`.
fn check_page(name: &str, generated: &str) {
    let path = format!("{}/../docs/{name}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&path).unwrap();
    let (prose, listed) = page.split_once(MARKER).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, [prose, MARKER, generated].concat()).unwrap();
    } else {
        assert!(listed == generated, "docs/{name} is out of date. {MARKER}");
    }
}

#[test]
fn the_function_list_is_current() {
    let registry = Registry::builtin();
    let mut families: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for name in registry
        .names()
        .into_iter()
        .chain(tributary_sql::function_names())
    {
        let family = registry
            .family(name)
            .unwrap_or("Windows, generators and grouping");
        families.entry(family).or_default().insert(name);
    }
    let mut list = "\n| Family | Functions |\n|---|---|\n".to_owned();
    for (family, names) in families {
        let names = names
            .iter()
            .map(|name| format!("`{}`", name.replace('|', "\\|")));
        list += &format!("| {family} | {} |\n", names.collect::<Vec<_>>().join(" "));
    }
    check_page("functions.md", &list);
}

#[test]
fn the_table_of_settings_is_current() {
    let sections = [
        (Treatment::Honoured, "Honoured", "Meaning"),
        (Treatment::Harmless, "Harmless", "Why they do nothing here"),
        (Treatment::HarmlessAt, "Taken only at these values", "Why"),
        (Treatment::Refused, "Refused", "Why"),
    ];
    let mut text = String::new();
    for (treatment, title, heading) in sections {
        text += &format!("\n## {title}\n\n| Keys | {heading} |\n|---|---|\n");
        for group in GROUPS.iter().filter(|it| it.treatment == treatment) {
            let keys = group.keys.split_whitespace();
            let keys = Vec::from_iter(keys.map(|key| format!("`{}`", key.replace('|', "\\|"))));
            let keys = match group.prefix {
                "" => keys.join(" "),
                prefix => format!("After `{prefix}`: {}", keys.join(" ")),
            };
            let (first, rest) = group.note.split_at(1);
            let scope = if group.protects_data {
                ". In site files too"
            } else {
                ""
            };
            text += &format!("| {keys} | {}{rest}{scope} |\n", first.to_uppercase());
        }
    }
    check_page("settings.md", &text);
}
