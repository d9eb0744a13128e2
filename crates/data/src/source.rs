//! Where data comes from: a name, a folder or a file.

use std::path::{Path, PathBuf};

use rushlight_datasets::Dataset;

use crate::error::{Blame, Result};
use crate::samples::{Content, Samples};
use crate::{Reading, file, idx, npz, text};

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
    /// The names of the built-in sets.
    pub fn built_in() -> impl Iterator<Item = &'static str> {
        rushlight_datasets::ALL.into_iter().map(|set| set.name)
    }

    /// A built-in set, a folder or a file. A set's name always means that set, and `./digits` the path.
    pub fn new(data: &Path) -> Result<Self> {
        let origin = data.display().to_string();
        let has_extension =
            |wanted| data.extension().is_some_and(|x| x.eq_ignore_ascii_case(wanted));
        let kind = if let Some(&set) = rushlight_datasets::ALL.iter().find(|set| set.name == origin)
        {
            Kind::BuiltIn(set)
        } else if has_extension("npy") {
            return Err("it holds one array; save `x` and `y` together with `numpy.savez`")
                .blame(origin);
        } else if data.is_dir() {
            Kind::Idx(data.to_owned())
        } else if has_extension("npz") {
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
    pub fn train(&self, reading: Reading) -> Result<Samples> {
        let expected = "it holds no IDX file with a name like `train-images-idx3-ubyte`";
        self.read(Part::Train, reading)?.ok_or(expected).blame(&self.origin)
    }

    /// The test part, if there is one.
    pub fn test(&self) -> Result<Option<Samples>> {
        self.read(Part::Test, Reading::default())
    }

    /// The test part if there is one, and otherwise everything.
    pub fn test_or_all(&self, reading: Reading) -> Result<Samples> {
        self.test()?.map_or_else(|| self.train(reading), Ok)
    }

    fn read(&self, part: Part, reading: Reading) -> Result<Option<Samples>> {
        let origin = self.origin.clone();
        let content = match &self.kind {
            Kind::Idx(folder) => idx::read_folder(folder, part)?,
            Kind::Npz(path) => npz::read(path, part).blame(&origin)?,
            _ if part == Part::Test => None,
            Kind::BuiltIn(set) => {
                Some(Content::Table(text::read(set.csv.as_bytes(), reading).blame(&origin)?))
            }
            Kind::Text(path) => Some(Content::Table(
                text::read(file::open(path).blame(&origin)?, reading).blame(&origin)?,
            )),
        };
        Ok(content.map(|content| Samples { origin, content }))
    }
}
