//! The library's layers point one way, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::Visit;

const LAYERS: [&str; 8] = ["core", "sys", "pattern", "link", "setup", "engine", "front", "ffi"];

/// A module's path from the crate's root.
type Module = Vec<String>;

/// Every path that a file names outside its tests, each with the name that it is known by there.
#[derive(Default)]
struct Paths(Vec<(Module, String)>);

impl Paths {
    fn add_tree(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            syn::UseTree::Path(path) => self.add_tree(&with(&path.ident), &path.tree),
            syn::UseTree::Name(name) => self.0.push((with(&name.ident), name.ident.to_string())),
            syn::UseTree::Rename(name) => self.0.push((with(&name.ident), name.rename.to_string())),
            syn::UseTree::Glob(_) => self.0.push((prefix.to_vec(), String::new())),
            syn::UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_tree(prefix, tree)),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push((path.segments.iter().map(|segment| segment.ident.to_string()).collect(), String::new()));
        syn::visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.ident != "tests" {
            syn::visit::visit_item_mod(self, item);
        }
    }
}

fn read(path: PathBuf, module: Module, files: &mut BTreeMap<Module, Paths>) {
    let file = if path.is_dir() { path.join("mod.rs") } else { path.with_extension("rs") };
    let file = if file.exists() { file } else { path.with_extension("rs") };
    let syntax = syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap();
    files.entry(module.clone()).or_default().visit_file(&syntax);
    for item in &syntax.items {
        if let syn::Item::Mod(child) = item
            && child.content.is_none()
            && !child.attrs.iter().any(|attribute| attribute.path().is_ident("cfg"))
        {
            let name = child.ident.to_string();
            read(path.join(&name), [&module[..], &[name]].concat(), files);
        }
    }
}

/// The file that defines what `path` names in `from`, through any re-exports. Other crates have none.
fn resolve(files: &BTreeMap<Module, Paths>, from: &[String], path: &[String]) -> Option<Module> {
    let supers = path.iter().take_while(|segment| *segment == "super").count();
    let full = match path[0].as_str() {
        "crate" => path[1..].to_vec(),
        "super" => [&from[..from.len() - supers], &path[supers..]].concat(),
        _ => Some([from, path].concat()).filter(|full| files.contains_key(&full[..=from.len()]))?,
    };
    let depth = (0..=full.len()).rfind(|depth| files.contains_key(&full[..*depth])).unwrap_or(0);
    let (module, item) = (&full[..depth], full.get(depth));
    let export = files.get(module).and_then(|paths| paths.0.iter().find(|(_, name)| Some(name) == item));
    export.and_then(|(path, _)| resolve(files, module, path)).or(Some(module.to_vec()))
}

fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let (mut files, source) = (BTreeMap::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    LAYERS.iter().for_each(|layer| read(source.join(layer), vec![layer.to_string()], &mut files));
    let used = |(module, paths): (&Module, &Paths)| {
        let targets = paths.0.iter().filter_map(|(path, _)| resolve(&files, module, path));
        (module.clone(), targets.filter(|target| target != module).collect())
    };
    files.iter().map(used).collect()
}

#[test]
fn no_layer_imports_from_one_above_it() {
    // The crate's root re-exports the top layer, so it counts as above them all.
    let height = |module: &Module| {
        LAYERS
            .iter()
            .position(|layer| module.first().is_some_and(|first| first == layer))
            .unwrap_or(LAYERS.len())
    };
    let imports = imports();
    assert!(imports.values().map(BTreeSet::len).sum::<usize>() > 500);
    for (module, targets) in &imports {
        for target in targets {
            assert!(
                height(target) <= height(module),
                "{} imports crate::{}",
                module.join("::"),
                target.join("::")
            );
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut left = imports();
    // Files that import nothing that is left, or that nothing left imports, are on no circle.
    loop {
        let before = left.clone();
        left.retain(|module, targets| {
            targets.iter().any(|target| before.contains_key(target))
                && before.values().any(|targets| targets.contains(module))
        });
        if left.len() == before.len() {
            break;
        }
    }
    assert_eq!(left.keys().map(|module| module.join("::")).collect::<Vec<_>>(), [""; 0]);
}
