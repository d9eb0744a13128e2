//! A plan as text: a line for each phase, and one for each kernel.

use std::fmt;

use super::{BufferId, Head, Instruction, Kernel, Operand, Plan, Position, Sink};

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "batch {}, inputs {}, outputs {}", self.batch, self.inputs, self.outputs)?;
        for (index, phase) in self.phases.iter().enumerate() {
            writeln!(f, "phase {index}")?;
            for kernel in &phase.kernels {
                writeln!(f, "  {}", self.describe(kernel))?;
            }
        }
        Ok(())
    }
}

impl Plan {
    /// One line, such as `Rows 32x64: l4 @ b5ᵀ | load b1 add relu -> b6`.
    pub fn describe(&self, kernel: &Kernel) -> String {
        let operand = |operand: &Operand| {
            format!("{}{}", self.name(operand.matrix), if operand.transposed { "ᵀ" } else { "" })
        };
        let sources = kernel.head.iter().flat_map(Head::sources).map(|source| self.name(source));
        let sources = sources.collect::<Vec<_>>().join(" ");
        let head = match &kernel.head {
            None => "map".to_owned(),
            Some(Head::Feed(input)) => format!("input {input}"),
            Some(Head::Matmul(left, right)) => format!("{} @ {}", operand(left), operand(right)),
            Some(Head::RowReduce(how, _)) => format!("row {how:?} of {sources}"),
            Some(Head::ColumnSum(_)) => format!("column sum of {sources}"),
            Some(Head::Strided(_)) => format!("strided read of {sources}"),
            Some(Head::Concat(_)) => format!("concatenation of {sources}"),
            Some(Head::Lookup { .. }) => format!("lookup in {sources}"),
            Some(Head::Scatter { .. }) => format!("scatter of {sources}"),
            Some(Head::Exchange { part, .. }) => format!("sum over ranks of {}", self.name(*part)),
        };
        let program = kernel.program.iter().filter_map(|instruction| match instruction {
            Instruction::Head | Instruction::Uniform(_) => None,
            Instruction::Load(buffer) => Some(format!(" load {}", self.name(*buffer))),
            Instruction::Position(Position { stream: None, .. }) => Some(" position".to_owned()),
            Instruction::Position(_) => Some(" random".to_owned()),
            Instruction::Apply(primitive, _) => Some(format!(" {primitive:?}")),
        });
        let sinks = kernel.stores.iter().map(|(_, sink)| match *sink {
            Sink::Buffer(buffer) => format!(" {}", self.name(buffer)),
            Sink::OutputRows(output) | Sink::OutputStack(output) => format!(" output {output}"),
        });
        let (program, sinks): (String, String) = (program.collect(), sinks.collect());
        let what = format!("{head} |{program} ->{sinks}").to_lowercase();
        format!("{:?} {}x{}: {what}", kernel.work, kernel.rows, kernel.cols)
    }

    fn name(&self, buffer: BufferId) -> String {
        format!("{}{buffer}", if self.buffers[buffer].local { 'l' } else { 'b' })
    }
}
