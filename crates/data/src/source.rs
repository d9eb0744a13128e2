//! Where data comes from: a name, a folder or a file.

use std::path::{Path, PathBuf};

use rushlight_datasets::Dataset;

use crate::download::{REMOTES, Transfer};
use crate::error::{Blame, Result, some_of};
use crate::samples::{Content, Samples};
use crate::{file, idx, npz, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Train,
    Test,
}

/// Data that is ready to be read. It has a training part, a test part or both.
#[derive(Debug)]
pub struct Source {
    origin: String,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    BuiltIn(Dataset),
    Idx(PathBuf),
    Npz(PathBuf),
    Text(PathBuf),
}

impl Source {
    /// Finds `data`, and downloads it if it names a set that is not yet in the cache. A set's name
    /// always means that set; `./digits` means the path.
    pub fn locate(data: &Path, progress: &mut dyn FnMut(Transfer)) -> Result<Self> {
        let origin = data.display().to_string();
        let kind = if let Some(&set) = rushlight_datasets::ALL.iter().find(|set| set.name == origin)
        {
            Kind::BuiltIn(set)
        } else if let Some(remote) = REMOTES.iter().find(|remote| remote.name == origin) {
            Kind::Idx(remote.fetch(progress)?)
        } else if !data.try_exists().blame(&origin)? {
            let names = some_of(
                rushlight_datasets::ALL
                    .map(|set| set.name)
                    .into_iter()
                    .chain(REMOTES.map(|x| x.name)),
            );
            return Err(format!("there is no such file or folder, and the named sets are {names}"))
                .blame(origin);
        } else if data.is_dir() {
            Kind::Idx(data.to_owned())
        } else if data.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz")) {
            Kind::Npz(data.to_owned())
        } else {
            Kind::Text(data.to_owned())
        };
        Ok(Self { origin, kind })
    }

    /// The column that a built-in table is meant to predict.
    pub fn usual_target(&self) -> Option<&'static str> {
        match self.kind {
            Kind::BuiltIn(set) => Some(set.target),
            _ => None,
        }
    }

    /// The training part, which is everything unless there is a test part.
    pub fn train(&self) -> Result<Samples> {
        let expected = "it holds no IDX file with a name like `train-images-idx3-ubyte`";
        self.read(Part::Train)?.ok_or(expected).blame(&self.origin)
    }

    /// The test part, if there is one.
    pub fn test(&self) -> Result<Option<Samples>> {
        self.read(Part::Test)
    }

    /// The test part if there is one, and otherwise everything.
    pub fn test_or_all(&self) -> Result<Samples> {
        self.test()?.map_or_else(|| self.train(), Ok)
    }

    fn read(&self, part: Part) -> Result<Option<Samples>> {
        let origin = self.origin.clone();
        let content = match &self.kind {
            Kind::Idx(folder) => idx::read_folder(folder, part)?,
            Kind::Npz(path) => npz::read(path, part).blame(&origin)?,
            _ if part == Part::Test => None,
            Kind::BuiltIn(set) => {
                Some(Content::Table(text::read(set.csv.as_bytes()).blame(&origin)?))
            }
            Kind::Text(path) => {
                Some(Content::Table(text::read(file::open(path).blame(&origin)?).blame(&origin)?))
            }
        };
        Ok(content.map(|content| Samples { origin, content }))
    }
}
