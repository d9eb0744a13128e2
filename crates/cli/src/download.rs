//! Fetches the named image sets into the user's cache, once.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};

/// Names a server to use instead, with a folder for each set.
const MIRROR_VARIABLE: &str = "RUSHLIGHT_MIRROR";
/// More than any of the files, so that a wrong server cannot fill memory.
const MOST_BYTES: u64 = 64 << 20;

const FILES: [&str; 4] = [
    "train-labels-idx1-ubyte",
    "t10k-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "train-images-idx3-ubyte",
];

pub struct Remote {
    pub name: &'static str,
    url: &'static str,
    /// The SHA-256 of each of [`FILES`] once unpacked, since mirrors compress them differently.
    digests: [&'static str; 4],
}

pub const REMOTES: [Remote; 2] = [
    Remote {
        name: "mnist",
        url: "https://storage.googleapis.com/cvdf-datasets/mnist",
        digests: [
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        ],
    },
    Remote {
        name: "fashion-mnist",
        url: "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        digests: [
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        ],
    },
];

/// How far the download of one file has got.
#[derive(Clone, Copy, Debug)]
pub struct Transfer<'a> {
    /// The file's name.
    pub file: &'a str,
    /// The bytes so far: 0 at the start of each file.
    pub received: u64,
    /// The bytes to expect, if the server says.
    pub total: Option<u64>,
}

impl Remote {
    /// The folder that holds the set's files.
    pub fn fetch(&self, progress: &mut dyn FnMut(Transfer)) -> Result<PathBuf> {
        let cache = dirs::cache_dir().context("there is no cache folder to download into")?;
        let folder = cache.join("rushlight").join("datasets").join(self.name);
        let mirror = std::env::var(MIRROR_VARIABLE)
            .map(|url| format!("{}/{}", url.trim_end_matches('/'), self.name));
        let url = mirror.as_deref().unwrap_or(self.url);
        for (file, digest) in FILES.into_iter().zip(self.digests) {
            if folder.join(file).is_file() || folder.join(format!("{file}.gz")).is_file() {
                continue;
            }
            let explain = |error| {
                let (files, folder) = (FILES.join(".gz, "), folder.display());
                anyhow!(
                    "cannot download {url}/{file}.gz: {error}. To do it by hand, put {files}.gz in {folder}"
                )
            };
            download(url, file, digest, &folder, progress).map_err(explain)?;
        }
        Ok(folder)
    }
}

fn download(
    url: &str,
    file: &str,
    digest: &str,
    folder: &Path,
    progress: &mut dyn FnMut(Transfer),
) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let agent = ureq::Agent::config_builder()
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(30)))
        .timeout_recv_body(Some(Duration::from_secs(3600)))
        .build()
        .new_agent();
    let body = agent.get(format!("{url}/{file}.gz")).call()?.into_body();
    let transfer = Transfer { file, received: 0, total: body.content_length() };
    progress(transfer);

    let mut bytes = Vec::new();
    GzDecoder::new(Reported { reader: body.into_reader(), transfer, progress })
        .take(MOST_BYTES)
        .read_to_end(&mut bytes)?;
    ensure!(format!("{:x}", Sha256::digest(&bytes)) == digest, "its checksum is wrong");
    let mut unfinished = tempfile::NamedTempFile::new_in(folder)?;
    unfinished.write_all(&bytes)?;
    unfinished.as_file().sync_all()?;
    unfinished.persist(folder.join(file))?;
    Ok(())
}

struct Reported<'a, R> {
    reader: R,
    transfer: Transfer<'a>,
    progress: &'a mut dyn FnMut(Transfer),
}

impl<R: Read> Read for Reported<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        if count > 0 {
            self.transfer.received += count as u64;
            (self.progress)(self.transfer);
        }
        Ok(count)
    }
}
