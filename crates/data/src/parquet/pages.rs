//! Hands a file's pages to the `parquet` crate, which would allocate whatever their headers claim.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use parquet::file::reader::{ChunkReader, Length};

/// A larger page must be at most so many times its compressed size.
const LARGEST_TRUSTED_PAGE: u64 = 64 << 20;
const BEST_COMPRESSION: u64 = 1000;

/// A file that threads read at different places. Clones of a `File` would share one position.
#[derive(Clone, Debug)]
pub struct SharedFile {
    file: Arc<Mutex<File>>,
    position: u64,
    is_at_header: bool,
}

impl SharedFile {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file.into()), position: 0, is_at_header: false }
    }

    fn lock(&self) -> MutexGuard<'_, File> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = {
            let mut file = self.lock();
            file.seek(SeekFrom::Start(self.position))?;
            file.read(buffer)?
        };
        if std::mem::take(&mut self.is_at_header) && is_credible(&buffer[..read]) != Some(true) {
            return Err(io::Error::other("a page's header claims more than the page can hold"));
        }
        self.position += read as u64;
        Ok(read)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.lock().len()
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Self>;

    /// Once the footer is read, this is used only for pages' headers.
    fn get_read(&self, position: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::new(Self { position, is_at_header: true, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<bytes::Bytes> {
        self.lock().get_bytes(start, length)
    }
}

/// Of the start of a `PageHeader` of `parquet.thrift`, in Thrift's compact protocol.
fn is_credible(mut header: &[u8]) -> Option<bool> {
    const DICTIONARY: u64 = 2;
    let [kind, size, compressed] = [(); 3].map(|()| next_number(&mut header));
    let size = size.filter(|&size| {
        size <= LARGEST_TRUSTED_PAGE || Some(size / BEST_COMPRESSION) <= compressed
    })?;
    let _checksum = next_number(&mut header);
    // Next comes the start of the header of its kind, and then the number of values.
    Some(kind? != DICTIONARY || next_number(&mut header.get(1..)?)? <= size)
}

/// Takes the next field if it is a 32-bit integer. A negative one comes out too large.
fn next_number(bytes: &mut &[u8]) -> Option<u64> {
    const NEXT_I32: u8 = 0x15;
    let rest = bytes.strip_prefix(&[NEXT_I32])?;
    let length = rest.iter().take(5).position(|&byte| byte < 0x80)? + 1;
    let zigzag =
        rest[..length].iter().rfold(0_u64, |value, &byte| value << 7 | u64::from(byte & 0x7f));
    *bytes = &rest[length..];
    Some(zigzag.rotate_right(1))
}
