//! A network with its loss and data, as the library's users would write it.

use rushlight::candle::Tensor as Data;
use rushlight::nn::{Activation, Mlp, Module, Optimizer, Parameters, Pass, loss};
use rushlight::{Backend, Order, Step, Tensor, grad};
use rushlight_autograd::ranks::{AllReduce, sum_over_ranks};
use rushlight_engine::Updates;

use crate::support::{floats, noise};

pub struct Network {
    pub parameters: Parameters,
    pub loss: Tensor,
    model: Mlp,
    batch: usize,
    x: Data,
    y: Data,
    /// Its rank, if it takes only a share of each batch.
    share: Option<(usize, AllReduce)>,
}

impl Network {
    /// A vector `y` holds classes, and a matrix holds numbers.
    pub fn new(model: &Mlp, parameters: Parameters, batch: usize, x: Data, y: Data) -> Self {
        let input =
            |name, data: &Data| Tensor::input(name, &[&[batch], &data.dims()[1..]].concat());
        let output = model.forward(&input("x", &x), &mut Pass::training());
        let loss = match y.rank() {
            1 => loss::cross_entropy(&output, &input("y", &y)),
            _ => loss::mse(&output, &input("y", &y)),
        };
        Self { parameters, loss, model: model.clone(), batch, x, y, share: None }
    }

    pub fn shared(self, (rank, ranks): (usize, usize), all_reduce: AllReduce) -> Self {
        let own =
            Self::new(&self.model, self.parameters, self.batch.div_ceil(ranks), self.x, self.y);
        Self { batch: self.batch, share: Some((rank, all_reduce)), ..own }
    }

    /// The gradients and then the loss, of the whole batch.
    fn sums(&self) -> Vec<Tensor> {
        let mut parts = grad(&self.loss, self.parameters.all().iter().map(|x| &**x)).unwrap();
        parts.push(self.loss.clone());
        if self.share.is_some() { sum_over_ranks(&parts) } else { parts }
    }

    fn step(&self, backend: &Backend, graph: (Vec<Tensor>, Updates)) -> Step {
        match &self.share {
            Some((rank, sum)) => Step::compile_share(backend, &graph, (*rank, self.batch), sum),
            None => Step::compile(backend, &graph.0, &graph.1),
        }
        .unwrap()
    }

    /// On random rows that make two batches and a short one. One output means regression.
    pub fn random(widths: &[usize], batch: usize, activation: Activation, dropout: f64) -> Self {
        let (rows, outputs) = (2 * batch + batch / 3, widths[widths.len() - 1]);
        let y = match outputs {
            1 => noise(&[rows, 1], 2),
            classes => ((noise(&[rows], 2) + 1.0).unwrap() * (classes as f64 / 2.0))
                .unwrap()
                .floor()
                .unwrap(),
        };
        let parameters = Parameters::new(3);
        let model = Mlp::new(&parameters, widths, activation).unwrap().with_dropout(dropout);
        Self::new(&model, parameters, batch, noise(&[rows, widths[0]], 1), y)
    }

    /// The gradients on the first batch.
    pub fn gradients(&self, backend: &Backend) -> Vec<Data> {
        let mut gradients = self.sums();
        gradients.pop();
        let mut step = self.step(backend, (gradients, vec![]));
        self.run(&mut step, backend, self.batch).iter().map(|x| x.squeeze(0).unwrap()).collect()
    }

    pub fn compile(&self, backend: &Backend, optimizer: &dyn Optimizer) -> Step {
        let mut sums = self.sums();
        let loss = sums.pop().unwrap();
        let gradients: Vec<_> = self.parameters.all().into_iter().zip(sums).collect();
        self.step(backend, (vec![loss], optimizer.updates(&gradients).unwrap()))
    }

    /// The losses of `steps` steps, going round the rows in order.
    pub fn train(&self, backend: &Backend, optimizer: &dyn Optimizer, steps: usize) -> Vec<f32> {
        let mut step = self.compile(backend, optimizer);
        let mut losses = Vec::new();
        while losses.len() < steps {
            let rows = self.x.dims()[0].min((steps - losses.len()) * self.batch);
            losses.extend(floats(&self.run(&mut step, backend, rows)[0]));
        }
        losses
    }

    fn run(&self, step: &mut Step, backend: &Backend, rows: usize) -> Vec<Data> {
        let order = Order::sequential(rows, backend).unwrap();
        step.run_in_order(&[("x", &self.x), ("y", &self.y)], &order).unwrap()
    }
}
