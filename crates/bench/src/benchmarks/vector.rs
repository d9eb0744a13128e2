//! Pointwise ops, whose cost is moving their operands.

use candle_core::{Device, Tensor as Data};
use rushlight_autograd::{Tensor, Variable};
use rushlight_engine::Backend;
use rushlight_train::Result;

use crate::Measurement;
use crate::lab::{Amount, Case, Lab, threads};
use crate::random::noise;
use crate::reference::Reference;
use crate::trials::{Called, Stepped};

const ON_DEVICE: &str = "rushlight";
const WITH_COPIES: &str = "with copies";
/// By this many elements the copies have reached their full rate.
const LONGEST_ROUND_TRIP: usize = 16_000_000;

/// A function of `x` and `y`, as each party writes it.
struct Op {
    name: &'static str,
    operands: usize,
    /// Whether the result replaces `x`.
    in_place: bool,
    ours: fn(&Tensor, &Tensor) -> Tensor,
    candle: fn(&Data, &Data) -> candle_core::Result<Data>,
    exact: fn(f64, f64) -> f64,
}

const OPS: [Op; 4] = [
    Op {
        name: "increment",
        operands: 1,
        in_place: true,
        ours: |x, _| x + 1.0,
        candle: |x, _| x + 1.0,
        exact: |x, _| x + 1.0,
    },
    Op {
        name: "add",
        operands: 2,
        in_place: false,
        ours: |x, y| x + y,
        candle: |x, y| x + y,
        exact: |x, y| x + y,
    },
    Op {
        name: "saxpy",
        operands: 2,
        in_place: true,
        ours: |x, y| y * 0.3 + x,
        candle: |x, y| y * 0.3 + x,
        exact: |x, y| y * 0.3 + x,
    },
    Op {
        name: "chain",
        operands: 2,
        in_place: false,
        ours: |x, y| (x * y + 1.0).relu() * x - y,
        candle: |x, y| ((x * y)? + 1.0)?.relu()? * x - y,
        exact: |x, y| (x * y + 1.0).max(0.0) * x - y,
    },
];

pub fn run(lab: &mut Lab) -> Result<()> {
    let backend = lab.backend;
    let (device, mut ways) = (backend.device(), vec![(ON_DEVICE.to_owned(), backend.clone())]);
    if device.is_cpu() {
        ways = [1, backend.threads()]
            .map(|count| (threads(count), backend.with_threads(count)))
            .into();
        ways.dedup_by(|a, b| a.0 == b.0);
    }
    for size in lab.sizes(usize::MAX) {
        let on_host = |stream| Data::from_vec(noise(size, stream), size, &Device::Cpu);
        let host = [on_host(0)?, on_host(1)?];
        let [x, y] = [host[0].to_device(device)?, host[1].to_device(device)?];
        let element = |which: usize, at| host[which].get(at).and_then(|x| x.to_scalar::<f32>());
        let element = |which, at| element(which, at).map_or(f64::NAN, f64::from);
        for op in &OPS {
            let reference =
                Reference::sampled(size, 1000, |at| (op.exact)(element(0, at), element(1, at)));
            let bytes = (op.operands + 1) * size * size_of::<f32>();
            let case = Case::new(op.name, size, Amount::Bytes(bytes), reference);
            for (way, backend) in &ways {
                let (mut step, variables) = compile(backend, op, [&x, &y])?;
                lab.measure(&case, way, &mut step)?;
                if !device.is_cpu() && size <= LONGEST_ROUND_TRIP {
                    let inputs: Vec<_> =
                        variables.into_iter().zip(host.clone()).take(op.operands).collect();
                    let round_trip = || Ok(vec![step.round_trip(&inputs)?]);
                    lab.measure(&case, WITH_COPIES, &mut Called::new(device, round_trip))?;
                }
            }
            lab.measure(
                &case,
                "candle",
                &mut Called::new(device, || Ok(vec![(op.candle)(&x, &y)?])),
            )?;
        }
    }
    if !device.is_cpu() {
        compare_with_cpu(lab);
    }
    Ok(())
}

fn compile(backend: &Backend, op: &Op, [x, y]: [&Data; 2]) -> Result<(Stepped, [Variable; 2])> {
    let (x, y) = (Variable::new("x", x.clone())?, Variable::new("y", y.clone())?);
    let step = match (op.ours)(&x, &y) {
        result if op.in_place => Stepped::updating(backend, &[(x.clone(), result)])?,
        result => Stepped::storing(backend, &[result])?,
    };
    Ok((step, [x, y]))
}

fn compare_with_cpu(lab: &mut Lab) {
    if !lab.section.measurements.iter().any(|x| x.device == "cpu") {
        return lab.find("the size at which it wins needs the CPU too: leave out --device");
    }
    for op in &OPS {
        let all = lab.section.measurements.iter().filter(|x| x.name == op.name);
        let best_on_cpu = |size| {
            let times = all.clone().filter(|x| x.device == "cpu" && x.size == size).map(|x| x.us);
            times.fold(f64::INFINITY, f64::min)
        };
        let verdict = |way: &str| {
            let own = all.clone().filter(|x| x.device == lab.info.device && x.way == way);
            let gain = |x: &Measurement| (x.size as f64, best_on_cpu(x.size) / x.us);
            match crossover(&own.map(gain).collect::<Vec<_>>()) {
                Some(size) => format!("from about {} elements", two_digits(size)),
                None => "at none of these sizes".to_owned(),
            }
        };
        let (alone, with_copies) = (verdict(ON_DEVICE), verdict(WITH_COPIES));
        lab.find(&format!("{} beats the CPU {alone}, and with the copies {with_copies}", op.name));
    }
}

/// The size from which the gain stays above 1, between points that are joined on log scales.
fn crossover(gains: &[(f64, f64)]) -> Option<f64> {
    let Some(last_loss) = gains.iter().rposition(|&(_, gain)| gain <= 1.0) else {
        return Some(gains.first()?.0);
    };
    let ((small, loss), (large, gain)) = (gains[last_loss], *gains.get(last_loss + 1)?);
    Some(small * (large / small).powf(loss.ln() / (loss / gain).ln()))
}

fn two_digits(size: f64) -> f64 {
    let unit = 10_f64.powf(size.log10().floor() - 1.0);
    (size / unit).round() * unit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crossover_is_where_the_gain_last_passes_one() {
        let rounded = |gains| crossover(gains).map(two_digits);
        assert_eq!(rounded(&[(10.0, 2.0), (100.0, 0.5), (10_000.0, 2.0)]), Some(1000.0));
        assert_eq!(rounded(&[(10.0, 2.0), (100.0, 3.0)]), Some(10.0));
        assert_eq!(rounded(&[(10.0, 2.0), (100.0, 0.9)]), None);
    }
}
