//! Wide matrix products, by cuBLASLt. Each is planned once, from its shapes alone.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use candle_core::cuda::cudarc::cublas::sys::cublasOperation_t;
use candle_core::cuda::cudarc::cublaslt::sys::{
    cublasComputeType_t as Compute, cublasLtMatmulDescAttributes_t as Attribute,
    cublasLtMatmulPreferenceAttributes_t as Preference, cudaDataType_t as DataType,
};
use candle_core::cuda::cudarc::cublaslt::{result, sys};
use candle_core::cuda::cudarc::driver::CudaStream;
use rushlight_autograd::Precision;

use super::failed;
use super::memory::Arena;
use crate::plan::{BufferId, Head, Kernel, Plan};
use crate::{Result, lock};

/// What NVIDIA recommends for Hopper. Products that may run at once need one each.
pub const WORKSPACE_BYTES: usize = 32 << 20;

/// One of cuBLASLt's objects, and the function that destroys it.
struct Owned<T: Copy>(T, unsafe fn(T) -> Result<(), result::CublasError>);

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: this is the object's only owner.
        let _ = unsafe { (self.1)(self.0) };
    }
}

// SAFETY: cuBLASLt's objects belong to no thread.
unsafe impl<T: Copy> Send for Owned<T> {}
// SAFETY: they are only read once made, and cuBLASLt's calls are thread-safe.
unsafe impl<T: Copy> Sync for Owned<T> {}

/// The handle for one device. Like the device, it lasts as long as the process.
#[derive(Clone)]
pub struct Library(Arc<Owned<sys::cublasLtHandle_t>>);

impl Library {
    /// For the device with this ordinal, whose context is bound.
    pub fn open(ordinal: usize) -> Result<Self> {
        static OPEN: Mutex<BTreeMap<usize, Library>> = Mutex::new(BTreeMap::new());
        match lock(&OPEN).entry(ordinal) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(new) => {
                let handle =
                    Owned(result::create_handle().map_err(failed)?, result::destroy_handle);
                Ok(new.insert(Self(Arc::new(handle))).clone())
            }
        }
    }
}

pub struct Product {
    library: Library,
    description: Owned<sys::cublasLtMatmulDesc_t>,
    /// The right operand, the left one and the result, each with its offset in the arena. cuBLASLt
    /// is column-major, so it sees the transposed product, `Bᵀ Aᵀ`.
    matrices: [(Owned<sys::cublasLtMatrixLayout_t>, usize); 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
}

impl Product {
    pub fn new(
        library: &Library,
        plan: &Plan,
        kernel: &Kernel,
        arena: &Arena,
        precision: Precision,
    ) -> Result<Self> {
        let (Some(Head::Matmul(left, right)), Some(&output)) =
            (&kernel.head, kernel.writes().first())
        else {
            unreachable!("a library kernel is a product with one store");
        };
        let matrix = |id: BufferId| -> Result<_> {
            let form = arena.forms[id];
            let kind = if form.element_bytes() == 2 {
                DataType::CUDA_R_16BF
            } else {
                DataType::CUDA_R_32F
            };
            // The padding is zero, and taking it in admits the fast kernels for any shape.
            let (rows, cols) = (plan.buffers[id].rows.next_multiple_of(8), form.pitch);
            let layout = result::create_matrix_layout(kind, cols as u64, rows as u64, cols as i64);
            Ok((Owned(layout.map_err(failed)?, result::destroy_matrix_layout), arena.offsets[id]))
        };
        let matrices = [matrix(right.matrix)?, matrix(left.matrix)?, matrix(output)?];
        let compute = match precision {
            Precision::Tf32 => Compute::CUBLAS_COMPUTE_32F_FAST_TF32,
            Precision::F32 | Precision::Bf16 => Compute::CUBLAS_COMPUTE_32F,
        };
        let description =
            result::create_matmul_desc(compute, DataType::CUDA_R_32F).map_err(failed)?;
        let description = Owned(description, result::destroy_matmul_desc);
        let preference =
            Owned(result::create_matmul_pref().map_err(failed)?, result::destroy_matmul_pref);

        let [a, b, c] = matrices.each_ref().map(|(layout, _)| layout.0);
        let sides = [
            (Attribute::CUBLASLT_MATMUL_DESC_TRANSA, right),
            (Attribute::CUBLASLT_MATMUL_DESC_TRANSB, left),
        ];
        // SAFETY: the objects are live, and each attribute gets a value of its documented type.
        let algorithm = unsafe {
            for (attribute, _) in sides.into_iter().filter(|(_, operand)| operand.transposed) {
                let (value, size) = bytes_of(&cublasOperation_t::CUBLAS_OP_T);
                result::set_matmul_desc_attribute(description.0, attribute, value, size)
                    .map_err(failed)?;
            }
            let (value, size) = bytes_of(&WORKSPACE_BYTES);
            let limit = Preference::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
            result::set_matmul_pref_attribute(preference.0, limit, value, size).map_err(failed)?;
            result::get_matmul_algo_heuristic(library.0.0, description.0, a, b, c, c, preference.0)
        };
        Ok(Self {
            library: library.clone(),
            description,
            matrices,
            algorithm: algorithm.map_err(failed)?.algo,
        })
    }

    /// # Safety
    /// `arena` is the address of the arena that this was planned for, and `workspace` that of
    /// [`WORKSPACE_BYTES`] which only `stream` uses.
    pub unsafe fn launch(&self, stream: &CudaStream, arena: u64, workspace: u64) -> Result<()> {
        let [a, b, c] = self
            .matrices
            .each_ref()
            .map(|(layout, offset)| ((arena + *offset as u64) as *mut c_void, layout.0));
        let (one, zero) = (bytes_of(&1_f32).0, bytes_of(&0_f32).0);
        let (handle, description, workspace) =
            (self.library.0.0, self.description.0, workspace as *mut c_void);
        let (algorithm, stream) = (&raw const self.algorithm, stream.cu_stream().cast());
        // SAFETY: the layouts describe buffers of the arena.
        unsafe {
            result::matmul(
                handle,
                description,
                one,
                zero,
                a.0,
                a.1,
                b.0,
                b.1,
                c.0,
                c.1,
                c.0,
                c.1,
                algorithm,
                workspace,
                WORKSPACE_BYTES,
                stream,
            )
        }
        .map_err(failed)
    }
}

fn bytes_of<T>(value: &'static T) -> (*const c_void, usize) {
    (std::ptr::from_ref(value).cast(), size_of::<T>())
}
