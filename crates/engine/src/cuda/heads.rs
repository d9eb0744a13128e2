//! Prints the calls of the heads that any team of threads can run, in either kind of phase.

use crate::plan::{Concat, Head, Kernel, Part, Plan, Sink, Stride, Strided, View};

/// The rows and columns that a thread takes at once: a run along the lines that it stores
/// or, of a large matrix that it stores both ways, a square.
pub fn patch(plan: &Plan, kernel: &Kernel) -> (usize, usize) {
    let transposes = |sink| matches!(sink, Sink::Buffer(id) if plan.buffers[id].layout.transposed);
    match kernel.stores.iter().any(|store| transposes(store.1)) {
        true if kernel.rows > 1024 && kernel.cols >= 512 => (4, 4),
        true => (8, 1),
        // Few elements are done soonest by a thread each, where there are threads to spare.
        false if kernel.cols < if plan.groups > 1 { 4 } else { 32 } => (1, 1),
        false => (1, 4),
    }
}

/// The most threads that all of the kernel's rows can keep busy.
pub fn threads_wanted(plan: &Plan, kernel: &Kernel) -> usize {
    let (height, width) = patch(plan, kernel);
    match kernel.head {
        Some(Head::RowReduce(..)) => kernel.rows * kernel.cols * lanes_per_result(plan, kernel),
        _ => kernel.rows.div_ceil(height) * kernel.cols.div_ceil(width),
    }
}

/// The call of the kernel's head by `team`, up to its last argument.
pub fn call(plan: &Plan, kernel: &Kernel, team: &str) -> String {
    let (height, width) = patch(plan, kernel);
    let element = match &kernel.head {
        None => return format!("map<{height}, {width}>({team}, "),
        Some(Head::RowReduce(how, source)) => {
            return format!(
                "row_reduce<{how:?}, {}>({team}, b{source}, ",
                lanes_per_result(plan, kernel)
            );
        }
        Some(Head::Strided(view)) => strided(view),
        Some(Head::Concat(parts)) => concat(parts),
        Some(Head::Lookup { table, indices, width }) => {
            format!("lookup<{width}>(b{table}, b{indices}, position)")
        }
        Some(other) => unreachable!("{other:?} needs a team of its own"),
    };
    format!("map_positions<{height}, {width}>({team}, [=](u32 position) {{ return {element}; }}, ")
}

fn lanes_per_result(plan: &Plan, kernel: &Kernel) -> usize {
    plan.depth(kernel).div_ceil(4).next_power_of_two().min(32)
}

fn strided(strided: &Strided) -> String {
    let factor = |View { source, start, kept, reduced }: &View| {
        format!("b{source}[{start}{}{}]", offset(kept, "position"), offset(reduced, "term"))
    };
    let term = strided.views.iter().map(factor).collect::<Vec<_>>().join(" * ");
    format!(
        "fold<{:?}, {}>([=](u32 term) {{ return {term}; }})",
        strided.reduction,
        strided.terms()
    )
}

/// The terms that add up to the offset that the row-major index `name` stands for along `axes`.
fn offset(axes: &[Stride], name: &str) -> String {
    let (mut inner, mut terms) = (1, String::new());
    for Stride { size, step } in axes.iter().rev() {
        terms += &format!(" + {name} / {inner} % {size} * {step}");
        inner *= size;
    }
    terms
}

fn concat(Concat { parts, period, .. }: &Concat) -> String {
    let choice = |Part { source, span }: &Part| {
        let (within, len) = (format!("position % {period} - {}", span.start), span.len());
        format!("{within} < {len} ? b{source}[position / {period} * {len} + {within}] : ")
    };
    parts.iter().map(choice).collect::<String>() + "0.f"
}
