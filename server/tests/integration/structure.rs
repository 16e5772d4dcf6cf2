//! Cargo keeps the crates pointing one way. This keeps each crate's top-level modules so.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Item, UseTree};

type Imports = BTreeMap<String, BTreeSet<String>>;

fn paths(tree: &UseTree) -> Vec<Vec<String>> {
    match tree {
        UseTree::Path(step) => {
            paths(&step.tree).into_iter().map(|rest| [vec![step.ident.to_string()], rest].concat()).collect()
        }
        UseTree::Name(leaf) => vec![vec![leaf.ident.to_string()]],
        UseTree::Rename(leaf) => vec![vec![leaf.ident.to_string()]],
        UseTree::Group(group) => group.items.iter().flat_map(paths).collect(),
        UseTree::Glob(_) => Vec::new(),
    }
}

/// Collects the names that a file takes from its crate's root, outside its tests.
struct RootNames {
    /// How many `super`s lead to the root.
    depth: usize,
    names: BTreeSet<String>,
}

impl RootNames {
    fn note(&mut self, path: &[String]) {
        let supers = path.iter().take_while(|step| *step == "super").count();
        if path[0] == "crate" {
            self.names.extend(path.get(1).cloned());
        } else if supers == self.depth {
            self.names.extend(path.get(supers).cloned());
        }
    }
}

impl Visit<'_> for RootNames {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        for path in paths(&item.tree) {
            self.note(&path);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note(&path.segments.iter().map(|step| step.ident.to_string()).collect::<Vec<_>>());
        visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.ident != "tests" {
            self.depth += 1;
            visit::visit_item_mod(self, module);
            self.depth -= 1;
        }
    }
}

fn parse(path: &Path) -> syn::File {
    syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap()
}

fn root_names(path: &Path, depth: usize) -> BTreeSet<String> {
    if path.file_stem().is_some_and(|name| name == "tests") {
        return BTreeSet::new();
    }
    if path.is_dir() {
        let children = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        let child_depth = |child: &Path| if child.ends_with("mod.rs") { depth } else { depth + 1 };
        return children.flat_map(|child| root_names(&child, child_depth(&child))).collect();
    }
    let mut found = RootNames { depth, names: BTreeSet::new() };
    if path.extension().is_some_and(|extension| extension == "rs") {
        found.visit_file(&parse(path));
    }
    found.names
}

/// Which modules each one imports, directly or through a `use` in `lib.rs`.
fn imports(source: &Path) -> Imports {
    let root = parse(&source.join("lib.rs"));
    let mut modules = BTreeSet::new();
    let mut homes = BTreeMap::new();
    for item in &root.items {
        match item {
            Item::Mod(module) if module.content.is_none() => _ = modules.insert(module.ident.to_string()),
            Item::Use(item) => {
                homes.extend(paths(&item.tree).into_iter().map(|path| (path[path.len() - 1].clone(), path[0].clone())));
            }
            _ => {}
        }
    }
    let imported_by = |module: &String| {
        let folder = source.join(module);
        let path = if folder.is_dir() { folder } else { folder.with_extension("rs") };
        let names = root_names(&path, 1).into_iter();
        let named = names.filter_map(|name| modules.get(&name).or(homes.get(&name)));
        named.filter(|other| *other != module && modules.contains(*other)).cloned().collect()
    };
    modules.iter().map(|module| (module.clone(), imported_by(module))).collect()
}

/// What is left once every module that is on no circle of imports has been taken away.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports
            .retain(|module, imported| !imported.is_empty() && before.values().any(|others| others.contains(module)));
        for imported in imports.values_mut() {
            imported.retain(|module| before.contains_key(module));
        }
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_two_top_level_modules_of_a_server_crate_import_each_other() {
    let server = Path::new(env!("CARGO_MANIFEST_DIR"));
    let crates = fs::read_dir(server).unwrap().map(|entry| entry.unwrap().path()).chain([server.to_owned()]);
    let crates: Vec<_> = crates.filter(|folder| folder.join("Cargo.toml").exists()).collect();
    assert!(crates.len() > 1);
    let mut found: BTreeMap<_, _> =
        crates.iter().map(|folder| (folder, circles(imports(&folder.join("src"))))).collect();
    found.retain(|_, circles| !circles.is_empty());
    assert!(found.is_empty(), "{found:?}");
}

#[test]
fn a_circle_is_found_through_a_third_module_and_a_re_export() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("lib", "mod a; mod b; mod c; mod d; pub use a::A;"),
        ("a", "use crate::{b::B};"),
        ("b", "fn f() { super::c::g() }"),
        ("c", "use crate::A;"),
        ("d", "use crate::a::A;"),
    ] {
        fs::write(folder.path().join(name).with_extension("rs"), text).unwrap();
    }
    assert_eq!(circles(imports(folder.path())).into_keys().collect::<Vec<_>>(), ["a", "b", "c"]);
}
