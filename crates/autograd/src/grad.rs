//! Reverse-mode differentiation: one walk over the graph, and one rule for each op.
//!
//! Gradients are ordinary tensors, so they can be differentiated, fused and compiled in turn.

use std::collections::{HashMap, HashSet};
use std::f64::consts::FRAC_2_SQRT_PI;

use crate::graph::{NodeId, Op, Primitive, Reduction, topological_order};
use crate::{Error, Result, Tensor};

/// The gradient of the scalar `loss` with respect to each of `wanted`: zeros for one that the loss
/// does not depend on.
#[track_caller]
pub fn grad<'a>(
    loss: &Tensor,
    wanted: impl IntoIterator<Item = &'a Tensor>,
) -> Result<Vec<Tensor>> {
    let order = topological_order([loss])?;
    if loss.element_count() != 1 {
        let reason = format!("the loss is {:?}: take its sum or mean", loss.shape());
        return Err(Error::invalid("grad", reason));
    }
    let wanted: Vec<_> = wanted.into_iter().collect();
    wanted.iter().try_for_each(|tensor| tensor.check())?;

    // Only gradients that lead to a wanted tensor are built.
    let mut needed: HashSet<NodeId> = wanted.iter().map(|tensor| tensor.id()).collect();
    for tensor in &order {
        if tensor.0.inputs.iter().any(|input| needed.contains(&input.id())) {
            needed.insert(tensor.id());
        }
    }

    let mut gradients = HashMap::from([(loss.id(), stretch(&1.0.into(), loss))]);
    for output in order.iter().rev() {
        let Some(gradient) = gradients.get(&output.id()).cloned() else { continue };
        let inputs = output.0.inputs.iter().enumerate();
        for (index, input) in inputs.filter(|(_, input)| needed.contains(&input.id())) {
            let Some(part) = rule(output, index, &gradient) else { continue };
            part.check()?;
            let part = unbroadcast(part, input);
            gradients.entry(input.id()).and_modify(|sum| *sum = &*sum + &part).or_insert(part);
        }
    }

    let of = |x: &Tensor| gradients.get(&x.id()).cloned().unwrap_or(stretch(&0.0.into(), x));
    Ok(wanted.into_iter().map(of).collect())
}

/// What the gradient `g` of `y` contributes to that of `y`'s input number `index`.
fn rule(y: &Tensor, index: usize, g: &Tensor) -> Option<Tensor> {
    let x = &y.0.inputs;
    Some(match y.0.op {
        Op::Pointwise(primitive) => return pointwise_rule(primitive, x, y, index, g),
        Op::Matmul if index == 0 => g.product(&x[1].t()),
        Op::Matmul => x[0].t().product(g),
        Op::Reduce(Reduction::Sum) => stretch(g, &x[0]),
        Op::Reduce(Reduction::Max) => {
            let winners = x[0].eq(y);
            g / unbroadcast(winners.clone(), y) * winners
        }
        Op::Reshape => g.regroup(x[0].0.axes.clone()),
        Op::Transpose(a, b) => g.swap(a, b),
        Op::Broadcast => g.clone(),
        Op::Slice { axis, start } => {
            let after = x[0].shape()[axis] - start - g.shape()[axis];
            let zeros = |size| (size > 0).then(|| Tensor::from(0.0).stretch(g.resized(axis, size)));
            let parts = [zeros(start), Some(g.clone()), zeros(after)];
            Tensor::join(&parts.iter().flatten().collect::<Vec<_>>(), axis)
        }
        Op::Concat(axis) => {
            let start = x[..index].iter().map(|part| part.shape()[axis]).sum();
            g.cut(axis, start, x[index].shape()[axis])
        }
        Op::Lookup if index == 0 => g.scatter(&x[1], &x[0]),
        Op::Scatter if index == 0 => g.lookup(&x[1]),
        Op::Update(_) if index == 0 => g.clone(),
        Op::Custom(ref rule) if index > 0 => {
            let gradients = rule.0(&x[1..], y, g);
            let missing =
                || Error::invalid("with_gradient", "the rule gives too few gradients".into());
            let gradient = gradients.into_iter().nth(index - 1).unwrap_or_else(|| missing().into());
            if gradient.shape() == x[index].shape() {
                gradient
            } else {
                gradient + stretch(&0.0.into(), &x[index])
            }
        }
        Op::Lookup
        | Op::Scatter
        | Op::Update(_)
        | Op::Custom(_)
        | Op::Detach
        | Op::SumOverRanks(_)
        | Op::Invalid(_)
        | Op::Literal(_)
        | Op::Stored(_)
        | Op::Input(_)
        | Op::Step
        | Op::LiveRows
        | Op::Arange
        | Op::Random(_) => return None,
    })
}

/// Rules use the output `y` where they can, since the next layer keeps that anyway.
fn pointwise_rule(
    primitive: Primitive,
    x: &[Tensor],
    y: &Tensor,
    index: usize,
    g: &Tensor,
) -> Option<Tensor> {
    use Primitive::*;
    Some(match (primitive, index) {
        (Identity | Add, _) | (Sub, 0) => g.clone(),
        (Neg | Sub, _) => -g,
        (Mul, _) => g * &x[1 - index],
        (Div, 0) => g / &x[1],
        (Div, _) => -(g * y) / &x[1],
        (Sqrt, _) => g * 0.5 / y,
        (Exp, _) => g * y,
        (Log, _) => g / &x[0],
        (Sin, _) => g * x[0].cos(),
        (Cos, _) => -(g * x[0].sin()),
        (Tanh, _) => g * (1.0 - y.square()),
        (Sigmoid, _) => g * (y * (1.0 - y)),
        (Erf, _) => g * ((-x[0].square()).exp() * FRAC_2_SQRT_PI),
        (Relu, _) => y.gt(0.0).select(g, 0.0),
        (Select, 1) => x[0].select(g, 0.0),
        (Select, 2) => x[0].select(0.0, g),
        (Select | Greater | Equal | Floor, _) => return None,
    })
}

/// Sums `part` over the axes along which `input` was repeated.
fn unbroadcast(part: Tensor, input: &Tensor) -> Tensor {
    if part.shape() == input.shape() {
        return part;
    }
    let added = part.shape().len() - input.shape().len();
    let repeated = |&axis: &usize| axis < added || input.shape()[axis - added] < part.shape()[axis];
    let axes: Vec<_> = (0..part.shape().len()).filter(repeated).collect();
    part.reduce(Reduction::Sum, &axes).regroup(input.0.axes.clone())
}

fn stretch(tensor: &Tensor, model: &Tensor) -> Tensor {
    tensor.stretch(model.0.axes.clone())
}
