//! Prints uniforms and pointwise programs as CUDA C++.

use std::collections::BTreeSet;

use rushlight_autograd::graph::Primitive;

use super::memory::Arena;
use super::source::{Code, emit};
use crate::plan::{Instruction, Kernel, Phase, Plan, Position, Sink, Uniform};

/// Defines every uniform as `unN`, and the key of each of `phase`'s random streams as `keyN`. The
/// compiler drops those that go unused.
pub fn uniforms(code: &mut Code, plan: &Plan, phase: &Phase, arena: &Arena) {
    emit!(code, "const Step step(cursor, ahead);");
    for (index, uniform) in plan.uniforms.iter().enumerate() {
        let value = match uniform {
            Uniform::Literal(bits) => format!("__uint_as_float({bits:#x})"),
            Uniform::Step => "step.number".to_owned(),
            Uniform::LiveRows => "step.live_rows".to_owned(),
            Uniform::Load(buffer) => format!("*(const float*)(arena + {})", arena.offsets[*buffer]),
            Uniform::Lookup(table, index) => {
                let (count, offset) = (plan.buffers[*table].cols, arena.offsets[*table]);
                format!(
                    "is_index(un{index}, {count}) ? ((const float*)(arena + {offset}))[u32(un{index})] : not_a_number()"
                )
            }
            Uniform::Apply(primitive, operands) => {
                formula(*primitive, operands.iter().map(|operand| format!("un{operand}")))
            }
        };
        emit!(code, "const float un{index} = {value};");
    }
    let instructions = phase.kernels.iter().flat_map(|kernel| &kernel.program);
    let streams = instructions.filter_map(|instruction| match instruction {
        Instruction::Position(position) => position.stream,
        _ => None,
    });
    for stream in streams.collect::<BTreeSet<_>>() {
        emit!(code, "const Key key{stream} = step.key({stream}u);");
    }
}

/// Prints `call` with the kernel's epilogue, as `heads.cuh` describes it, for a last argument.
pub fn call_with_epilogue(code: &mut Code, call: &str, kernel: &Kernel, plan: &Plan) {
    emit!(code, "{call}[&](auto spot) {{");
    for (register, instruction) in kernel.program.iter().enumerate() {
        if let Instruction::Load(buffer) = instruction {
            emit!(code, "const auto in{register} = b{buffer}.load(spot);");
        }
    }
    let mut targets = Vec::new();
    for &(register, sink) in &kernel.stores {
        let (output, kept) = match sink {
            Sink::Buffer(buffer) => {
                targets.push((format!("b{buffer}"), register));
                continue;
            }
            Sink::OutputRows(output) => (output, "step.live_rows".to_owned()),
            Sink::OutputStack(output) => (output, kernel.rows.to_string()),
        };
        let Kernel { rows, cols, .. } = kernel;
        emit!(
            code,
            "const Output<{rows}, {cols}> o{output}(step, {}, {kept});",
            plan.inputs + output
        );
        targets.push((format!("o{output}"), register));
    }

    let results: BTreeSet<_> = kernel.stores.iter().map(|store| store.0).collect();
    emit!(code, "return [=](auto head) {{");
    for register in &results {
        emit!(code, "decltype(head) out{register};");
    }
    emit!(code, "#pragma unroll");
    emit!(code, "for (u32 e = 0; e < decltype(spot)::SIZE; e++) {{");
    for (register, instruction) in kernel.program.iter().enumerate() {
        emit!(code, "const float r{register} = {};", expression(register, instruction));
    }
    for register in &results {
        emit!(code, "out{register}[e] = r{register};");
    }
    emit!(code, "}}");
    for (target, register) in targets {
        emit!(code, "{target}.store(spot, out{register});");
    }
    emit!(code, "}};");
    emit!(code, "}});");
}

fn expression(register: usize, instruction: &Instruction) -> String {
    match instruction {
        Instruction::Head => "head[e]".to_owned(),
        Instruction::Load(_) => format!("in{register}[e]"),
        Instruction::Uniform(index) => format!("un{index}"),
        Instruction::Position(Position { first, row_step, column_step, stream }) => {
            let position =
                format!("{first}u + spot.row_of(e) * {row_step} + spot.col_of(e) * {column_step}");
            match stream {
                Some(stream) => format!("key{stream}.uniform({position})"),
                None => position,
            }
        }
        Instruction::Apply(primitive, operands) => {
            formula(*primitive, operands.iter().map(|operand| format!("r{operand}")))
        }
    }
}

fn formula(primitive: Primitive, mut operands: impl Iterator<Item = String>) -> String {
    let [a, b, c] = std::array::from_fn(|_| operands.next().unwrap_or_default());
    match primitive {
        Primitive::Identity => a,
        Primitive::Neg => format!("-{a}"),
        Primitive::Floor => format!("floorf({a})"),
        Primitive::Sqrt => format!("sqrtf({a})"),
        Primitive::Exp => format!("expf({a})"),
        Primitive::Log => format!("logf({a})"),
        Primitive::Sin => format!("sinf({a})"),
        Primitive::Cos => format!("cosf({a})"),
        Primitive::Tanh => format!("tanhf({a})"),
        Primitive::Sigmoid => format!("1.f / (1.f + expf(-{a}))"),
        Primitive::Erf => format!("erff({a})"),
        Primitive::Relu => format!("relu({a})"),
        Primitive::Add => format!("{a} + {b}"),
        Primitive::Sub => format!("{a} - {b}"),
        Primitive::Mul => format!("{a} * {b}"),
        Primitive::Div => format!("{a} / {b}"),
        Primitive::Greater => format!("{a} > {b}"),
        Primitive::Equal => format!("{a} == {b}"),
        Primitive::Select => format!("{a} != 0.f ? {b} : {c}"),
    }
}
