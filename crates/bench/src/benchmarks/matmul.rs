//! A Linear layer's products, whose cost is arithmetic.

use candle_core::Tensor as Data;
use rayon::prelude::*;
use rushlight_autograd::{Precision, Tensor};
use rushlight_engine::{Backend, Step};
use rushlight_train::Result;

use crate::lab::{Amount, Case, Lab};
use crate::random::noise;
use crate::reference::Reference;
use crate::trials::{Called, Stepped, candle_product, candle_type, stores, zeros};

/// Rows, depth and columns: the layers of the training workloads, and squares.
const SHAPES: [[usize; 3]; 7] = [
    [256, 256, 256],
    [128, 784, 256],
    [65_536, 64, 64],
    [512, 1024, 1024],
    [2000, 2000, 2000],
    [4096, 4096, 4096],
    [8000, 8000, 8000],
];
/// Each with the number of its products.
const PASSES: [(&str, usize); 2] = [("forward", 1), ("with backward", 3)];
/// A product of more multiply-adds than this is left to GPUs.
const MOST_CPU_WORK: usize = 10_000_000_000;

pub fn run(lab: &mut Lab) -> Result<()> {
    let device = lab.backend.device();
    let precisions = lab.settings.precision.map_or(Precision::ALL.into(), |only| vec![only]);
    let fits = |&[rows, depth, cols]: &[usize; 3]| {
        rows.max(cols) * depth <= lab.settings.size
            && (!device.is_cpu() || rows * depth * cols <= MOST_CPU_WORK)
    };
    let shapes: Vec<_> = SHAPES.into_iter().filter(fits).collect();
    precompile(lab.backend, &shapes, &precisions)?;
    for shape in shapes {
        let layer = Layer::random(shape);
        let [rows, depth, cols] = shape;
        let upload = |values: &[f32], shape| Data::from_slice(values, shape, device);
        let x = upload(&layer.x, (rows, depth))?;
        let (weight, slope) =
            (upload(&layer.weight, (cols, depth))?, upload(&layer.slope, (rows, cols))?);
        for &precision in &precisions {
            for (pass, products) in PASSES {
                let case = layer.case(pass, products, precision);
                let results = recorded([&x, &weight, &slope]);
                let backend = lab.backend.with_precision(precision);
                lab.measure(
                    &case,
                    "rushlight",
                    &mut Stepped::storing(&backend, &results[..products])?,
                )?;

                let Some(dtype) = candle_type(device, precision) else { continue };
                let (x, weight, slope) =
                    (x.to_dtype(dtype)?, weight.to_dtype(dtype)?, slope.to_dtype(dtype)?);
                let pairs = [(x.clone(), weight.t()?), (slope.clone(), weight), (slope.t()?, x)];
                let multiply = || {
                    pairs[..products].iter().map(|(a, b)| candle_product(a, b, precision)).collect()
                };
                lab.measure(&case, "candle", &mut Called::new(device, multiply))?;
            }
        }
    }
    for precision in precisions.into_iter().filter(|&x| candle_type(device, x).is_none()) {
        lab.find(&format!("candle has no {precision} product here"));
    }
    Ok(())
}

/// One after another, a GPU's kernels would take longer to compile than to time.
fn precompile(backend: &Backend, shapes: &[[usize; 3]], precisions: &[Precision]) -> Result<()> {
    let mut steps = Vec::new();
    for &[rows, depth, cols] in shapes {
        let [x, weight, slope] =
            [[rows, depth], [cols, depth], [rows, cols]].map(|x| zeros(&x, backend.device()));
        let results = recorded([&x?, &weight?, &slope?]);
        for (_, products) in PASSES {
            let updates = stores(backend, &results[..products])?;
            steps.extend(precisions.iter().map(|&x| (backend.with_precision(x), updates.clone())));
        }
    }
    Ok(steps
        .par_iter()
        .try_for_each(|(backend, updates)| Step::precompile(backend, &[], updates))?)
}

/// The output, and the gradients of the input and the weights.
fn recorded(operands: [&Data; 3]) -> [Tensor; 3] {
    let [x, weight, slope] = operands.map(|values| Tensor::from_candle(values.clone()));
    [x.matmul(&weight.t()), slope.matmul(&weight), slope.t().matmul(&x)]
}

/// Row-major operands. `slope` is the gradient of the output.
struct Layer {
    shape: [usize; 3],
    x: Vec<f32>,
    weight: Vec<f32>,
    slope: Vec<f32>,
}

impl Layer {
    fn random(shape @ [rows, depth, cols]: [usize; 3]) -> Self {
        let (x, weight) = (noise(rows * depth, 0), noise(cols * depth, 1));
        Self { shape, x, weight, slope: noise(rows * cols, 2) }
    }

    fn case(&self, pass: &str, products: usize, precision: Precision) -> Case {
        let [rows, depth, cols] = self.shape;
        let len = [self.slope.len(), self.x.len(), self.weight.len()][..products].iter().sum();
        let reference = Reference::sampled(len, 100, |at| self.result(at)).rounded_to(precision);
        let size = rows * depth * cols;
        let amount = Amount::Flops((2 * products * size) as f64, precision);
        let case = Case::new(&format!("{precision} {pass}"), size, amount, reference);
        Case { shape: Some(format!("{rows}x{depth}x{cols}")), ..case }
    }

    /// An element of the three results, joined.
    fn result(&self, at: usize) -> f64 {
        let Self { shape: [_, depth, cols], ref x, ref weight, ref slope } = *self;
        let dot = |a: &mut dyn Iterator<Item = &f32>, b: &[f32], step| {
            a.zip(b.iter().step_by(step)).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
        };
        let place = |at: usize| (at / depth, at % depth);
        if let Some((col, k)) = at.checked_sub(slope.len() + x.len()).map(place) {
            dot(&mut slope[col..].iter().step_by(cols), &x[k..], depth)
        } else if let Some((row, k)) = at.checked_sub(slope.len()).map(place) {
            dot(&mut slope[row * cols..][..cols].iter(), &weight[k..], depth)
        } else {
            dot(&mut x[at / cols * depth..][..depth].iter(), &weight[at % cols * depth..], 1)
        }
    }
}
