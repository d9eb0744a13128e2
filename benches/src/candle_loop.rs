//! The plain candle-nn loop, with candle's own autograd and AdamW.

use anyhow::Result;
use candle_nn::{AdamW, Module, Optimizer, VarBuilder, VarMap};
use rushlight::candle::DType;
use rushlight::{Backend, Data, Precision};

use crate::{RATE, Run, STEPS, Task};

/// `None` for all but the standard step. candle-nn has no mixed precision.
pub fn prepare(task: &Task, backend: &Backend) -> Result<Option<Run>> {
    let choices = [&task.kind, &task.activation, &task.loss, &task.optimizer];
    if choices != ["mlp", "relu", "cross-entropy", "adamw"]
        || task.dropout > 0.0
        || backend.precision() == Precision::Bf16
    {
        return Ok(None);
    }
    rushlight::candle::cuda::set_gemm_reduced_precision_f32(backend.precision() == Precision::Tf32);
    let (variables, device, batch) = (VarMap::new(), backend.device().clone(), task.batch);
    let builder = VarBuilder::from_varmap(&variables, DType::F32, &device);
    let layer =
        |(index, ends): (usize, &[usize])| candle_nn::linear(ends[0], ends[1], builder.pp(index));
    let layers = task.widths.windows(2).enumerate().map(layer).collect::<Result<Vec<_>, _>>()?;
    let mut optimizer = AdamW::new_lr(variables.all_vars(), RATE)?;
    let (x, y) = task.data(STEPS * batch, backend)?;
    let order = Data::from_iter(
        (0..STEPS * batch).map(|at| (at * 7919 % (STEPS * batch)) as u32),
        &device,
    )?;
    Ok(Some(Box::new(move |steps| {
        for step in 0..steps {
            let rows = order.narrow(0, step % STEPS * batch, batch)?;
            let first = layers[0].forward(&x.index_select(&rows, 0)?)?;
            let logits =
                layers[1..].iter().try_fold(first, |x, layer| layer.forward(&x.relu()?))?;
            optimizer.backward_step(&candle_nn::loss::cross_entropy(
                &logits,
                &y.index_select(&rows, 0)?,
            )?)?;
        }
        Ok(device.synchronize()?)
    })))
}
