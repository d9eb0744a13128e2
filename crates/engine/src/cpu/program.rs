//! Turns a kernel's program into passes over a strip, as few and as cache-friendly as it can:
//! common pairs of ops fuse, results go straight to their buffers, and temporaries are reused.

use rushlight_autograd::Precision;
use rushlight_autograd::graph::Primitive;

use super::stream::STREAMS_FROM_ELEMENTS;
use crate::plan::{
    BufferId, Instruction, Kernel, Layout, Packing, Plan, Position, Register, Sink, Work,
};

pub struct Program {
    /// The buffer that the head writes to directly, if any.
    pub head_buffer: Option<BufferId>,
    /// One for each register.
    pub passes: Vec<Pass>,
    /// The stores that no pass makes directly.
    pub stores: Vec<(Register, Sink)>,
    pub temporaries: usize,
    /// Whether it only maps matrices that no cache holds. See [`stream`](super::stream).
    pub streams: bool,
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
    Position(Position),
    /// Unused operands repeat the first.
    Apply(Function, [Register; 4]),
}

#[derive(Clone, Copy)]
pub enum Function {
    Primitive(Primitive),
    /// `a b + c`.
    MulAdd,
    /// `a b - c`.
    MulSub,
    /// `a b + c d`.
    TwoProducts,
    /// `relu(a + b)`.
    ReluOfSum,
    /// `a > b ? c : d`.
    SelectGreater,
    /// `√a + b`.
    RootPlus,
    /// `a / (√b + c)`.
    OverRootPlus,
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
        let streams = is_plain_map(plan, kernel)
            && kernel.work == Work::Tiles
            && kernel.rows * kernel.cols >= STREAMS_FROM_ELEMENTS;
        let stores = kernel.stores.clone();
        let mut program = Self { head_buffer: None, passes, stores, temporaries: 0, streams };
        program.round_stores(plan, precision);
        program.fuse();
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
                    Action::Apply(Function::Round(precision.dropped_bits()), [*register; 4]);
                *register = self.passes.len();
                self.passes.push(Pass { action, home: Home::Nowhere });
            }
        }
    }

    fn fuse(&mut self) {
        let mut readers = self.readers();
        for at in 0..self.passes.len() {
            while let Action::Apply(outer, operands) = self.passes[at].action {
                let attempt = |place: usize| {
                    let inner = operands[place];
                    let Action::Apply(function, own) = self.passes[inner].action else {
                        return None;
                    };
                    let (function, operands) = fused((outer, operands), place, (function, own))?;
                    (readers[inner] == [at] && !operands.contains(&inner))
                        .then_some((inner, function, operands))
                };
                let Some((inner, function, operands)) = (0..3).find_map(attempt) else { break };
                self.passes[inner].action = Action::Nothing;
                self.passes[at].action = Action::Apply(function, operands);
                readers = self.readers();
            }
        }
    }

    fn store_directly(&mut self, plan: &Plan) {
        let readers = self.readers();
        self.stores.retain(|&(register, sink)| {
            let Sink::Buffer(buffer) = sink else { return true };
            let is_old_value =
                |pass: &Pass| matches!(pass.action, Action::Borrow(x) if x == buffer);
            // A line that was not read is better streamed.
            let is_streamed = self.streams && !self.passes.iter().any(is_old_value);
            let old_value_needed = self
                .passes
                .iter()
                .zip(&readers)
                .any(|(pass, readers)| is_old_value(pass) && readers.last() > Some(&register));
            let pass = &mut self.passes[register];
            if old_value_needed
                || is_streamed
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
                matches!(action, Action::Repeat(_) | Action::Position(_) | Action::Apply(..));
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

/// Whether the kernel is a program alone, and stores its values as they lie.
pub fn is_plain_map(plan: &Plan, kernel: &Kernel) -> bool {
    let is_plain = |&(_, sink): &(_, Sink)| match sink {
        Sink::Buffer(buffer) => plan.buffers[buffer].layout.is_loadable(),
        Sink::OutputRows(_) | Sink::OutputStack(_) => true,
    };
    kernel.head.is_none() && kernel.stores.iter().all(is_plain)
}

type Call = (Function, [Register; 4]);

/// One call that does the work of `outer` and of `inner`, which is its operand number `place`.
fn fused((outer, [a, b, c, _]): Call, place: usize, (inner, [x, y, _, _]): Call) -> Option<Call> {
    use Function::{
        MulAdd, MulSub, OverRootPlus, Primitive as Is, ReluOfSum, RootPlus, SelectGreater,
        TwoProducts,
    };
    use Primitive::{Add, Div, Greater, Mul, Relu, Select, Sqrt, Sub};
    let other = if place == 0 { b } else { a };
    Some(match (outer, place, inner) {
        (Is(Add), 0 | 1, Is(Mul)) => (MulAdd, [x, y, other, x]),
        (Is(Sub), 0, Is(Mul)) => (MulSub, [x, y, other, x]),
        (MulAdd, 2, Is(Mul)) => (TwoProducts, [a, b, x, y]),
        (Is(Relu), 0, Is(Add)) => (ReluOfSum, [x, y, x, x]),
        (Is(Select), 0, Is(Greater)) => (SelectGreater, [x, y, b, c]),
        (Is(Add), 0 | 1, Is(Sqrt)) => (RootPlus, [x, other, x, x]),
        (Is(Div), 1, RootPlus) => (OverRootPlus, [a, x, y, a]),
        _ => return None,
    })
}

fn action(plan: &Plan, kernel: &Kernel, instruction: &Instruction) -> Action {
    match *instruction {
        Instruction::Head => Action::Head,
        Instruction::Load(id) => match plan.buffers[id] {
            full if (full.rows, full.cols) == (kernel.rows, kernel.cols) => Action::Borrow(id),
            _ => Action::Repeat(id),
        },
        Instruction::Uniform(uniform) => Action::Uniform(uniform),
        Instruction::Position(position) => Action::Position(position),
        Instruction::Apply(primitive, ref operands) => {
            let operands = [0, 1, 2, 3].map(|index| *operands.get(index).unwrap_or(&operands[0]));
            Action::Apply(Function::Primitive(primitive), operands)
        }
    }
}
