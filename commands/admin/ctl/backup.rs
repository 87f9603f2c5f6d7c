//! `ctl backup`.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::admin::api::{Api, json_line};
use crate::admin::table::size;
use crate::shared::failure::Failure;

pub(super) const EXAMPLES: &str = "\
To restore it, stop the broker and put the file in persistence.dir as store.redb.
For a cluster, or to move into or out of one, use `rusquitto import`.

Examples:
  rusquitto ctl backup store.bak
  rusquitto ctl backup - | gzip > store.bak.gz";

pub(super) fn run(api: &Api, path: &Path) -> Result<(), Failure> {
    let download = |output: &mut dyn Write| api.copy("GET", "/api/backup", "", output);
    if path == Path::new("-") {
        if io::stdout().is_terminal() {
            return Err(Failure::usage("a backup is not text").remedy("name a file, or pipe it to a program"));
        }
        let mut stdout = io::stdout().lock();
        download(&mut stdout)?;
        // What follows the last newline is still buffered, and at exit a failure to write it would go unnoticed.
        return Ok(stdout.flush()?);
    }
    let unwritable = |error: io::Error| Failure::new(format!("cannot write {}: {}", path.display(), error.kind()));
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(
            Failure::usage(format!("{} is not a plain file", path.display())).remedy("name one, or - for stdout")
        );
    }
    let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if !dir.is_dir() {
        return Err(Failure::new(format!("there is no folder {}", dir.display())).remedy("make it, or name another"));
    }
    // Readable by its owner alone, since it holds messages and realm keys.
    let mut partial = NamedTempFile::with_prefix_in(".rusquitto-backup-", dir).map_err(unwritable)?;
    download(partial.as_file_mut())?;
    partial.as_file().sync_all().map_err(unwritable)?;
    let bytes = partial.persist(path).map_err(|failed| failed.error).and_then(|file| file.metadata());
    let bytes = bytes.map_err(unwritable)?.len();
    File::open(dir).and_then(|dir| dir.sync_all()).map_err(unwritable)?;

    let text = match api.json {
        true => json_line(&serde_json::json!({ "ok": true, "file": path.to_string_lossy(), "bytes": bytes })),
        false => format!("wrote {} to {}\n", size(bytes), path.display()),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}
