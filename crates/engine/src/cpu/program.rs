//! Turns a kernel's program into passes over a strip, as few and as cache-friendly as it can:
//! products fuse into sums, results go straight to their buffers, and temporaries are reused.

use rushlight_autograd::Precision;
use rushlight_autograd::graph::Primitive;

use crate::plan::{BufferId, Instruction, Kernel, Layout, Packing, Plan, Register, Sink};

pub struct Program {
    /// The buffer that the head writes to directly, if any.
    pub head_buffer: Option<BufferId>,
    /// One for each register.
    pub passes: Vec<Pass>,
    /// The stores that no pass makes directly.
    pub stores: Vec<(Register, Sink)>,
    pub temporaries: usize,
}

pub struct Pass {
    pub action: Action,
    pub home: Home,
}

#[derive(Clone)]
pub enum Action {
    /// Fused into a later pass.
    Nothing,
    Head,
    /// A buffer of the kernel's own size, read in place.
    Borrow(BufferId),
    /// A buffer that is one row, one column or one element.
    Repeat(BufferId),
    Uniform(usize),
    Position {
        row_step: usize,
        column_step: usize,
        stream: Option<u32>,
    },
    /// Unused operands repeat the first.
    Apply(Function, [Register; 3]),
}

#[derive(Clone, Copy)]
pub enum Function {
    Primitive(Primitive),
    MulAdd,
    /// To nearest, with this many low bits cleared.
    Round(u32),
}

/// Where a pass writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Nowhere,
    Temporary(usize),
    Buffer(BufferId),
}

impl Program {
    pub fn new(plan: &Plan, kernel: &Kernel, precision: Precision) -> Self {
        let passes = kernel.program.iter().map(|instruction| action(plan, kernel, instruction));
        let passes = passes.map(|action| Pass { action, home: Home::Nowhere }).collect();
        let mut program =
            Self { head_buffer: None, passes, stores: kernel.stores.clone(), temporaries: 0 };
        program.round_stores(plan, precision);
        program.fuse_products();
        program.store_directly(plan);
        program.assign_temporaries();
        program
    }

    fn round_stores(&mut self, plan: &Plan, precision: Precision) {
        for (register, sink) in &mut self.stores {
            // Pairs are rounded as they are packed.
            let only_rounds = |layout: Layout| layout.rounded && layout.packing == Packing::None;
            if matches!(*sink, Sink::Buffer(buffer) if only_rounds(plan.buffers[buffer].layout)) {
                let action =
                    Action::Apply(Function::Round(precision.dropped_bits()), [*register; 3]);
                *register = self.passes.len();
                self.passes.push(Pass { action, home: Home::Nowhere });
            }
        }
    }

    fn fuse_products(&mut self) {
        use {Action::Apply, Function::Primitive as Is};
        let readers = self.readers();
        for at in 0..self.passes.len() {
            let Apply(Is(Primitive::Add), [a, b, _]) = self.passes[at].action else { continue };
            let fusable = [(b, a), (a, b)].into_iter().find_map(|(product, addend)| {
                let Apply(Is(Primitive::Mul), [x, y, _]) = self.passes[product].action else {
                    return None;
                };
                (a != b && readers[product] == [at]).then_some((product, [x, y, addend]))
            });
            if let Some((product, operands)) = fusable {
                self.passes[product].action = Action::Nothing;
                self.passes[at].action = Apply(Function::MulAdd, operands);
            }
        }
    }

    fn store_directly(&mut self, plan: &Plan) {
        let readers = self.readers();
        self.stores.retain(|&(register, sink)| {
            let Sink::Buffer(buffer) = sink else { return true };
            let old_value_needed = self.passes.iter().zip(&readers).any(|(pass, readers)| {
                matches!(pass.action, Action::Borrow(borrowed) if borrowed == buffer)
                    && readers.last() > Some(&register)
            });
            let pass = &mut self.passes[register];
            if old_value_needed
                || pass.home != Home::Nowhere
                || !plan.buffers[buffer].layout.is_loadable()
            {
                return true;
            }
            match pass.action {
                Action::Head => self.head_buffer = Some(buffer),
                Action::Apply(..) => {}
                _ => return true,
            }
            pass.home = Home::Buffer(buffer);
            false
        });
    }

    fn assign_temporaries(&mut self) {
        let readers = self.readers();
        let mut holders: Vec<Register> = Vec::new();
        for at in 0..self.passes.len() {
            let Pass { action, home } = &self.passes[at];
            let writes =
                matches!(action, Action::Repeat(_) | Action::Position { .. } | Action::Apply(..));
            if !writes || *home != Home::Nowhere {
                continue;
            }
            // A pass may overwrite its own operand, unless that is one row that it reads many times.
            let is_free = |&holder: &Register| match self.passes[holder].action {
                Action::Repeat(_) => readers[holder].last() < Some(&at),
                _ => readers[holder].last() <= Some(&at),
            };
            let temporary = holders.iter().position(is_free).unwrap_or(holders.len());
            holders.resize(holders.len().max(temporary + 1), at);
            holders[temporary] = at;
            self.passes[at].home = Home::Temporary(temporary);
        }
        self.temporaries = holders.len();
    }

    /// The passes that read each register, in order. A store counts as a pass after all others.
    fn readers(&self) -> Vec<Vec<usize>> {
        let mut readers = vec![Vec::new(); self.passes.len()];
        for (at, pass) in self.passes.iter().enumerate() {
            if let Action::Apply(_, operands) = pass.action {
                operands.iter().for_each(|&operand| readers[operand].push(at));
            }
        }
        self.stores.iter().for_each(|&(register, _)| readers[register].push(usize::MAX));
        readers.iter_mut().for_each(Vec::dedup);
        readers
    }
}

fn action(plan: &Plan, kernel: &Kernel, instruction: &Instruction) -> Action {
    match *instruction {
        Instruction::Head => Action::Head,
        Instruction::Load(id) => match plan.buffers[id] {
            full if (full.rows, full.cols) == (kernel.rows, kernel.cols) => Action::Borrow(id),
            _ => Action::Repeat(id),
        },
        Instruction::Uniform(uniform) => Action::Uniform(uniform),
        Instruction::Position { row_step, column_step, stream } => {
            Action::Position { row_step, column_step, stream }
        }
        Instruction::Apply(primitive, ref operands) => {
            let operands = [0, 1, 2].map(|index| *operands.get(index).unwrap_or(&operands[0]));
            Action::Apply(Function::Primitive(primitive), operands)
        }
    }
}
