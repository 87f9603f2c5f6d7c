//! Holds the sources to the order that their documents promise: a module imports only from those above it.

use std::fs;
use std::path::{Path, PathBuf};

fn files_in(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.into()] };
    entries.flat_map(|entry| files_in(&entry.unwrap().path())).collect()
}

/// The names in the first column of the first table that has this heading.
fn table(text: &str, heading: &str) -> Vec<String> {
    let lines = text.lines().map(|line| line.trim_start_matches("//! ")).skip_while(|line| !line.starts_with(heading));
    let cells = lines.map_while(|line| line.strip_prefix('|')?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(|name| name.trim_end_matches(".rs").into()).collect()
}

/// What a `mod.rs` promises: the order of its table, or else that of its declarations.
fn promised_order(text: &str) -> Vec<String> {
    if !text.contains("imports only from") {
        return Vec::new();
    }
    let mut order = [table(text, "| Module |"), table(text, "| Folder |")].concat();
    if order.is_empty() && text.contains("imports only from those above it.") {
        order.extend(text.lines().filter_map(|line| Some(line.strip_prefix("mod ")?.strip_suffix(';')?.into())));
    }
    order
}

/// Every path outside comments and tests, with the braces of a `use` multiplied out.
fn paths_in(file: &Path) -> Vec<Vec<String>> {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_' && c != ':';
    let (text, mut groups, mut paths) = (fs::read_to_string(file).unwrap(), Vec::<String>::new(), Vec::new());
    let code = text.lines().take_while(|line| *line != "mod tests {").filter(|line| !line.trim().starts_with("//"));
    for piece in code.flat_map(|line| line.split_inclusive(is_separator)) {
        let path = groups.last().cloned().unwrap_or_default() + piece.trim_end_matches(is_separator);
        if piece.ends_with("::{") {
            groups.push(path);
        } else if path.contains("::") {
            paths.push(path.trim_start_matches("self::").split("::").map(String::from).collect());
        }
        groups.pop_if(|_| piece.ends_with('}'));
    }
    paths
}

/// `src/a/b.rs` and `src/a/b/mod.rs` are both `[a, b]`.
fn module_of(file: &Path) -> Vec<String> {
    let path = file.with_extension("");
    path.iter()
        .skip(1)
        .map(|name| name.to_str().unwrap().into())
        .filter(|name| name != "mod" && name != "lib")
        .collect()
}

/// The imports between the children of the module in `root` that go against `order`.
fn upward_imports(root: &Path, order: &[String]) -> Vec<String> {
    let (parent, exported, mut found) = (module_of(root), paths_in(root), Vec::new());
    let rank = |path: &[String]| {
        let name = path.strip_prefix(&parent[..])?.first()?;
        let origin = exported.iter().find(|path| path.last() == Some(name)).map(|path| &path[0]);
        order.iter().position(|it| it == name).or_else(|| order.iter().position(|it| Some(it) == origin))
    };
    for file in files_in(root.parent().unwrap()).iter().filter(|file| file.extension().is_some_and(|it| it == "rs")) {
        let module = module_of(file);
        let Some(own_rank) = rank(&module).filter(|_| !module.iter().any(|name| name == "tests")) else { continue };
        for path in paths_in(file).iter().filter(|path| path[0] == "crate" || path[0] == "super") {
            let mut target = module.clone();
            for name in path {
                match name.as_str() {
                    "crate" => target.clear(),
                    "super" => drop(target.pop()),
                    _ => target.push(name.clone()),
                }
            }
            if rank(&target) > Some(own_rank) {
                found.push(format!("{} imports {}", file.display(), target.join("::")));
            }
        }
    }
    found
}

#[test]
fn each_module_imports_only_from_those_above_it() {
    let (root, layout) = (Path::new("src/lib.rs"), table(include_str!("../docs/architecture.md"), "| Module |"));
    let (sources, mut listed) = (files_in(Path::new("src")), layout.clone());
    let mut present = Vec::from_iter(sources.iter().filter_map(|file| module_of(file).into_iter().next()));
    listed.extend(["fuzz", "layout"].map(String::from));
    for names in [&mut listed, &mut present] {
        names.sort();
        names.dedup();
    }
    assert_eq!(listed, present, "the table in docs/architecture.md has to list every module");

    let mut found = upward_imports(root, &layout);
    for file in sources.iter().filter(|file| file.ends_with("mod.rs")) {
        let order = promised_order(&fs::read_to_string(file).unwrap());
        found.extend(if order.is_empty() { Vec::new() } else { upward_imports(file, &order) });
    }
    assert!(found.is_empty(), "{found:#?}");

    let upside_down = upward_imports(root, &Vec::from_iter(layout.into_iter().rev()));
    assert!(upside_down.contains(&"src/embedded.rs imports ServeError".into()), "the check has gone blind");
}
