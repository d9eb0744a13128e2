//! From a schedule to a plan: a buffer for each form in which a value is read, and a program for
//! each kernel that stores all the forms of its values.

use std::collections::{BTreeMap, HashMap, HashSet};

use rushlight_autograd::graph::Primitive;

use super::schedule::{Fusion, Schedule};
use super::value::{Definition, Lowered, ValueId};
use super::{
    Buffer, BufferId, Head, Instruction, Kernel, Layout, Operand, Packing, Phase, Plan, Position,
    Register, Side, Sink, Target, Uniform, Work,
};
use crate::graph::StepGraph;

pub fn emit(
    graph: &StepGraph,
    lowered: &Lowered,
    schedule: &Schedule,
    target: &dyn Target,
) -> Plan {
    let mut emitter = Emitter::new(lowered, schedule, target);
    let stored = lowered.stored.iter().map(|&value| emitter.plain(value)).collect();
    let uniforms = emitter.uniforms();

    // Products choose their buffers first, since other readers can sometimes make do with those.
    let fusions = &schedule.fusions;
    let products: Vec<_> = fusions.iter().map(|fusion| emitter.product(fusion)).collect();
    let mut drafts = Vec::new();
    for (fusion, product) in fusions.iter().zip(products) {
        let head = product.or_else(|| emitter.other_head(fusion));
        let mut draft = Draft { fusion, head, program: vec![], registers: HashMap::new() };
        for &value in &fusion.values {
            emitter.compute(&mut draft, value);
        }
        drafts.push(draft);
    }

    let mut phases: BTreeMap<_, Phase> = BTreeMap::new();
    for (index, draft) in drafts.into_iter().enumerate() {
        let Fusion { time, work, .. } = *draft.fusion;
        let apart = (work == Work::Exchange, (work == Work::Library).then_some(index));
        phases.entry((time, apart)).or_default().kernels.push(emitter.finish(draft));
    }
    let kernels = lowered.stored.iter().filter_map(|&value| emitter.refresh(value)).collect();
    Plan {
        batch: graph.batch,
        window: graph.window,
        inputs: graph.inputs.len(),
        outputs: graph.outputs.len(),
        groups: lowered.groups,
        buffers: emitter.buffers,
        uniforms,
        phases: phases.into_values().collect(),
        stored,
        refresh: Phase { kernels },
    }
}

/// A kernel whose stores are not yet known.
struct Draft<'a> {
    fusion: &'a Fusion,
    head: Option<Head>,
    program: Vec<Instruction>,
    registers: HashMap<ValueId, Register>,
}

impl Draft<'_> {
    fn push(&mut self, instruction: Instruction) -> Register {
        self.program.push(instruction);
        self.program.len() - 1
    }
}

struct Emitter<'a> {
    lowered: &'a Lowered,
    schedule: &'a Schedule,
    target: &'a dyn Target,
    buffers: Vec<Buffer>,
    copies: Vec<Vec<BufferId>>,
    uniforms: HashMap<ValueId, usize>,
    /// The values that a phase after their own reads.
    lasting: HashSet<ValueId>,
}

impl<'a> Emitter<'a> {
    fn new(lowered: &'a Lowered, schedule: &'a Schedule, target: &'a dyn Target) -> Self {
        let mut lasting = HashSet::new();
        for fusion in &schedule.fusions {
            let is_earlier = |home: usize| schedule.fusions[home].time < fusion.time;
            lasting
                .extend(fusion.reads.iter().filter(|&&x| schedule.home[x].is_some_and(is_earlier)));
        }
        let copies = vec![Vec::new(); lowered.values.len()];
        Self {
            lowered,
            schedule,
            target,
            buffers: vec![],
            copies,
            uniforms: HashMap::new(),
            lasting,
        }
    }

    fn uniforms(&mut self) -> Vec<Uniform> {
        let mut uniforms = Vec::new();
        for (id, value) in self.lowered.values.iter().enumerate() {
            let (Definition::Uniform(uniform), true) = (&value.definition, self.schedule.live[id])
            else {
                continue;
            };
            self.uniforms.insert(id, uniforms.len());
            uniforms.push(match uniform {
                Uniform::Load(stored) => Uniform::Load(self.plain(*stored)),
                Uniform::Lookup(table, index) => {
                    Uniform::Lookup(self.plain(*table), self.uniforms[index])
                }
                Uniform::Apply(primitive, operands) => {
                    Uniform::Apply(*primitive, operands.iter().map(|x| self.uniforms[x]).collect())
                }
                other => other.clone(),
            });
        }
        uniforms
    }

    fn head_of(&self, fusion: &Fusion) -> Option<&'a Head> {
        match &self.lowered.values[fusion.values[0]].definition {
            Definition::Head(head, _) => Some(head),
            _ => None,
        }
    }

    fn product(&mut self, fusion: &Fusion) -> Option<Head> {
        let Head::Matmul(left, right) = *self.head_of(fusion)? else { return None };
        let mut operand = |side, Operand { matrix, transposed }| {
            let layout = self.target.operand_layout(side, transposed, fusion.work);
            Operand {
                matrix: self.buffer(matrix, layout, self.is_local(matrix, fusion)),
                transposed,
            }
        };
        Some(Head::Matmul(operand(Side::Left, left), operand(Side::Right, right)))
    }

    fn other_head(&mut self, fusion: &Fusion) -> Option<Head> {
        Some(match self.head_of(fusion)?.clone() {
            Head::ColumnSum(source) => {
                // This is a product with ones, so a copy that is laid out for products will do.
                let layouts = [fusion.work, Work::Library]
                    .map(|work| self.target.operand_layout(Side::Right, false, work));
                let is_whole = fusion.shape.rows == 1 || fusion.work == Work::Partial;
                let suits = |layout: Layout| {
                    layouts.contains(&layout) && (is_whole || layout.packing == Packing::None)
                };
                Head::ColumnSum(self.reuse(source, fusion, suits))
            }
            mut other => {
                for source in other.sources_mut() {
                    *source = self.plain_for(*source, fusion);
                }
                other
            }
        })
    }

    /// Appends to the program whatever `id` needs, down to loads.
    fn compute(&mut self, draft: &mut Draft, id: ValueId) -> Register {
        if let Some(&register) = draft.registers.get(&id) {
            return register;
        }
        let value = &self.lowered.values[id];
        let instruction = match &value.definition {
            _ if draft.fusion.reads.contains(&id) => {
                Instruction::Load(self.plain_for(id, draft.fusion))
            }
            Definition::Stored(_) => unreachable!("a stored value is among the kernel's reads"),
            Definition::Head(..) => Instruction::Head,
            Definition::Uniform(_) => Instruction::Uniform(self.uniforms[&id]),
            &Definition::Position { first, stream } => Instruction::Position(Position {
                first,
                row_step: if value.shape.rows == 1 { 0 } else { value.shape.cols },
                column_step: usize::from(value.shape.cols > 1),
                stream,
            }),
            Definition::Apply(Primitive::Greater, operands) if self.tests_sign(draft, operands) => {
                // Rounding keeps the sign, so ReLU's gradient needs no f32 copy of its output.
                let copy = self.reuse(operands[0], draft.fusion, Layout::is_loadable);
                let operands =
                    vec![draft.push(Instruction::Load(copy)), self.compute(draft, operands[1])];
                Instruction::Apply(Primitive::Greater, operands)
            }
            Definition::Apply(primitive, operands) => {
                let operands = operands.iter().map(|&operand| self.compute(draft, operand));
                Instruction::Apply(*primitive, operands.collect())
            }
        };
        let register = draft.push(instruction);
        draft.registers.insert(id, register);
        register
    }

    /// Whether `operands` are another kernel's value and zero.
    fn tests_sign(&self, draft: &Draft, operands: &[ValueId]) -> bool {
        draft.fusion.reads.contains(&operands[0])
            && self.schedule.home[operands[0]].is_some()
            && self.lowered.values[operands[1]].definition
                == Definition::Uniform(Uniform::Literal(0))
    }

    fn finish(&self, draft: Draft) -> Kernel {
        let Draft { fusion, head, program, registers } = draft;
        let mut stores = Vec::new();
        for &value in &fusion.values {
            let replaced = self.lowered.updates.iter().filter(|update| update.1 == value);
            let holders = replaced.map(|update| update.0).chain([value]);
            let buffers =
                holders.flat_map(|holder| &self.copies[holder]).copied().map(Sink::Buffer);
            let outputs = self.lowered.outputs.iter().filter(|output| output.0 == value);
            let sinks = buffers.chain(outputs.map(|output| output.1));
            stores.extend(sinks.map(|sink| (registers[&value], sink)));
        }
        let (rows, cols) = fusion.shape.size();
        Kernel { rows, cols, work: fusion.work, head, program, stores }
    }

    fn refresh(&self, stored: ValueId) -> Option<Kernel> {
        let (&plain, others) = self.copies[stored].split_first()?;
        let Buffer { rows, cols, .. } = self.buffers[plain];
        let stores: Vec<_> = others.iter().map(|&buffer| (0, Sink::Buffer(buffer))).collect();
        let program = vec![Instruction::Load(plain)];
        let kernel = Kernel { rows, cols, work: Work::Tiles, head: None, program, stores };
        (!others.is_empty()).then_some(kernel)
    }

    fn is_local(&self, value: ValueId, reader: &Fusion) -> bool {
        let home = self.schedule.home[value].map(|home| &self.schedule.fusions[home]);
        home.is_some_and(|home| home.time == reader.time)
            && (self.target.has_scratchpad() || !self.lasting.contains(&value))
    }

    fn plain(&mut self, value: ValueId) -> BufferId {
        self.buffer(value, Layout::default(), false)
    }

    fn plain_for(&mut self, value: ValueId, reader: &Fusion) -> BufferId {
        self.buffer(value, Layout::default(), self.is_local(value, reader))
    }

    /// A buffer that `value` has anyway and that `suits`, or else its plain one.
    fn reuse(
        &mut self,
        value: ValueId,
        reader: &Fusion,
        suits: impl Fn(Layout) -> bool,
    ) -> BufferId {
        let found = self.find(value, self.is_local(value, reader), suits);
        found.unwrap_or_else(|| self.plain_for(value, reader))
    }

    fn find(
        &self,
        value: ValueId,
        local: bool,
        suits: impl Fn(Layout) -> bool,
    ) -> Option<BufferId> {
        let fits = |buffer: Buffer| buffer.local == local && suits(buffer.layout);
        self.copies[value].iter().copied().find(|&id| fits(self.buffers[id]))
    }

    fn buffer(&mut self, value: ValueId, layout: Layout, local: bool) -> BufferId {
        self.find(value, local, |found| found == layout).unwrap_or_else(|| {
            let (rows, cols) = self.lowered.values[value].shape.size();
            self.copies[value].push(self.buffers.len());
            self.buffers.push(Buffer { rows, cols, layout, local });
            self.buffers.len() - 1
        })
    }
}
