//! The tensor type, and the tensors that a graph starts from.

use std::fmt;
use std::sync::Arc;

use candle_core::{DType, Device, WithDType};

use crate::axes::or_carry;
use crate::graph::{Axis, Node, NodeId, Op, Rule, Slot};
use crate::{Error, Evaluator, Moment, Precision, Result, Variable};

/// An immutable node in a graph. Cloning is cheap, and nothing is computed until it is asked for.
///
/// Ops never fail on the spot: a bad one yields a tensor that carries the error and the caller's
/// line, and [`eval`](Self::eval), [`grad`](crate::grad) or compiling a step returns it.
#[derive(Clone)]
pub struct Tensor(pub(crate) Arc<Node>);

impl Tensor {
    /// A constant with these elements, in row-major order.
    #[track_caller]
    pub fn from_slice<T: WithDType>(values: &[T], shape: &[usize]) -> Self {
        if element_count(shape) != Some(values.len()) {
            let count = values.len();
            return Self::invalid("from_slice", format!("{count} values do not fill {shape:?}"));
        }
        match candle_core::Tensor::from_slice(values, shape, &Device::Cpu) {
            Ok(value) => Self::from_candle(value),
            Err(error) => Error::from(error).into(),
        }
    }

    /// A constant that shares a candle tensor's storage.
    #[track_caller]
    pub fn from_candle(value: candle_core::Tensor) -> Self {
        let shape = value.dims().to_vec();
        Self::leaf(Op::Stored(Slot::new(value)), &shape)
    }

    /// A batch that is fed when a step runs. The first axis is the batch axis.
    ///
    /// The last batch of a pass may be short. Sums, means, maxima and products over the batch axis
    /// count only the rows that hold data.
    #[track_caller]
    pub fn input(name: &str, shape: &[usize]) -> Self {
        if shape.is_empty() {
            return Self::invalid("input", format!("`{name}` needs a batch axis"));
        }
        let mut axes = fixed_axes(shape);
        axes[0].batch = true;
        Self::record(Op::Input(name.to_owned()), &[], axes)
    }

    /// A constant with `value` everywhere.
    #[track_caller]
    pub fn full(shape: &[usize], value: f64) -> Self {
        Self::record(Op::Broadcast, &[&value.into()], fixed_axes(shape))
    }

    /// The vector 0, 1, ... `len` - 1.
    #[track_caller]
    pub fn arange(len: usize) -> Self {
        Self::leaf(Op::Arange, &[len])
    }

    /// Uniform numbers in [0, 1), fixed by the run's seed, the step and `stream`, on any device.
    #[track_caller]
    pub fn random(shape: &[usize], stream: u32) -> Self {
        Self::leaf(Op::Random(stream), shape)
    }

    /// [`random`](Self::random) numbers in this tensor's shape, and with its batch axis.
    pub fn random_like(&self, stream: u32) -> Self {
        or_carry!(self.check());
        Self::record(Op::Random(stream), &[], self.0.axes.clone())
    }

    /// The number of steps taken before the present one.
    pub fn step() -> Self {
        Self::leaf(Op::Step, &[])
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The number of elements.
    pub fn element_count(&self) -> usize {
        self.shape().iter().product()
    }

    /// The same value, through which no gradient flows.
    pub fn detach(&self) -> Self {
        Self::record(Op::Detach, &[self], self.0.axes.clone())
    }

    /// The same value, as a function of `arguments` with a gradient rule of your own. The rule gets
    /// the arguments, the result and the result's gradient, and gives a gradient for each argument.
    /// It builds ordinary tensors, so it fuses and can be differentiated like any other.
    ///
    /// ```
    /// # use rushlight_autograd::{Tensor, grad};
    /// // Rounds down, but lets the gradient straight through.
    /// let x = Tensor::from_slice(&[1.5_f32], &[1]);
    /// let y = x.floor().with_gradient(&[&x], |_, _, g| vec![g.clone()]);
    /// assert_eq!(grad(&y.square(), [&x])?[0].to_vec()?, [2.0]);
    /// # Ok::<(), rushlight_autograd::Error>(())
    /// ```
    pub fn with_gradient(
        &self,
        arguments: &[&Self],
        rule: impl Fn(&[Self], &Self, &Self) -> Vec<Self> + Send + Sync + 'static,
    ) -> Self {
        let inputs = [&[self], arguments].concat();
        Self::record(Op::Custom(Rule(Box::new(rule))), &inputs, self.0.axes.clone())
    }

    /// The same value, with a side effect: any compiled step that computes it also sets `variable`
    /// to `value`. This is how running statistics are kept.
    pub fn with_update(&self, variable: &Variable, value: &Self) -> Self {
        Self::record(Op::Update(variable.clone()), &[self, value, variable], self.0.axes.clone())
    }

    /// A constant with the present value and none of the history, so that a loop of evaluations
    /// neither grows nor repeats its work.
    pub fn snapshot(&self) -> Result<Self> {
        Ok(Self::from_candle(self.eval()?))
    }

    /// Returns the error that this tensor carries, if any.
    pub fn check(&self) -> Result<()> {
        match &self.0.op {
            Op::Invalid(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Computes the value with candle ops: on the GPU if a constant or variable that it reads is
    /// on one, and in f64 if one of them is.
    pub fn eval(&self) -> Result<candle_core::Tensor> {
        let order = crate::graph::topological_order([self])?;
        let slots = order.iter().filter_map(|tensor| tensor.0.slot());
        let stored = slots.map(Slot::get).collect::<Result<Vec<_>>>()?;
        let gpu = stored.iter().map(|value| value.device()).find(|device| !device.is_cpu());
        let wide = stored.iter().any(|value| value.dtype() == DType::F64);
        let dtype = if wide { DType::F64 } else { DType::F32 };
        let evaluator = Evaluator::new([self], gpu.unwrap_or(&Device::Cpu), dtype, Precision::F32)?;
        Ok(evaluator.run(&Moment::default())?.remove(0))
    }

    /// Computes the value and lists its elements in row-major order.
    pub fn to_vec(&self) -> Result<Vec<f64>> {
        let value = self.eval()?.force_contiguous()?.to_device(&Device::Cpu)?;
        Ok(value.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?)
    }

    /// Computes the value of a tensor with one element.
    #[track_caller]
    pub fn item(&self) -> Result<f64> {
        if self.element_count() != 1 {
            return Err(Error::invalid("item", format!("{:?} is not one element", self.shape())));
        }
        Ok(self.to_vec()?[0])
    }

    pub(crate) fn id(&self) -> NodeId {
        self.0.id()
    }

    #[track_caller]
    pub(crate) fn leaf(op: Op, shape: &[usize]) -> Self {
        Self::record(op, &[], fixed_axes(shape))
    }

    #[track_caller]
    pub(crate) fn record(op: Op, inputs: &[&Self], axes: Vec<Axis>) -> Self {
        if let Some(invalid) = first_invalid(inputs) {
            return invalid;
        }
        let shape: Vec<_> = axes.iter().map(|axis| axis.size).collect();
        match element_count(&shape) {
            Some(0) => Self::invalid("tensor", format!("the shape {shape:?} has no elements")),
            None => Self::invalid("tensor", format!("the shape {shape:?} is too large")),
            Some(_) => {
                let inputs = inputs.iter().copied().cloned().collect();
                Self(Arc::new(Node { op, inputs, shape, axes }))
            }
        }
    }

    #[track_caller]
    fn invalid(op: &'static str, reason: String) -> Self {
        Error::invalid(op, reason).into()
    }

    /// The result of a misuse of `op`. An earlier error among its inputs is the likelier cause.
    #[track_caller]
    pub(crate) fn reject(op: &'static str, inputs: &[&Self], reason: String) -> Self {
        first_invalid(inputs).unwrap_or(Self::invalid(op, reason))
    }
}

fn first_invalid(tensors: &[&Tensor]) -> Option<Tensor> {
    tensors.iter().copied().find(|tensor| tensor.check().is_err()).cloned()
}

pub(crate) fn fixed_axes(shape: &[usize]) -> Vec<Axis> {
    shape.iter().copied().map(Axis::fixed).collect()
}

pub(crate) fn element_count(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size))
}

impl From<f64> for Tensor {
    fn from(value: f64) -> Self {
        Self::leaf(Op::Literal(value), &[])
    }
}

impl From<&Tensor> for Tensor {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone()
    }
}

/// A tensor that carries the error, so that a function of tensors can refuse its arguments.
impl From<Error> for Tensor {
    fn from(error: Error) -> Self {
        let op = Op::Invalid(error);
        Self(Arc::new(Node { op, inputs: vec![], shape: vec![], axes: vec![] }))
    }
}

impl From<candle_core::Tensor> for Tensor {
    #[track_caller]
    fn from(value: candle_core::Tensor) -> Self {
        Self::from_candle(value)
    }
}

/// Computes the value and shows it, or shows why it has none.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.eval() {
            Ok(value) => value.fmt(f),
            Err(error) => write!(f, "Tensor{:?}: {error}", self.shape()),
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({:?}, {:?})", self.0.op, self.shape())
    }
}
