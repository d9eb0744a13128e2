//! The fused executors against the candle executor, on graphs that nobody would write.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rushlight::candle::Tensor as Data;
use rushlight::{Backend, Order, Precision, Step, Tensor, Variable, grad};

use crate::support::{fused, name, noise, oracle, relative_error};

const SIZES: [usize; 10] = [1, 1, 2, 3, 7, 16, 17, 40, 65, 130];
const MOST_ELEMENTS: usize = 1 << 17;

/// A graph that grows by one op for each of a list of numbers.
pub struct Graph {
    tensors: Vec<Tensor>,
    variables: Vec<Variable>,
    batch: usize,
    /// What is left of the number that decides the present op.
    entropy: u64,
}

impl Graph {
    pub fn new(batch: usize, width: usize, ops: &[u64]) -> Self {
        let tensors = vec![Tensor::input("b", &[batch]), Tensor::input("a", &[batch, width])];
        let mut graph = Self { tensors, variables: vec![], batch, entropy: 0 };
        for &op in ops {
            graph.entropy = op;
            let tensor = graph.op();
            // Some draws do not fit together, such as a reshape across the batch axis.
            if tensor.check().is_ok() && tensor.element_count() <= MOST_ELEMENTS {
                graph.tensors.push(tensor);
            }
        }
        graph
    }

    fn below(&mut self, count: usize) -> usize {
        let choice = self.entropy % count as u64;
        self.entropy /= count as u64;
        choice as usize
    }

    fn size(&mut self) -> usize {
        *SIZES.get(self.below(SIZES.len() + 1)).unwrap_or(&self.batch.min(130))
    }

    /// Usually a recent one, so that graphs grow deep.
    fn earlier(&mut self) -> Tensor {
        let (count, near) = (self.tensors.len(), self.below(3) > 0);
        let back = self.below(if near { 2 } else { count });
        self.tensors[count - 1 - back].clone()
    }

    /// Often one that exists, so that weights are shared.
    fn variable(&mut self, shape: &[usize]) -> Tensor {
        let reuse = self.below(2) == 0;
        if let Some(variable) = self.variables.iter().find(|x| reuse && x.shape() == shape) {
            return variable.into();
        }
        let variable = Variable::new("w", noise(shape, self.variables.len() as u64)).unwrap();
        self.variables.push(variable.clone());
        (&variable).into()
    }

    /// Something that broadcasts with `x`.
    fn partner(&mut self, x: &Tensor) -> Tensor {
        let kept = self.below(x.shape().len() + 1);
        let shape: Vec<_> = x.shape()[kept..]
            .iter()
            .map(|&size| if self.below(3) == 0 { 1 } else { size })
            .collect();
        match self.below(6) {
            0 | 1 => self.variable(&shape),
            2 => Tensor::random(&shape, self.tensors.len() as u32),
            3 => Tensor::arange(shape.iter().product()).reshape(&shape).sin() + Tensor::step(),
            _ => self.earlier(),
        }
    }

    /// Exactly the same on every executor, since they come from the data alone.
    fn indices(&mut self, count: usize) -> Tensor {
        let input = self.below(2);
        let source = if self.below(3) == 0 {
            Tensor::random(&[3, 2], 99)
        } else {
            self.tensors[input].abs()
        };
        (source * count as f64).floor().clamp(0.0, count as f64 - 1.0)
    }

    fn op(&mut self) -> Tensor {
        let x = self.earlier();
        let rank = x.shape().len();
        let (axis, other) = (self.below(rank.max(1)), self.below(rank.max(1)));
        let (signed, size) = (axis as isize, *x.shape().get(axis).unwrap_or(&1));
        let depth = *x.shape().last().unwrap_or(&1);
        match self.below(33) {
            0 => x.relu(),
            1 => x.gelu(),
            2 => x.sigmoid() - x.cos(),
            3 => (x.square() + 1.0).log().tanh().exp(),
            4 => (x.square() + 1.0).sqrt() * x.detach().tanh(),
            5 | 6 => self.partner(&x) + x,
            7 => self.partner(&x).tanh() * x,
            8 => &x / (self.partner(&x).square() + 1.0),
            9 => self.partner(&x).gt(0.123).select(&x, -x.sin()),
            10 => x.mean_keepdim(signed),
            11 => x.sum([signed, other as isize]).tanh(),
            12 => &x - x.max_keepdim(signed),
            13 => x.transpose(signed, other as isize),
            14 => x.reshape(&[&x.shape()[..axis], &[x.shape()[axis..].iter().product()]].concat()),
            15 => x.reshape(&[&x.shape()[..other], &[1], &x.shape()[other..]].concat()),
            16 => x.broadcast_to(&x.shape().iter().map(|&size| size.max(3)).collect::<Vec<_>>()),
            17 => {
                x.t().matmul(&self.earlier()) / x.shape().first().map_or(1.0, |&rows| rows as f64)
            }
            18 => x.matmul(&self.earlier().t()) / depth as f64,
            19 => x.matmul(&self.variable(&[depth, depth])) / (depth as f64).sqrt(),
            20 => x.slice(signed, self.below(size)..),
            21 => x.slice(signed, ..=self.below(size)).softplus(),
            22 => Tensor::cat(&[x.sin(), self.earlier()], signed),
            23 => Tensor::stack(&[x.roll(other as isize, 5), x.elu(1.0)], signed),
            24 => {
                let shape = [self.size(), self.size().min(17)];
                self.variable(&shape[..1 + axis % 2]).lookup(&self.indices(shape[0]))
            }
            25 => x.lookup(&self.indices(x.shape().first().map_or(1, |&rows| rows.div_ceil(2)))),
            26 => x.matmul(&x.t()).softmax(-1),
            27 => x.unsqueeze(signed) * self.variable(&[depth]).abs(),
            _ => {
                let width = self.size();
                x.matmul(&self.variable(&[width, depth]).t()) / (depth as f64).sqrt()
            }
        }
    }

    /// Some of the tensors as outputs, and a step down the mean of the last ones.
    pub fn step(&self) -> (Vec<Tensor>, Vec<(Variable, Tensor)>) {
        let loss = self
            .tensors
            .iter()
            .rev()
            .take(3)
            .fold(Tensor::from(0.0), |sum, x| sum + x.sin().mean(..));
        let gradients = grad(&loss, self.variables.iter().map(|x| &**x)).unwrap();
        let mut updates: Vec<_> =
            self.variables.iter().zip(gradients).map(|(x, g)| (x.clone(), x - g * 0.1)).collect();
        // Two variables that trade places must each see the other's old value.
        if let [first, .., last] = &mut updates[..]
            && first.0.shape() == last.0.shape()
        {
            (first.1, last.1) = (last.1.clone(), (&first.0).into());
        }
        (self.tensors.iter().rev().step_by(4).cloned().chain([loss]).collect(), updates)
    }
}

/// The outputs of three steps, of which the last is short, and then the variables. The data
/// and the variables are first multiplied by `scale`.
fn results(
    backend: &Backend,
    (batch, width, ops): (usize, usize, &[u64]),
    scale: f64,
) -> (Vec<Data>, String) {
    let graph = Graph::new(batch, width, ops);
    let scaled = |values: Data| (values * scale).unwrap();
    graph.variables.iter().for_each(|x| x.set(scaled(x.value().unwrap())).unwrap());
    let (outputs, updates) = graph.step();
    let rows = 2 * batch + batch.div_ceil(2);
    let (a, b) = (scaled(noise(&[rows, width], 100)), scaled(noise(&[rows], 101)));
    let order = Order::new((0..rows as u32).rev().collect(), backend).unwrap();
    let mut step = Step::compile(backend, &outputs, &updates).unwrap().with_seed(9);
    let mut results = step.run_in_order(&[("a", &a), ("b", &b)], &order).unwrap();
    results.extend(graph.variables.iter().map(|variable| variable.value().unwrap()));
    (results, step.to_string())
}

fn check(
    precision: Precision,
    batch: usize,
    width: usize,
    ops: &[u64],
) -> Result<(), TestCaseError> {
    let tolerance = if precision == Precision::F32 { 1e-4 } else { 1e-2 };
    // The floor allows for results that cancel to nothing.
    let error = |got: &Data, want: &Data| {
        relative_error(got, want, 0.1 * (want.elem_count() as f64).sqrt())
    };
    // Some graphs magnify rounding beyond any tolerance, as a nudge shows.
    let [expected, nudged] =
        [1.0, 1.0 + 1e-6].map(|scale| results(&oracle(precision), (batch, width, ops), scale).0);
    prop_assume!(
        nudged.iter().zip(&expected).all(|(nudged, want)| error(nudged, want) < tolerance / 2.0)
    );
    for backend in fused(precision) {
        let (results, plan) = results(&backend, (batch, width, ops), 1.0);
        for (index, (got, want)) in results.iter().zip(&expected).enumerate() {
            let error = error(got, want);
            prop_assert!(
                error < tolerance,
                "{}, result {index}: error {error:e} with\n{plan}",
                name(&backend)
            );
        }
    }
    Ok(())
}

/// Each graph takes seconds to compile for a GPU, so the cases are split among tests that run at once.
macro_rules! properties {
    ($($test:ident: $seed:expr, $precision:ident, $batches:expr, $ops:expr;)*) => {$(
        proptest! {
            #![proptest_config(Config {
                cases: if cfg!(feature = "cuda") { 12 } else { 128 },
                rng_seed: RngSeed::Fixed($seed),
                failure_persistence: None,
                max_shrink_time: 10_000,
                ..Config::default()
            })]
            #[test]
            fn $test(batch in $batches, width in prop::sample::select(&SIZES), ops in prop::collection::vec(any::<u64>(), $ops)) {
                check(Precision::$precision, batch, width, &ops)?;
            }
        }
    )*};
}

properties! {
    short_graphs_on_few_rows: 1, F32, 1..4_usize, 1..8;
    short_graphs: 2, F32, 4..140_usize, 1..8;
    graphs_on_few_rows: 3, F32, 1..4_usize, 8..16;
    graphs_on_some_rows: 4, F32, 4..20_usize, 8..16;
    graphs_on_many_rows: 5, F32, 20..300_usize, 8..16;
    long_graphs: 6, F32, 1..70_usize, 16..30;
    graphs_with_partial_sums: 7, F32, 2049..2200_usize, 1..8;
    graphs_in_bf16: 8, Bf16, 1..200_usize, 4..12;
    graphs_in_bf16_with_partial_sums: 9, Bf16, 2049..2200_usize, 1..8;
}
