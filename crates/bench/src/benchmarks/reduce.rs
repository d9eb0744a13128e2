//! Sums and maxima as trees, against a loop that takes one term at a time.

use candle_core::Tensor as Data;
use rushlight_autograd::Tensor;
use rushlight_engine::probe::Probe;
use rushlight_train::Result;

use crate::lab::{Amount, Case, Lab};
use crate::random::{indices, noise};
use crate::reference::Reference;
use crate::trials::{Called, Stepped};

const TREE: &str = "tree";
/// A GPU's single thread takes too long beyond this.
const LONGEST_GPU_LOOP: usize = 1_000_000;

struct Op {
    name: &'static str,
    most_terms: usize,
    ours: fn(&Tensor) -> Tensor,
    candle: fn(&Data) -> candle_core::Result<Data>,
    serial: Probe<'static>,
    reference: fn(&[f32]) -> Reference,
}

const OPS: [Op; 2] = [
    Op {
        name: "sum",
        most_terms: usize::MAX,
        ours: |x| x.sum(0),
        candle: Data::sum_all,
        serial: Probe::SerialSum,
        reference: Reference::sum,
    },
    Op {
        name: "argmax",
        // A position must be exact in f32.
        most_terms: 16_000_000,
        ours: |x| x.argmax(0),
        candle: |x| x.argmax(0),
        serial: Probe::SerialArgmax,
        reference: |terms| Reference::exact(winner(terms.len())),
    },
];

pub fn run(lab: &mut Lab) -> Result<()> {
    let (backend, mut cases) = (lab.backend, Vec::new());
    for op in &OPS {
        for size in lab.sizes(op.most_terms) {
            let mut terms = noise(size, 0);
            terms[winner(size)] = 2.0;
            let amount = Amount::Bytes(size_of_val(&terms[..]));
            let case = Case::new(op.name, size, amount, (op.reference)(&terms));
            let x = Data::from_slice(&terms, size, backend.device())?;
            let result = (op.ours)(&Tensor::from_candle(x.clone()));
            lab.measure(&case, TREE, &mut Stepped::storing(backend, &[result])?)?;
            let mut candle = Called::new(backend.device(), || Ok(vec![(op.candle)(&x)?]));
            lab.measure(&case, "candle", &mut candle)?;
            if backend.device().is_cpu() || size <= LONGEST_GPU_LOOP {
                cases.push((op, case, terms));
            }
        }
    }

    let lanes = lab.info.lanes.unwrap_or(1)
        * if backend.device().is_cpu() { backend.threads() } else { lab.info.cores.unwrap_or(1) };
    for (op, case, terms) in cases {
        let serial =
            lab.measure(&case, "serial loop", &mut *op.serial.prepare(backend, &terms)?)?;
        // The longest loop comes last, and its time for a round stands.
        let round = serial.us / (case.size - 1) as f64;
        for tree in lab.measured().filter(|x| x.name == op.name && x.way == TREE) {
            tree.model_us = Some(round * rounds(tree.size, lanes) as f64);
        }
    }
    lab.find(&format!(
        "the model is N/P + log2 P - 1 rounds of the serial loop on P = {lanes} lanes, \
         and leaves out memory and launches"
    ));
    Ok(())
}

/// Where the one largest term is put, since ties are broken in different ways.
fn winner(size: usize) -> usize {
    indices(1, size, 1).sum()
}

/// The rounds of a knock-out: each ground thins its own share to one, and then the grounds halve.
fn rounds(teams: usize, grounds: usize) -> usize {
    let grounds = grounds.min(teams / 2).max(1);
    teams.div_ceil(grounds) + grounds.next_power_of_two().ilog2() as usize - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_knock_out_of_1024_teams() {
        assert_eq!([usize::MAX, 32, 1].map(|grounds| rounds(1024, grounds)), [10, 36, 1023]);
    }
}
