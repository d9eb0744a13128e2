//! Evaluation with candle ops, one for each node, on any of candle's devices.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor as Value};

use crate::graph::{NodeId, Op, Primitive, Reduction, topological_order};
use crate::random::Key;
use crate::ranks::AllReduce;
use crate::{Error, Precision, Result, Tensor};

/// All that a graph reads besides its constants and variables.
#[derive(Default)]
pub struct Moment {
    /// The seed of random tensors.
    pub seed: u64,
    /// The number of steps taken so far.
    pub step: u64,
    /// The number of rows of the batch that hold data.
    pub live_rows: usize,
    /// The row of the batch at which this rank's share starts.
    pub first_row: usize,
    /// The way to the other ranks, if there are any.
    pub all_reduce: Option<AllReduce>,
    /// The batch of each input, by name.
    pub inputs: HashMap<String, Value>,
}

/// A graph that is ready to be evaluated, any number of times.
#[derive(Debug)]
pub struct Evaluator {
    order: Vec<Tensor>,
    roots: Vec<NodeId>,
    /// The position in `order` after which each value can be freed.
    last_use: HashMap<NodeId, usize>,
    device: Device,
    dtype: DType,
    precision: Precision,
}

impl Evaluator {
    /// Prepares to compute `roots` on `device`, in `dtype`, which is f32 or f64.
    pub fn new<'a>(
        roots: impl IntoIterator<Item = &'a Tensor> + Clone,
        device: &Device,
        dtype: DType,
        precision: Precision,
    ) -> Result<Self> {
        let order = topological_order(roots.clone())?;
        let roots: Vec<_> = roots.into_iter().map(Tensor::id).collect();
        let mut last_use = HashMap::new();
        for (position, tensor) in order.iter().enumerate() {
            last_use.extend(tensor.0.inputs.iter().map(|input| (input.id(), position)));
        }
        last_use.extend(roots.iter().map(|&root| (root, usize::MAX)));
        Ok(Self { order, roots, last_use, device: device.clone(), dtype, precision })
    }

    /// About the most memory that a run holds at once.
    pub fn peak_bytes(&self) -> usize {
        let mut freed = vec![0; self.order.len()];
        let (mut held, mut peak) = (0, 0);
        for (position, tensor) in self.order.iter().enumerate() {
            let bytes = tensor.element_count() * self.dtype.size_in_bytes();
            if let Some(later) = freed.get_mut(self.last_use[&tensor.id()]) {
                *later += bytes;
            }
            peak = peak.max(held + bytes);
            held = held + bytes - freed[position];
        }
        peak
    }

    /// The value of each root.
    pub fn run(&self, moment: &Moment) -> Result<Vec<Value>> {
        let mut values: HashMap<NodeId, Value> = HashMap::new();
        for (position, tensor) in self.order.iter().enumerate() {
            let ids = tensor.0.inputs.iter().map(Tensor::id);
            let inputs: Vec<_> = ids.clone().map(|id| &values[&id]).collect();
            let value = self.compute(tensor, &inputs, moment)?;
            for id in ids.filter(|id| self.last_use[id] == position) {
                values.remove(&id);
            }
            values.insert(tensor.id(), value);
        }
        Ok(self.roots.iter().map(|root| values[root].clone()).collect())
    }

    fn compute(&self, tensor: &Tensor, x: &[&Value], moment: &Moment) -> Result<Value> {
        let shape = tensor.shape();
        let first = tensor.0.first_position(moment.first_row);
        let positions = (first..first + tensor.element_count()).map(|position| position as u32);
        let from_host = |values: Value| self.adopt(&values.reshape(shape)?);
        let scalar = |value: f64| from_host(Value::new(value, &Device::Cpu)?);
        Ok(match &tensor.0.op {
            Op::Invalid(error) => return Err(error.clone()),
            Op::Input(name) => match moment.inputs.get(name) {
                Some(batch) => self.adopt(&batch.reshape(shape)?)?,
                None => return Err(Error::UnfedInput(name.clone())),
            },
            Op::Literal(value) => scalar(*value)?,
            Op::Step => scalar(moment.step as f64)?,
            Op::LiveRows => scalar(moment.live_rows as f64)?,
            Op::Stored(slot) => self.adopt(&slot.get()?)?,
            Op::Arange => from_host(Value::from_iter(positions, &Device::Cpu)?)?,
            Op::Random(stream) => {
                let key = Key::new(moment.seed, moment.step, *stream);
                from_host(Value::from_iter(positions.map(|at| key.uniform(at)), &Device::Cpu)?)?
            }
            Op::Pointwise(primitive) => {
                let stretched = x.iter().map(|input| input.broadcast_as(shape));
                pointwise(*primitive, &stretched.collect::<candle_core::Result<Vec<_>>>()?)?
            }
            Op::Matmul if shape.len() > 2 => {
                let stack = |x: &Value| {
                    let matrix = &x.dims()[x.rank() - 2..];
                    x.flatten_all()?.reshape(((), matrix[0], matrix[1]))
                };
                stack(x[0])?.matmul(&stack(x[1])?)?.reshape(shape)?
            }
            Op::Matmul => self.operand(x[0])?.matmul(&self.operand(x[1])?)?,
            Op::Reduce(how) => reduce(*how, x[0], shape)?,
            Op::Reshape => x[0].reshape(shape)?,
            Op::Transpose(a, b) => x[0].transpose(*a, *b)?,
            Op::Broadcast => x[0].broadcast_as(shape)?,
            Op::Detach | Op::Custom(_) | Op::Update(_) => x[0].clone(),
            Op::SumOverRanks(index) => {
                let Some(all_reduce) = &moment.all_reduce else { return Ok(x[*index].clone()) };
                let own = x[*index].to_dtype(DType::F32)?.flatten_all()?.to_vec1()?;
                let mut sums = vec![0.0; own.len()];
                all_reduce(&own, &mut sums);
                from_host(Value::new(sums, &Device::Cpu)?)?
            }
            Op::Slice { axis, start } => x[0].narrow(*axis, *start, shape[*axis])?,
            Op::Concat(axis) => Value::cat(x, *axis)?,
            Op::Lookup => {
                let (rows, valid) = checked_indices(x[1], x[0].dims()[0])?;
                let found =
                    x[0].contiguous()?.index_select(&rows, 0)?.reshape((rows.elem_count(), ()))?;
                valid_or(&valid, &found, f64::NAN)?.reshape(shape)?
            }
            Op::Scatter => {
                let (rows, valid) = checked_indices(x[1], shape[0])?;
                let entries = valid_or(&valid, &x[0].reshape((rows.elem_count(), ()))?, 0.0)?;
                let table = Value::zeros((shape[0], entries.dims()[1]), self.dtype, &self.device)?;
                table.index_add(&rows, &entries, 0)?.reshape(shape)?
            }
        })
    }

    /// Converts before moving, since Metal cannot hold f64.
    fn adopt(&self, value: &Value) -> candle_core::Result<Value> {
        value.to_dtype(self.dtype)?.to_device(&self.device)
    }

    /// A matrix rounded as the precision says, in a layout that candle's matmul accepts.
    fn operand(&self, x: &Value) -> candle_core::Result<Value> {
        let flipped = x.dims().iter().all(|&size| size > 1) && x.t()?.is_contiguous();
        match self.precision {
            Precision::F32 if flipped => Ok(x.clone()),
            Precision::F32 => x.flatten_all()?.reshape(x.shape()),
            Precision::Bf16 => x.to_dtype(DType::BF16)?.to_dtype(self.dtype),
            Precision::Tf32 => {
                // Veltkamp's splitting, as candle has no such type and no bit operations.
                let x = x.to_dtype(DType::F32)?;
                let scaled = (&x * f64::from((1 << self.precision.dropped_bits()) + 1))?;
                (&scaled - (&scaled - x)?)?.to_dtype(self.dtype)
            }
        }
    }
}

fn pointwise(primitive: Primitive, x: &[Value]) -> candle_core::Result<Value> {
    let a = &x[0];
    match primitive {
        Primitive::Identity => Ok(a.clone()),
        Primitive::Neg => a.neg(),
        Primitive::Floor => a.floor(),
        Primitive::Sqrt => a.sqrt(),
        Primitive::Exp => a.exp(),
        Primitive::Log => a.log(),
        Primitive::Sin => a.sin(),
        Primitive::Cos => a.cos(),
        Primitive::Tanh => a.tanh(),
        Primitive::Sigmoid => (a.neg()?.exp()? + 1.0)?.recip(),
        Primitive::Erf => a.erf(),
        // candle's own ReLU turns NaN into 0.
        Primitive::Relu => a.le(0.0)?.where_cond(&a.zeros_like()?, a),
        Primitive::Add => a + &x[1],
        Primitive::Sub => a - &x[1],
        Primitive::Mul => a * &x[1],
        Primitive::Div => a / &x[1],
        Primitive::Greater => a.gt(&x[1])?.to_dtype(a.dtype()),
        Primitive::Equal => a.eq(&x[1])?.to_dtype(a.dtype()),
        Primitive::Select => a.ne(0.0)?.where_cond(&x[1], &x[2]),
    }
}

/// Indices that are safe to follow, and a column that tells which of them were valid. candle checks
/// none on Metal, and on CUDA a bad one kills the context.
fn checked_indices(indices: &Value, count: usize) -> candle_core::Result<(Value, Value)> {
    let indices = indices.flatten_all()?;
    let valid = indices.eq(&indices.floor()?.clamp(0.0, (count - 1) as f64)?)?;
    let safe = valid.where_cond(&indices, &indices.zeros_like()?)?;
    Ok((safe.to_dtype(DType::U32)?, valid.unsqueeze(1)?))
}

fn valid_or(valid: &Value, rows: &Value, filler: f64) -> candle_core::Result<Value> {
    valid.broadcast_as(rows.shape())?.where_cond(rows, &(rows.zeros_like()? + filler)?)
}

fn reduce(how: Reduction, x: &Value, shape: &[usize]) -> candle_core::Result<Value> {
    let mut axes = (0..shape.len()).rev().filter(|&axis| shape[axis] != x.dims()[axis]);
    axes.try_fold(x.clone(), |x, axis| {
        let x = if how == Reduction::Sum { fold_while_large(x, axis)? } else { x };
        // candle is far quicker along a contiguous last axis than along any other.
        let last = x.rank() - 1;
        let x = x.transpose(axis, last)?.contiguous()?;
        let reduced = match how {
            Reduction::Sum => sum_rows(&x)?,
            Reduction::Max => x.max_keepdim(last)?,
        };
        reduced.transpose(axis, last)
    })
}

/// Adds one half of `axis` to the other, which is far quicker than transposing a large tensor.
fn fold_while_large(mut x: Value, axis: usize) -> candle_core::Result<Value> {
    const LARGE: usize = 1 << 18;
    let is_strided = x.dims()[axis + 1..].iter().product::<usize>() > 1;
    let mut odd_ones = Vec::new();
    while is_strided && x.elem_count() > LARGE && x.dims()[axis] > 1 {
        let size = x.dims()[axis];
        odd_ones.extend((size % 2 == 1).then(|| x.narrow(axis, size - 1, 1)).transpose()?);
        x = (x.narrow(axis, 0, size / 2)? + x.narrow(axis, size / 2, size / 2)?)?;
    }
    Value::cat(&[vec![x], odd_ones].concat(), axis)
}

/// In rounds, since candle adds one term after another, and an f32 total stops growing at 2^24.
fn sum_rows(x: &Value) -> candle_core::Result<Value> {
    const TERMS: usize = 1024;
    let last = x.rank() - 1;
    let (lead, terms) = (&x.dims()[..last], x.dims()[last]);
    if terms <= TERMS {
        return x.sum_keepdim(last);
    }
    let padded = x.pad_with_zeros(last, 0, terms.next_multiple_of(TERMS) - terms)?;
    sum_rows(&padded.reshape([lead, &[terms.div_ceil(TERMS), TERMS]].concat())?.sum(last + 1)?)
}
