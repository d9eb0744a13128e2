//! Compiles CUDA source with NVRTC, through a cache on disk.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::io::Write;
use std::path::Path;

use candle_core::cuda::cudarc::nvrtc::{result, sys};
use rayon::iter::{ParallelBridge, ParallelIterator};
use sha2::{Digest, Sha256};

use super::source::Source;
use super::{HOPPER, failed};
use crate::{Error, Result};

/// Division and square roots are then within 2 units in the last place, and have no slow path.
const OPTIONS: [&str; 5] =
    ["-std=c++17", "-default-device", "--ftz=true", "--prec-div=false", "--prec-sqrt=false"];

/// The machine code of each function for this compute capability, by name.
pub fn compile_all(source: &Source, capability: (i32, i32)) -> Result<HashMap<String, Vec<u8>>> {
    let entries = source.all_entries().par_bridge();
    entries.map(|x| Ok((x.name.clone(), compile_cached(&x.text, capability)?))).collect()
}

pub fn compile_cached(source: &str, capability: (i32, i32)) -> Result<Vec<u8>> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: both pointers are to live integers.
    unsafe { sys::nvrtcVersion(&raw mut major, &raw mut minor) }.result().map_err(failed)?;
    let key = Sha256::digest(format!("{major}.{minor} {capability:?} {OPTIONS:?} {source}"));
    let path = dirs::cache_dir().map(|cache| cache.join(format!("rushlight/kernels/{key:x}")));
    if let Some(cubin) = path.as_deref().and_then(read_entry) {
        return Ok(cubin);
    }
    let cubin = compile(source, capability)?;
    // A cache that cannot be written costs only time.
    let _ = path.map(|path| write_entry(&path, &cubin));
    Ok(cubin)
}

/// An entry starts with a digest of the rest, since the driver trusts the code that it is given.
fn read_entry(path: &Path) -> Option<Vec<u8>> {
    let entry = std::fs::read(path).ok()?;
    let (digest, cubin) = entry.split_at_checked(Sha256::output_size())?;
    (Sha256::digest(cubin)[..] == *digest).then(|| cubin.to_vec())
}

fn write_entry(path: &Path, cubin: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().expect("entries lie in the cache folder");
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&Sha256::digest(cubin))?;
    file.write_all(cubin)?;
    file.persist(path)?;
    Ok(())
}

pub fn compile(source: &str, (major, minor): (i32, i32)) -> Result<Vec<u8>> {
    let source = CString::new(source).expect("generated source has no NUL");
    let program = Program(result::create_program(&source, Some(c"plan.cu")).map_err(failed)?);
    let own_instructions = if (major, minor) == HOPPER { "a" } else { "" };
    let architecture = format!("--gpu-architecture=sm_{major}{minor}{own_instructions}");
    let options = [&OPTIONS[..], &[&architecture]].concat();
    // SAFETY: the program is live throughout, NVRTC ends its log with a NUL, and the buffer has the
    // size that NVRTC asks for.
    unsafe {
        if result::compile_program(program.0, &options).is_err() {
            let log = result::get_program_log(program.0).map_err(failed)?;
            let log = CStr::from_ptr(log.as_ptr()).to_string_lossy();
            return Err(Error::Device(format!(
                "cannot compile kernels for sm_{major}{minor}: {log}"
            )));
        }
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program.0, &raw mut size).result().map_err(failed)?;
        let mut cubin = vec![0_u8; size];
        sys::nvrtcGetCUBIN(program.0, cubin.as_mut_ptr().cast()).result().map_err(failed)?;
        Ok(cubin)
    }
}

struct Program(sys::nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: this is the program's only owner.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}
