//! Where data comes from: a name, a folder or a file.

use std::path::{Path, PathBuf};

use rushlight_datasets::Dataset;

use crate::error::{Blame, Result};
use crate::file::{self, Bytes, STANDARD_INPUT};
use crate::samples::{Content, Samples};
use crate::table::{Format, Table};
use crate::text::Text;
use crate::{Reading, idx, npz};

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
    room: usize,
}

#[derive(Debug)]
enum Kind {
    BuiltIn(Dataset),
    Idx(PathBuf),
    Npz(PathBuf),
    Table(PathBuf),
}

impl Source {
    /// The names of the built-in sets.
    pub fn built_in() -> impl Iterator<Item = &'static str> {
        rushlight_datasets::ALL.into_iter().map(|set| set.name)
    }

    /// Whether `data` is a built-in set's name or `-`, and so no path.
    pub fn is_name(data: &Path) -> bool {
        Self::built_in().chain([STANDARD_INPUT]).any(|name| data.as_os_str() == name)
    }

    /// A built-in set, a folder, a file or `-`. A set's name always means that set, and `./digits` the path.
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
            Kind::Table(data.to_owned())
        };
        let origin = if origin == STANDARD_INPUT { "standard input".to_owned() } else { origin };
        Ok(Self { origin, kind, room: usize::MAX })
    }

    /// The same, but what needs more than so many bytes of memory is refused.
    pub fn within(self, room: usize) -> Self {
        Self { room, ..self }
    }

    /// The column that a built-in table is meant to predict.
    pub fn usual_target(&self) -> Option<&'static str> {
        match self.kind {
            Kind::BuiltIn(set) => Some(set.target),
            _ => None,
        }
    }

    /// The training part, which is everything unless there is a test part.
    pub fn train(&self, reading: &Reading) -> Result<Samples> {
        let expected = "it holds no IDX file with a name like `train-images-idx3-ubyte`";
        self.read(Part::Train, reading)?.ok_or(expected).blame(&self.origin)
    }

    /// The test part, if there is one.
    pub fn test(&self) -> Result<Option<Samples>> {
        self.read(Part::Test, &Reading::default())
    }

    /// The test part if there is one, and otherwise everything.
    pub fn test_or_all(&self, reading: &Reading) -> Result<Samples> {
        self.test()?.map_or_else(|| self.train(reading), Ok)
    }

    fn read(&self, part: Part, reading: &Reading) -> Result<Option<Samples>> {
        let origin = self.origin.clone();
        let content = match &self.kind {
            Kind::Idx(folder) => idx::find_part(folder, part)?.map(|x| Content::Arrays(x.into())),
            Kind::Npz(path) => {
                npz::find_part(path, part).blame(&origin)?.map(|x| Content::Arrays(x.into()))
            }
            _ if part == Part::Test => None,
            Kind::BuiltIn(set) => {
                let text = Text::open(Bytes::BuiltIn(set.csv.as_bytes()), reading);
                Some(table(text.map(Format::Text), reading).blame(&origin)?)
            }
            Kind::Table(path) => Some(table(open(path, reading), reading).blame(&origin)?),
        };
        Ok(content.map(|content| Samples { origin, content, room: self.room }))
    }
}

fn table(format: Result<Format, String>, reading: &Reading) -> Result<Content, String> {
    Ok(Content::Table(Table::new(format?, reading.habits)?.into()))
}

fn open(path: &Path, reading: &Reading) -> Result<Format, String> {
    let file = file::seekable(path).map_err(|error| error.to_string())?;
    #[cfg(feature = "parquet")]
    if crate::parquet::is_in(&file) {
        return crate::parquet::Parquet::open(file).map(Format::Parquet);
    }
    Text::open(Bytes::File(file), reading).map(Format::Text)
}
