//! Runs on a GPU whose data stays on the host: each portion of steps gets its rows just in time.

use candle_core::{Device, Tensor as Data};

use crate::{Inputs, Order, Result, Step};

/// Data on the host that is no larger is copied whole. Larger data goes in portions of half this.
const LARGEST_COPIED: usize = 64 << 20;

/// Whether `data` is better fed to `device` a portion at a time.
pub fn is_needed(data: Inputs, device: &Device) -> bool {
    let is_large = |x: &Data| x.device().is_cpu() && bytes(x) > LARGEST_COPIED;
    !device.is_cpu() && data.iter().any(|(_, values)| is_large(values))
}

fn bytes(values: &Data) -> usize {
    values.elem_count() * values.dtype().size_in_bytes()
}

pub fn row_bytes(all: &Data) -> usize {
    bytes(all) / all.dims()[0]
}

struct Member<'a> {
    step: &'a mut Step,
    /// Of each of the step's inputs.
    data: Vec<Data>,
    rows: Vec<u32>,
    /// Of each output, one for each portion.
    parts: Vec<Vec<Data>>,
}

/// As [`Step::run_members`]. Nothing here waits for the steps, so the next rows come while they run.
pub fn run(members: Vec<(&mut Step, Inputs, &Order)>) -> Result<Vec<Vec<Data>>> {
    let backend = members[0].0.backend().clone();
    let members = members.into_iter().map(|(step, data, order)| {
        let (data, rows) = (step.checked(data, order)?, order.rows.force_contiguous()?.to_vec1()?);
        Ok(Member { step, data, rows, parts: vec![] })
    });
    let mut members = members.collect::<Result<Vec<_>>>()?;
    let step_bytes = |x: &Member| x.data.iter().map(row_bytes).sum::<usize>() * x.step.batch();
    let at_once =
        (LARGEST_COPIED / 2).div_ceil(members.iter().map(step_bytes).sum::<usize>().max(1));
    let longest = members.iter().map(|x| x.rows.len().min(at_once * x.step.batch())).max();
    let in_turn = Order::sequential(longest.unwrap_or(1), &backend)?;

    for portion in 0.. {
        let span = |x: &Member| {
            let [start, end] =
                [portion, portion + 1].map(|at| x.rows.len().min(at * at_once * x.step.batch()));
            start..end
        };
        let mut active: Vec<_> = members.iter_mut().filter(|x| !span(x).is_empty()).collect();
        if active.is_empty() {
            break;
        }
        let wanted = active.iter().flat_map(|x| x.data.iter().map(|all| (all, &x.rows[span(x)])));
        let mut gathered = gather(&wanted.collect::<Vec<_>>(), backend.device())?.into_iter();
        let runs = active.iter_mut().map(|x| {
            let (data, order) =
                (gathered.by_ref().take(x.data.len()).collect(), in_turn.slice(0..span(x).len())?);
            Ok((x.step.prepare(data, &order)?, &mut *x.step))
        });
        let outputs = Step::take_runs(runs.collect::<Result<_>>()?)?;
        for (member, outputs) in active.into_iter().zip(outputs) {
            member.parts.resize(outputs.len(), vec![]);
            member.parts.iter_mut().zip(outputs).for_each(|(parts, output)| parts.push(output));
        }
    }
    let joined =
        |member: Member| member.parts.iter().map(|parts| Ok(Data::cat(parts, 0)?)).collect();
    members.into_iter().map(joined).collect()
}

/// These rows of each tensor, on `device`.
fn gather(wanted: &[(&Data, &[u32])], device: &Device) -> Result<Vec<Data>> {
    #[cfg(feature = "cuda")]
    if device.is_cuda() && wanted.iter().all(|(all, _)| all.device().is_cpu()) {
        return crate::cuda::feeder::gather(wanted, device);
    }
    let rows_of = |&(all, rows): &(&Data, &[u32])| {
        Ok(all.index_select(&Data::new(rows, all.device())?, 0)?.to_device(device)?)
    };
    wanted.iter().map(rows_of).collect()
}
