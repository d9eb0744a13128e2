//! Amdahl's law on a real job: make a table, gather two pairs of matrices from its rows, multiply
//! each pair, and multiply the two results. Only the products can leave the host's one thread.

use candle_core::{DType, Device, Tensor as Data};
use rushlight_autograd::random::Key;
use rushlight_autograd::{Precision, Variable};
use rushlight_engine::{Backend, DeviceChoice, probe};
use rushlight_train::Result;

use crate::clock::time;
use crate::lab::{Amount, Case, Lab, threads};
use crate::random::fill;
use crate::reference::Reference;
use crate::trials::{Called, Stepped};

const SIDE: usize = 1500;

type Engine<T> = rushlight_engine::Result<T>;

/// The seconds of each stage. There are two gathers, and two products of a `pair`.
#[derive(Clone, Copy)]
struct Stages {
    initialise: f64,
    gather: f64,
    pair: f64,
    last: f64,
}

impl Stages {
    fn in_turn(self) -> f64 {
        self.initialise + 2.0 * (self.gather + self.pair) + self.last
    }

    fn overlapped(self) -> f64 {
        self.initialise + self.gather + self.pair + self.last
    }

    /// The gain from products that take no time.
    fn bound(self) -> f64 {
        self.in_turn() / Self { pair: 0.0, last: 0.0, ..self }.in_turn()
    }
}

pub fn run(lab: &mut Lab) -> Result<()> {
    let (side, backend) =
        (SIDE.min(lab.settings.size.isqrt()), lab.backend.with_precision(Precision::F32));
    // The CPU's other cores stand in for a device.
    let host_threads = if backend.device().is_cpu() { 1 } else { backend.threads() };
    let host = Backend::new(DeviceChoice::Cpu)?.with_threads(host_threads);
    let (table, duration) = (initialise(side), lab.settings.duration);
    let pair = gather(&table, side, 0)?;
    let seconds = |work: &mut dyn FnMut() -> Engine<()>| -> Result<f64> {
        work()?;
        Ok(time(duration, |times| Ok((0..times).try_for_each(|_| work())?))?.median)
    };
    let timed = |backend: &Backend| -> Result<_> {
        let mut product = Product::new(backend, side)?;
        Ok((seconds(&mut || product.of(pair.clone()).map(drop))?, product))
    };

    let (product, mut on_host) = timed(&host)?;
    let plain = Stages {
        initialise: seconds(&mut || {
            std::hint::black_box(initialise(side));
            Ok(())
        })?,
        gather: seconds(&mut || gather(&table, side, 0).map(drop))?,
        pair: product,
        last: product,
    };
    let mut case = Case::new("", side, Amount::None, reference(&table, side)?);
    case.amount = Amount::Flops(6.0 * side.pow(3) as f64, Precision::F32);
    let mut measure =
        |lab: &mut Lab, name: &str, model: f64, job: &mut dyn FnMut() -> Engine<Data>| {
            case.name = name.to_owned();
            let measured =
                lab.measure(&case, "job", &mut Called::new(&Device::Cpu, || Ok(vec![job()?])))?;
            measured.model_us = Some(model * 1e6);
            Result::<_>::Ok(measured.us)
        };
    let base =
        measure(lab, "all on the CPU", plain.in_turn(), &mut || in_turn(side, &mut on_host))?;
    lab.find(&format!(
        "on {} of the CPU, products that took no time would gain {:.2} times",
        threads(host_threads),
        plain.bound()
    ));
    let mut compare = |lab: &mut Lab, name, model: f64, job: &mut dyn FnMut() -> Engine<Data>| {
        let (gain, law) = (base / measure(lab, name, model, job)?, plain.in_turn() / model);
        lab.find(&format!("{name}: {gain:.2} times as fast, and Amdahl's law predicts {law:.2}"));
        Result::<_>::Ok(())
    };

    let (product, mut whole) = timed(&backend)?;
    let offloaded = Stages { pair: product, last: product, ..plain };
    compare(lab, "products offloaded", offloaded.in_turn(), &mut || in_turn(side, &mut whole))?;

    let [first, second] = probe::halves(&backend)?;
    let ((pair, mut first), mut second) = (timed(&first)?, Product::new(&second, side)?);
    compare(lab, "halves overlapped", Stages { pair, ..offloaded }.overlapped(), &mut || {
        overlapped(side, [&mut first, &mut second], &mut whole)
    })
}

fn in_turn(side: usize, product: &mut Product) -> Engine<Data> {
    let table = initialise(side);
    let halves = [product.of(gather(&table, side, 0)?)?, product.of(gather(&table, side, 1)?)?];
    product.of(halves)
}

fn overlapped(side: usize, [first, second]: [&mut Product; 2], last: &mut Product) -> Engine<Data> {
    let table = initialise(side);
    let (first, second) = std::thread::scope(|scope| {
        let second = scope.spawn(|| second.of(gather(&table, side, 1)?));
        let first = gather(&table, side, 0).and_then(|pair| first.of(pair));
        (first, second.join().expect("a half does not panic"))
    });
    last.of([first?, second?])
}

fn initialise(side: usize) -> Vec<f32> {
    let mut table = vec![0.0; side * side];
    fill(&mut table, 0, 0);
    table
}

/// Two matrices, each of the table's rows in its own order.
fn gather(table: &[f32], side: usize, half: u32) -> Engine<[Data; 2]> {
    let matrix = |stream| {
        let mut rows: Vec<_> = table.chunks(side).collect();
        Key::new(0, 0, stream).shuffle(&mut rows);
        Data::from_vec(rows.concat(), (side, side), &Device::Cpu)
    };
    Ok([matrix(2 * half)?, matrix(2 * half + 1)?])
}

/// A few elements of `(A B) (C D)`, each as a row of `A B` times a column of `C D`.
fn reference(table: &[f32], side: usize) -> Result<Reference> {
    let matrices = [gather(table, side, 0)?, gather(table, side, 1)?].concat();
    let matrices =
        matrices.iter().map(|x| x.to_dtype(DType::F64)).collect::<Result<Vec<_>, _>>()?;
    let element = |at: usize| {
        let row = matrices[0].narrow(0, at / side, 1)?.matmul(&matrices[1])?;
        let column = matrices[2].matmul(&matrices[3].narrow(1, at % side, 1)?.contiguous()?)?;
        row.matmul(&column)?.sum_all()?.to_scalar()
    };
    let reference = Reference::sampled(side * side, 14, |at| element(at).unwrap_or(f64::NAN));
    Ok(reference.rounded_to(Precision::F32))
}

/// A product on some device, of matrices that start and end on the host.
struct Product {
    factors: [Variable; 2],
    step: Stepped,
}

impl Product {
    fn new(backend: &Backend, side: usize) -> Result<Self> {
        let zeros = Data::zeros((side, side), DType::F32, &Device::Cpu)?;
        let factors = [Variable::new("left", zeros.clone())?, Variable::new("right", zeros)?];
        Ok(Self { step: Stepped::storing(backend, &[factors[0].matmul(&factors[1])])?, factors })
    }

    fn of(&mut self, pair: [Data; 2]) -> Engine<Data> {
        let inputs: Vec<_> = self.factors.iter().cloned().zip(pair).collect();
        Ok(self.step.round_trip(&inputs)?.reshape(self.factors[0].shape())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amdahl_on_a_job_of_190_seconds() {
        let plain = Stages { initialise: 2.0, gather: 4.0, pair: 60.0, last: 60.0 };
        let fast = Stages { pair: 0.6, last: 0.6, ..plain };
        let gains = [fast.in_turn(), fast.overlapped()].map(|x| [x, plain.in_turn() / x]);
        assert_eq!(plain.bound(), 19.0);
        assert_eq!(format!("{gains:.1?}"), "[[11.8, 16.1], [7.2, 26.4]]");
    }
}
