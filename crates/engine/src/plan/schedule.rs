//! Which kernel computes each value, and in which phase each kernel runs.
//!
//! Every head starts a kernel. A pointwise value either *floats*, to be computed inside whichever
//! kernel reads it, or is *anchored* in the last kernel that it reads from, when that can have it.
//! Kernels then run as early as they can: row work at even times, and all else at odd ones.

use std::collections::BTreeSet;

use rushlight_autograd::graph::Primitive;

use super::value::{Definition, Lowered, Shape, Value, ValueId};
use super::{Head, Work};

/// Bounds the work that is repeated for each reader, and the depth of recursion in emitting it.
const MOST_FLOATING_OPS: usize = 24;
/// Bounds a kernel's registers and compile time.
const MOST_KERNEL_OPS: usize = 256;

/// The values of one kernel.
pub struct Fusion {
    pub shape: Shape,
    pub work: Work,
    pub time: usize,
    /// The head, if there is one, and then the anchored values.
    pub values: Vec<ValueId>,
    /// The stored values and other kernels' values that it reads.
    pub reads: BTreeSet<ValueId>,
    ops: usize,
}

pub struct Schedule {
    pub fusions: Vec<Fusion>,
    /// The index in `fusions` of each head and anchored value.
    pub home: Vec<Option<usize>>,
    /// Whether the step needs each value.
    pub live: Vec<bool>,
}

/// What it takes to compute a value where it is read.
#[derive(Clone, Default)]
struct Cost {
    reads: BTreeSet<ValueId>,
    ops: usize,
}

pub fn schedule(lowered: &mut Lowered) -> Schedule {
    let values = &lowered.values;
    let results = lowered.outputs.iter().map(|output| output.0);
    let results: BTreeSet<_> =
        results.chain(lowered.updates.iter().map(|update| update.1)).collect();
    let mut readers = vec![BTreeSet::new(); values.len()];
    let mut live = vec![false; values.len()];
    for (id, value) in values.iter().enumerate().rev() {
        live[id] = results.contains(&id) || !readers[id].is_empty();
        for read in value.definition.reads().into_iter().filter(|_| live[id]) {
            readers[read].insert(id);
        }
    }

    let mut schedule = Schedule { fusions: vec![], home: vec![None; values.len()], live };
    let mut costs = vec![Cost::default(); values.len()];
    for (id, value) in values.iter().enumerate() {
        let loaded = Cost { reads: [id].into(), ops: 0 };
        costs[id] = match &value.definition {
            _ if !schedule.live[id] => continue,
            Definition::Uniform(_) | Definition::Position { .. } => continue,
            Definition::Stored(_) => loaded,
            Definition::Head(head, work) => {
                schedule.start_at_head(id, value.shape, head, *work);
                loaded
            }
            Definition::Apply(_, operands) => {
                let mut cost = Cost { ops: 1, ..Cost::default() };
                for &operand in operands.iter().collect::<BTreeSet<_>>() {
                    cost.reads.extend(&costs[operand].reads);
                    cost.ops += costs[operand].ops;
                }
                let readers: Vec<_> = readers[id].iter().map(|&reader| &values[reader]).collect();
                if !results.contains(&id) && schedule.floats(value, &cost, &readers) {
                    cost
                } else {
                    schedule.anchor(id, value.shape, cost);
                    loaded
                }
            }
        };
    }
    schedule.postpone_updates(lowered);
    schedule.protect_old_values(lowered);
    schedule
}

impl Schedule {
    /// A value floats where storing it would save nothing: it has one reader of its own size, or
    /// is a comparison, or reads no kernel's result.
    fn floats(&self, value: &Value, cost: &Cost, readers: &[&Value]) -> bool {
        use Primitive::{Equal, Greater};
        let is_pointwise = |reader: &&Value| matches!(reader.definition, Definition::Apply(..));
        let has_one_reader = matches!(readers, [only] if only.shape.size() == value.shape.size());
        let compares = matches!(value.definition, Definition::Apply(Greater | Equal, _));
        let is_free = self.producers(&cost.reads).next().is_none();
        readers.iter().all(is_pointwise)
            && cost.ops <= MOST_FLOATING_OPS
            && (has_one_reader || compares || is_free)
    }

    fn start_at_head(&mut self, id: ValueId, shape: Shape, head: &Head, work: Work) {
        let reads = head.sources().into_iter().collect();
        let mut time = self.earliest(&reads, work);
        if work == Work::Rows
            && let Some(producer) = head.shared_source().and_then(|source| self.home[source])
        {
            time = time.max(self.fusions[producer].time + 1);
        }
        self.start(id, shape, work, time, Cost { reads, ops: 0 });
    }

    fn anchor(&mut self, id: ValueId, shape: Shape, cost: Cost) {
        let last = self.producers(&cost.reads).max_by_key(|&at| (self.fusions[at].time, at));
        let Some(host) = last.filter(|&host| self.can_host(host, shape, &cost)) else {
            let time = self.earliest(&cost.reads, shape.work());
            return self.start(id, shape, shape.work(), time, cost);
        };
        self.home[id] = Some(host);
        let fusion = &mut self.fusions[host];
        fusion.values.push(id);
        fusion.ops += cost.ops;
        fusion.reads.extend(cost.reads.iter().filter(|&&read| self.home[read] != Some(host)));
    }

    fn can_host(&self, host: usize, shape: Shape, cost: &Cost) -> bool {
        let fusion = &self.fusions[host];
        let mut others = self.producers(&cost.reads).filter(|&other| other != host);
        matches!(fusion.work, Work::Rows | Work::Tiles)
            && fusion.shape.size() == shape.size()
            && fusion.ops + cost.ops <= MOST_KERNEL_OPS
            && others.all(|other| self.ready_time(other, fusion.work) <= fusion.time)
    }

    fn start(&mut self, id: ValueId, shape: Shape, work: Work, earliest: usize, cost: Cost) {
        let time = if work.is_by_rows() { earliest.next_multiple_of(2) } else { earliest | 1 };
        self.home[id] = Some(self.fusions.len());
        let Cost { reads, ops } = cost;
        self.fusions.push(Fusion { shape, work, time, values: vec![id], reads, ops });
    }

    fn producers<'a>(&'a self, reads: &'a BTreeSet<ValueId>) -> impl Iterator<Item = usize> + 'a {
        reads.iter().filter_map(|&read| self.home[read])
    }

    fn earliest(&self, reads: &BTreeSet<ValueId>, work: Work) -> usize {
        self.producers(reads).map(|producer| self.ready_time(producer, work)).max().unwrap_or(0)
    }

    /// When a kernel of `reader`'s kind can first see `producer`'s results.
    fn ready_time(&self, producer: usize, reader: Work) -> usize {
        let producer = &self.fusions[producer];
        producer.time + usize::from(!(producer.work == Work::Rows && reader.is_by_rows()))
    }

    /// Variables are overwritten in place, so an update that no kernel needs waits for the readers
    /// of the old value.
    fn postpone_updates(&mut self, lowered: &Lowered) {
        for (variable, new) in &lowered.updates {
            let writer = self.home[*new].expect("results are anchored");
            let others = || (0..).zip(&self.fusions).filter(|x| x.0 != writer).map(|x| x.1);
            let is_needed = others().any(|x| self.producers(&x.reads).any(|at| at == writer));
            let last_read =
                others().filter(|x| x.reads.contains(variable)).map(|x| x.time + 1).max();
            let fusion = &mut self.fusions[writer];
            if fusion.work == Work::Tiles && !is_needed {
                fusion.time = fusion.time.max(last_read.unwrap_or(0) | 1);
            }
        }
    }

    /// Where some kernel might still see a variable's new value, the update becomes a copy at the
    /// end of the step.
    fn protect_old_values(&mut self, lowered: &mut Lowered) {
        let end = self.fusions.iter().map(|fusion| fusion.time + 1).max().unwrap_or(0);
        for (variable, new) in &mut lowered.updates {
            let writer = self.home[*new].expect("results are anchored");
            let Fusion { time, ref values, .. } = self.fusions[writer];
            let reads_late = |(index, fusion): (usize, &Fusion)| {
                index != writer && fusion.time >= time && fusion.reads.contains(variable)
            };
            let head_reads = matches!(&lowered.values[values[0]].definition,
                Definition::Head(head, _) if head.sources().contains(variable));
            if head_reads || self.fusions.iter().enumerate().any(reads_late) {
                let (shape, cost) =
                    (lowered.values[*new].shape, Cost { reads: [*new].into(), ops: 1 });
                let definition = Definition::Apply(Primitive::Identity, vec![*new]);
                *new = lowered.values.len();
                lowered.values.push(Value { shape, definition });
                self.home.push(None);
                self.live.push(true);
                self.start(*new, shape, Work::Tiles, end, cost);
            }
        }
    }
}
