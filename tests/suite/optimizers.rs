//! Every optimiser and schedule against the 20 steps that `tests/reference/optimizers.py` stored.

use rushlight::nn::{
    Adam, AdamW, Average, Linear, Module, Muon, Optimizer, Parameters, Pass, RmsProp, Sgd, loss,
    schedule,
};
use rushlight::{Order, Step, Tensor};

use crate::support::{assert_close, every_backend, name, reference};

const FILE: &[u8] = include_bytes!("../reference/optimizers.safetensors");
const STEPS: usize = 20;

fn check(
    case: &str,
    optimizer: impl for<'a> Fn(&'a Parameters, &'a Average) -> Box<dyn Optimizer + 'a>,
) {
    let stored = reference(FILE);
    let start = &stored["start"];
    for backend in every_backend() {
        let (parameters, pass) = (Parameters::new(0), &mut Pass::training());
        let hidden = Linear::new(&parameters.at(0), 6, 19)
            .unwrap()
            .forward(&Tensor::input("x", &[30, 6]), pass);
        let output = Linear::new(&parameters.at(2), 19, 4).unwrap().forward(&hidden.tanh(), pass);
        parameters.all().iter().for_each(|x| x.set(start[x.name()].clone()).unwrap());
        let average = match case {
            "uniform average" => Average::uniform(&parameters, 5),
            _ => Average::exponential(&parameters, 0.9),
        };
        let (average, loss) = (average.unwrap(), loss::mse(&output, &Tensor::input("y", &[30, 4])));
        let updates = optimizer(&parameters, &average).minimize(&loss, &parameters).unwrap();

        let order = Order::new((0..30).cycle().take(30 * STEPS).collect(), &backend).unwrap();
        let data = [("x", &start["x"]), ("y", &start["y"])];
        Step::compile(&backend, &[], &updates).unwrap().run_in_order(&data, &order).unwrap();
        if case.ends_with("average") {
            average.swap().unwrap();
        }
        for x in parameters.all() {
            assert_close(
                &x.value().unwrap(),
                &stored[case][x.name()],
                2e-5,
                &format!("{} {case} {}", name(&backend), x.name()),
            );
        }
    }
}

#[test]
fn sgd() {
    check("sgd", |_, _| Box::new(Sgd::new(0.3)));
    check("momentum", |_, _| Box::new(Sgd { momentum: 0.9, weight_decay: 0.01, ..Sgd::new(0.1) }));
    check("nesterov", |_, _| Box::new(Sgd { momentum: 0.8, nesterov: true, ..Sgd::new(0.1) }));
}

#[test]
fn adam_and_rmsprop() {
    check("adam", |_, _| {
        Box::new(Adam { betas: (0.8, 0.95), weight_decay: 0.1, ..Adam::new(0.01) })
    });
    check("adamw", |_, _| Box::new(AdamW::new(0.01)));
    check("rmsprop", |_, _| Box::new(RmsProp::new(0.01)));
    check("rmsprop with momentum", |_, _| {
        Box::new(RmsProp { momentum: 0.5, weight_decay: 0.1, ..RmsProp::new(0.003) })
    });
}

#[test]
fn muon() {
    check("muon", |_, _| Box::new(Muon::new(0.02)));
}

#[test]
fn groups_clipping_and_averages() {
    check("groups", |all, _| {
        Box::new(AdamW::new(0.01).with_group(|x| all.at(2).contains(x), Sgd::new(0.3)))
    });
    check("clipped", |_, _| Box::new(Sgd::new(0.3).clipped(0.25)));
    check("exponential average", |_, average| Box::new(Sgd::new(0.3).averaged(average)));
    check("uniform average", |_, average| Box::new(Sgd::new(0.3).averaged(average)));
}

#[test]
fn schedules() {
    let steps = STEPS as u64;
    let (names, rates): (Vec<_>, Vec<_>) = [
        ("constant", schedule::constant(0.5)),
        ("cosine", schedule::cosine(0.5, steps)),
        ("warm_up", schedule::warm_up(6) * 0.5),
        ("one_cycle", schedule::one_cycle(0.5, steps)),
        ("step_decay", schedule::step_decay(0.5, 3, 0.7)),
        ("from_fn", schedule::from_fn(steps, |step| 0.5 / (1 + step % 7) as f64)),
    ]
    .into_iter()
    .unzip();
    let stored = &reference(FILE)["schedule"];
    for backend in every_backend() {
        for (schedule, rates) in
            names.iter().zip(Step::compile(&backend, &rates, &[]).unwrap().repeat(STEPS).unwrap())
        {
            assert_close(
                &rates,
                &stored[*schedule],
                1e-6,
                &format!("{} {schedule}", name(&backend)),
            );
        }
    }
}
