//! No crate's modules import each other in a circle.
//!
//! Among the children of any one module, references must point one way. A reference counts for the
//! module that defines the item, however many re-exports lie between. A child may use what its
//! parent defines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::Visit;

use crate::support::Folder;

/// The modules whose children define types that contain each other, as SQL's grammar does: a query
/// has expressions, and an expression may be a query.
const RECURSIVE: [&str; 2] = ["ast", "logical"];

/// The names from a crate's root down to a module, or the segments of a path as it is written.
type Names = Vec<String>;

#[derive(Default)]
struct Module {
    /// The names that `use` brings in, each with the path that it stands for.
    imports: BTreeMap<String, Names>,
    /// Every path that the module mentions.
    paths: Vec<Names>,
}

impl Module {
    fn add_imports(&mut self, mut path: Names, tree: &syn::UseTree) {
        let (name, alias) = match tree {
            syn::UseTree::Path(tree) => {
                path.push(tree.ident.to_string());
                return self.add_imports(path, &tree.tree);
            }
            syn::UseTree::Group(group) => {
                let trees = group.items.iter();
                return trees.for_each(|tree| self.add_imports(path.clone(), tree));
            }
            syn::UseTree::Glob(_) => return self.paths.push(path),
            syn::UseTree::Name(tree) => (&tree.ident, None),
            syn::UseTree::Rename(tree) => (&tree.ident, Some(tree.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        let known_as = alias.or_else(|| path.last().cloned()).unwrap();
        self.imports.insert(known_as, path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_imports(Names::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A single name is a local one, or has been imported.
        if path.segments.len() > 1 {
            let segments = path.segments.iter();
            self.paths
                .push(segments.map(|it| it.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

#[derive(Default)]
struct Crate(BTreeMap<Names, Module>);

impl Crate {
    fn read(root: &Path) -> Self {
        let mut modules = Self::default();
        modules.add(Names::new(), &items_of(root), root.parent().unwrap());
        modules
    }

    /// `folder` is where the files of the module's children are.
    fn add(&mut self, name: Names, items: &[syn::Item], folder: &Path) {
        let mut module = Module::default();
        for item in items {
            module.visit_item(item);
            let syn::Item::Mod(child) = item else {
                continue;
            };
            let own_name = child.ident.to_string();
            // Unit tests may use anything, and a file with a `path` belongs to another crate.
            if own_name == "tests" || child.attrs.iter().any(|it| it.path().is_ident("path")) {
                continue;
            }
            let below = folder.join(&own_name);
            let items = match &child.content {
                Some((_, items)) => items.clone(),
                None if below.join("mod.rs").exists() => items_of(&below.join("mod.rs")),
                None => items_of(&below.with_extension("rs")),
            };
            self.add([&name[..], &[own_name]].concat(), &items, &below);
        }
        self.0.insert(name, module);
    }

    /// The module that a path names, or that defines the item which it names. A path into another
    /// crate gives the module that has mentioned it.
    fn resolve(&self, from: &[String], path: &[String]) -> Names {
        let Some((first, rest)) = path.split_first() else {
            return from.to_vec();
        };
        let child = [from, std::slice::from_ref(first)].concat();
        match first.as_str() {
            "crate" => self.resolve(&[], rest),
            "self" => self.resolve(from, rest),
            "super" => self.resolve(&from[..from.len() - 1], rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            _ => match self.0[from].imports.get(first) {
                Some(import) if import[0] != *first => self.resolve(from, &[import, rest].concat()),
                _ => from.to_vec(),
            },
        }
    }

    /// For each module, the siblings that it or its descendants refer to.
    fn references(&self) -> BTreeMap<Names, BTreeSet<Names>> {
        let mut references = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, module) in &self.0 {
            for path in &module.paths {
                let target = self.resolve(name, path);
                if let Some(level) = name.iter().zip(&target).position(|(a, b)| a != b) {
                    let siblings = references.entry(name[..=level].to_vec()).or_default();
                    siblings.insert(target[..=level].to_vec());
                }
            }
        }
        references
    }

    /// The references that lie on a circle, each as `a -> b`.
    fn circles(&self) -> Vec<String> {
        let references = self.references();
        let leads_to = |from: &Names, to: &Names| {
            let (mut pending, mut seen) = (vec![from], BTreeSet::new());
            while let Some(next) = pending.pop() {
                if seen.insert(next) {
                    pending.extend(references.get(next).into_iter().flatten());
                }
            }
            seen.contains(to)
        };
        let all = (references.iter()).flat_map(|(from, to)| to.iter().map(move |to| (from, to)));
        let is_recursive =
            |name: &Names| matches!(&name[..], [parent, _] if RECURSIVE.contains(&&**parent));
        all.filter(|(from, to)| !is_recursive(from) && leads_to(to, from))
            .map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::")))
            .collect()
    }
}

fn items_of(file: &Path) -> Vec<syn::Item> {
    let text = std::fs::read_to_string(file).unwrap();
    let parsed = syn::parse_file(&text);
    parsed
        .unwrap_or_else(|error| panic!("{}: {error}", file.display()))
        .items
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let project = glob::Pattern::escape(project.to_str().unwrap());
    let patterns = ["*/src/lib.rs", "*/src/main.rs", "engine/*/src/lib.rs"];
    let roots = patterns.map(|pattern| glob::glob(&format!("{project}/{pattern}")).unwrap());
    let roots = Vec::from_iter(roots.into_iter().flatten().map(Result::unwrap));
    assert!(roots.len() > 10, "{roots:?}");
    let mut found = Vec::new();
    for root in roots {
        let circles = Crate::read(&root).circles().into_iter();
        found.extend(circles.map(|circle| format!("{}: {circle}", root.display())));
    }
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn a_circle_through_a_re_export_is_found() {
    let folder = Folder::new();
    let root = folder.write(
        "lib.rs",
        "pub use high::High;
         pub struct Root;
         mod low { pub struct Low(crate::High); }
         mod high { use super::low::Low; pub struct High(Box<Low>); }
         mod apart { use crate::{High, Root}; }",
    );
    let circles = Crate::read(root.as_ref()).circles();
    assert_eq!(circles, ["high -> low", "low -> high"]);
}
