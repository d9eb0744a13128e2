//! Every op, layer and loss against the values that `tests/reference/ops.py` stored.

use std::collections::BTreeMap;

use rushlight::nn::loss::{self, CrossEntropy};
use rushlight::nn::{self, Activation, Linear, Module, Parameters, Pass, Residual, Sequential};
use rushlight::{Backend, Data, Step, Tensor, Variable, grad};

use crate::support::{every_backend, name, reference, relative_error};

const FILE: &[u8] = include_bytes!("../reference/ops.safetensors");
/// Tensors with this many rows are fed, in a batch that has room for more.
const ROWS: usize = 5;
const BATCH: usize = 8;

type Function = fn(&[Tensor], &Parameters) -> Tensor;

fn training(layer: Result<impl Module, rushlight::GraphError>, x: &[Tensor]) -> Tensor {
    layer.unwrap().forward(&x[0], &mut Pass::training())
}

fn activation(which: Activation, x: &[Tensor]) -> Tensor {
    training(Ok(which), x)
}

const UNARY: &[(&str, Function)] = &[
    ("neg", |x, _| -&x[0]),
    ("exp", |x, _| x[0].exp()),
    ("cos", |x, _| x[0].cos()),
    ("erf", |x, _| x[0].erf()),
    ("floor", |x, _| x[0].floor()),
    ("square", |x, _| x[0].square()),
    ("sqrt", |x, _| x[0].sqrt()),
    ("log", |x, _| x[0].log()),
    ("log1p", |x, _| x[0].log1p()),
    ("abs", |x, _| x[0].abs()),
    ("sign", |x, _| x[0].sign()),
    ("whole powers", |x, _| x[0].pow(3.0) + (x[0].square() + 1.0).pow(-2.0)),
    ("other powers", |x, _| x[0].pow(1.5) + x[0].pow(-0.3)),
    ("clamp", |x, _| x[0].clamp(-1.0, 0.5)),
    ("detach", |x, _| &x[0] * x[0].detach()),
    ("own gradient", |x, _| x[0].floor().with_gradient(&[&x[0]], |x, _, g| vec![g * &x[0] * 2.0])),
];

const ACTIVATIONS: &[(&str, Function)] = &[
    ("relu", |x, _| activation(Activation::Relu, x)),
    ("leaky_relu", |x, _| activation(Activation::LeakyRelu, x)),
    ("elu", |x, _| activation(Activation::Elu, x)),
    ("selu", |x, _| activation(Activation::Selu, x)),
    ("gelu", |x, _| activation(Activation::Gelu, x)),
    ("silu", |x, _| activation(Activation::Silu, x)),
    ("mish", |x, _| activation(Activation::Mish, x)),
    ("softplus", |x, _| activation(Activation::Softplus, x)),
    ("tanh", |x, _| activation(Activation::Tanh, x)),
    ("sigmoid", |x, _| activation(Activation::Sigmoid, x)),
    ("sin", |x, _| activation(Activation::Sine, x)),
];

const BINARY: &[(&str, Function)] = &[
    ("add", |x, _| &x[0] + &x[1]),
    ("sub", |x, _| &x[0] - &x[1]),
    ("mul", |x, _| &x[0] * &x[1]),
    ("div", |x, _| &x[0] / &x[1]),
    ("gt", |x, _| x[0].gt(&x[1])),
    ("lt", |x, _| x[0].lt(&x[1])),
    ("ge", |x, _| x[0].ge(&x[1])),
    ("le", |x, _| x[0].le(&x[1])),
    ("eq", |x, _| x[0].eq(&x[1])),
    ("ne", |x, _| x[0].ne(&x[1])),
    ("maximum", |x, _| x[0].maximum(&x[1])),
    ("minimum", |x, _| x[0].minimum(&x[1])),
    ("where", |x, _| x[0].gt(0.0).select(&x[0], &x[1])),
];

const REDUCTIONS: &[(&str, Function)] = &[
    ("sum", |x, _| x[0].sum([0, 2])),
    ("mean", |x, _| x[0].mean_keepdim(1)),
    ("max", |x, _| x[0].max(-1)),
    ("min", |x, _| x[0].min(0)),
    ("var", |x, _| x[0].var(0)),
    ("logsumexp", |x, _| x[0].logsumexp([1, 2])),
    ("argmax", |x, _| x[0].argmax(1)),
    ("softmax", |x, _| x[0].softmax(-1)),
    ("softmax of rows", |x, _| x[0].softmax(0)),
    ("log_softmax", |x, _| x[0].log_softmax(1)),
];

const VIEWS: &[(&str, Function)] = &[
    ("reshape", |x, _| x[0].reshape(&[4, 6]).unsqueeze(-1)),
    ("flatten", |x, _| x[0].flatten(1)),
    ("transpose", |x, _| x[0].transpose(1, 2)),
    ("broadcast_to", |x, _| x[0].broadcast_to(&[2, 3, 4])),
    ("slice", |x, _| x[0].slice(1, 1..3).at(2, 2)),
    ("slice of rows", |x, _| x[0].slice(0, 2..)),
    ("cat", |x, _| Tensor::cat(&[x, &x[..1]].concat(), -1)),
    ("stack", |x, _| Tensor::stack(x, 0)),
    ("roll", |x, _| x[0].roll(0, 1).roll(1, -2)),
    ("lookup", |x, _| x[0].lookup(&x[1])),
    ("gather", |x, _| x[0].gather(1, &x[1])),
    ("gather one", |x, _| x[0].gather(1, &x[1])),
];

const PRODUCTS: &[(&str, Function)] = &[
    ("matmul", |x, _| x[0].matmul(&x[1])),
    ("matmul over rows", |x, _| x[0].t().matmul(&x[1])),
    ("matmul of vectors", |x, _| x[1].matmul(&x[0].matmul(&x[1]))),
    ("matmul of a stack", |x, _| x[0].matmul(&x[1])),
    ("matmul of stacks", |x, _| x[0].matmul(&x[1])),
    ("matmul that broadcasts", |x, _| x[0].matmul(&x[1])),
    ("second derivative", |x, _| {
        grad(&x[0].matmul(&x[1]).tanh().sum(..), [&x[0]]).unwrap().remove(0)
    }),
];

const LAYERS: &[(&str, Function)] = &[
    ("Linear", |x, p| training(Linear::new(p, 7, 3), x)),
    ("Linear without bias", |x, p| training(Linear::without_bias(p, 7, 3), x)),
    ("Embedding", |x, p| training(nn::Embedding::new(p, 70, 20), x)),
    ("Periodic", |x, p| training(nn::Periodic::new(p, 3, 4, 1.0), x)),
    ("LayerNorm", |x, p| training(nn::LayerNorm::new(p, 7), x)),
    ("RmsNorm", |x, p| training(nn::RmsNorm::new(p, 7), x)),
    ("BatchNorm", |x, p| training(nn::BatchNorm::new(p, 7), x)),
    ("BatchNorm evaluating", |x, p| {
        nn::BatchNorm::new(p, 7).unwrap().forward(&x[0], &mut Pass::evaluation())
    }),
    ("Dropout evaluating", |x, _| nn::Dropout(0.5).forward(&x[0], &mut Pass::evaluation())),
    ("Residual", |x, p| {
        let (first, last) =
            (Linear::new(&p.at(0), 7, 4).unwrap(), Linear::new(&p.at(2), 4, 7).unwrap());
        training(Ok(Residual(Sequential::new().then(first).then(Activation::Tanh).then(last))), x)
    }),
];

fn cross_entropy(smoothing: f64, x: &[Tensor]) -> Tensor {
    CrossEntropy { smoothing, class_weights: x.get(2).cloned(), row_weights: x.get(3).cloned() }
        .of(&x[0], &x[1])
}

const LOSSES: &[(&str, Function)] = &[
    ("cross_entropy", |x, _| loss::cross_entropy(&x[0], &x[1])),
    ("smoothing", |x, _| cross_entropy(0.2, x)),
    ("class weights", |x, _| cross_entropy(0.0, x)),
    ("row weights", |x, _| cross_entropy(0.1, x)),
    ("binary_cross_entropy", |x, _| loss::binary_cross_entropy(&x[0], &x[1])),
    ("mse", |x, _| loss::mse(&x[0], &x[1])),
    ("mae", |x, _| loss::mae(&x[0], &x[1])),
    ("huber", |x, _| loss::huber(&x[0], &x[1], 1.5)),
    ("quantile", |x, _| loss::quantile(&x[0], &x[1], 0.9)),
];

/// Several cases in one step, which is quicker to compile for a GPU.
#[derive(Default)]
struct Combined {
    data: Vec<(String, Data)>,
    /// What each is, and what it should be.
    outputs: Vec<(String, Tensor, Data)>,
    after: Vec<(Variable, Data)>,
}

impl Combined {
    fn add(&mut self, case: &str, function: Function, stored: &BTreeMap<String, Data>) {
        let mut tensor = |key: String| {
            let (value, name) = (stored.get(&key)?.clone(), format!("{case} {key}"));
            let [ROWS, row @ ..] = value.dims() else { return Some(Tensor::from(value)) };
            let input = Tensor::input(&name, &[&[BATCH], row].concat());
            self.data.push((name, value));
            Some(input)
        };
        let inputs: Vec<_> = (0..).map_while(|index| tensor(format!("input/{index}"))).collect();
        let parameters = Parameters::new(0);
        let output = function(&inputs, &parameters);
        let loss = (&output * tensor("weights".to_owned()).unwrap()).sum(..);
        self.outputs.push((case.to_owned(), output, stored["output"].clone()));

        let mut named: BTreeMap<_, _> =
            inputs.into_iter().enumerate().map(|(i, x)| (i.to_string(), x)).collect();
        for variable in parameters.all() {
            variable.set(stored[&format!("before/{}", variable.name())].clone()).unwrap();
            named.insert(variable.name().to_owned(), (&variable).into());
            self.after
                .push((variable.clone(), stored[&format!("after/{}", variable.name())].clone()));
        }
        for (key, expected) in stored {
            if let Some(wanted) = key.strip_prefix("gradient/") {
                let gradient = grad(&loss, [&named[wanted]]).unwrap().remove(0);
                self.outputs.push((format!("{case} {key}"), gradient, expected.clone()));
            }
        }
    }

    fn check(self, backend: &Backend) {
        let outputs: Vec<_> = self.outputs.iter().map(|output| output.1.clone()).collect();
        let data: Vec<_> = self.data.iter().map(|(name, value)| (name.as_str(), value)).collect();
        let results = Step::compile(backend, &outputs, &[]).unwrap().run(&data).unwrap();
        let outputs =
            self.outputs.into_iter().zip(results).map(|((what, _, want), got)| (what, got, want));
        let after =
            self.after.into_iter().map(|(x, want)| (x.name().to_owned(), x.value().unwrap(), want));
        for (what, got, want) in outputs.chain(after) {
            let got = if got.rank() > want.rank() { got.squeeze(0).unwrap() } else { got };
            let error = relative_error(&got, &want, 1e-30);
            assert!(error < 1e-5, "{} {what}: the relative error is {error:e}", name(backend));
        }
    }
}

macro_rules! groups {
    ($($test:ident: $cases:ident,)*) => {
        $(#[test]
        fn $test() {
            let stored = reference(FILE);
            for backend in every_backend() {
                let mut combined = Combined::default();
                $cases.iter().for_each(|&(case, function)| combined.add(case, function, &stored[case]));
                combined.check(&backend);
            }
        })*

        #[test]
        fn every_stored_case_is_checked() {
            assert_eq!([$($cases),*].concat().len(), reference(FILE).len());
        }
    };
}

groups! {
    unary: UNARY,
    activations: ACTIVATIONS,
    binary: BINARY,
    reductions: REDUCTIONS,
    views: VIEWS,
    products: PRODUCTS,
    layers: LAYERS,
    losses: LOSSES,
}
