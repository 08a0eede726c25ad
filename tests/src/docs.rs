//! The list of functions in `docs/functions.md` is that of the registry.

use std::collections::{BTreeMap, BTreeSet};

use tributary_functions::Registry;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/functions.md");
const MARKER: &str = "<!-- Generated: UPDATE_DOCS=1 cargo test -p tributary-tests docs -->\n";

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
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, listed) = page.split_once(MARKER).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, [prose, MARKER, &list].concat()).unwrap();
    } else {
        assert!(listed == list, "docs/functions.md is out of date. {MARKER}");
    }
}
