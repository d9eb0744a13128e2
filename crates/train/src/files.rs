//! Writes files so that a crash or a full disk leaves the old ones whole.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const PREFIX: &str = ".rushlight-";
/// Of a file's own name, the characters that end the name that it is staged under.
const LONGEST_SUFFIX: usize = 40;

/// A file that takes its name once it is whole and on disk, and otherwise goes away.
pub struct Staged {
    file: NamedTempFile,
    path: PathBuf,
}

impl Staged {
    /// An empty one, beside `path` or what that links to, and with its permissions.
    pub fn new(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        // Made as any other file is: a temporary one would be private to its owner.
        let (mut builder, name) = (tempfile::Builder::new(), path.file_name().unwrap_or_default());
        let suffix: String = name.to_string_lossy().chars().take(LONGEST_SUFFIX).collect();
        let file = builder
            .prefix(PREFIX)
            .suffix(&suffix)
            .make_in(folder_of(&path), |x| File::create_new(x))?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { file, path })
    }

    /// One whose `bytes` are on disk.
    pub fn holding(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        let staged = Self::new(path)?;
        staged.file().write_all(bytes)?;
        staged.file().sync_all()?;
        Ok(staged)
    }

    /// What to write to.
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Replaces any old file.
    pub fn commit(self) -> io::Result<()> {
        self.file().sync_all()?;
        self.file.persist(&self.path)?;
        // The new name is durable once the folder is, but only Unix can open one.
        if cfg!(unix) { File::open(folder_of(&self.path))?.sync_all() } else { Ok(()) }
    }
}

/// Removes what a crash has left in `folder` of files that were to have these `names`.
pub fn remove_unfinished(folder: &Path, names: &[&str]) -> io::Result<()> {
    for entry in folder.read_dir()?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(PREFIX) && names.iter().any(|own| name.ends_with(own)) {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

pub fn remove_if_there(path: &Path) -> io::Result<()> {
    if path.exists() { std::fs::remove_file(path) } else { Ok(()) }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
