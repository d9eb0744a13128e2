//! A first pass over a table, which keeps what is needed to decide how to read it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::column::{Column, Gaps};
use crate::table::{Block, Table};

/// A larger table is judged by a sample of between half this and this.
const MOST_SAMPLED_CELLS: usize = 1 << 21;
/// Unless that would be fewer rows than this.
const ENOUGH_ROWS: usize = 20_000;

pub struct Census {
    /// Rows from all over the table, in order.
    pub sample: Block,
    /// With every row, since no label may be missed.
    pub target: Column,
    /// Of each whole column.
    pub gaps: Vec<Gaps>,
}

impl Census {
    pub fn rows(&self) -> usize {
        self.target.len()
    }

    pub fn take(table: &Table, target: usize, markers: &[String]) -> Result<Self, String> {
        let width = table.head.columns.len();
        let most_rows = ENOUGH_ROWS.max(MOST_SAMPLED_CELLS / width);
        let limit = AtomicU64::new(u64::MAX);
        let is_sampled = |place: u64| lot(place) <= limit.load(Relaxed);
        let (mut samples, mut targets, mut gaps) = (vec![], vec![], vec![Gaps::default(); width]);
        let (mut sampled, mut totals) = (0, Vec::new());
        let work = |mut block: Block| {
            let gaps: Vec<_> = block.columns.iter().map(Column::gaps).collect();
            let sample = Block::join(std::slice::from_ref(&block), is_sampled);
            let first = &block.columns[0];
            let totals = (!first.is_typed()).then(|| first.cells().zip(&*block.places.numbers));
            let totals =
                totals.into_iter().flatten().filter(|x| is_total(x.0)).map(|x| *x.1).take(2);
            let totals: Vec<_> = totals.collect();
            block.columns = vec![block.columns.swap_remove(target)];
            Ok((sample, block, gaps, totals))
        };
        table.scan(markers, work, |(sample, target, more_gaps, more_totals)| {
            totals.extend(more_totals);
            gaps.iter_mut()
                .zip(more_gaps)
                .for_each(|(all, more)| *all = [*all, more].into_iter().sum());
            // A thread may have drawn it under an earlier limit.
            sampled += sample.places.numbers.iter().filter(|&&place| is_sampled(place)).count();
            samples.push(sample);
            targets.push(target);
            while sampled > most_rows {
                limit.store(limit.load(Relaxed) / 2, Relaxed);
                samples = vec![Block::join(&samples, is_sampled)];
                sampled = samples[0].rows();
            }
            Ok(())
        })?;
        let target = Block::join(&targets, |_| true).columns.remove(0);
        if totals[..] == target.places.numbers[target.len() - 1..] && target.len() > 2 {
            return Err(format!(
                "{} {} holds totals, not data; remove it",
                target.places.unit, totals[0]
            ));
        }
        Ok(Self { sample: Block::join(&samples, is_sampled), target, gaps })
    }
}

fn is_total(cell: &str) -> bool {
    ["total", "totals", "grand total", "total:"]
        .iter()
        .any(|total| cell.eq_ignore_ascii_case(total))
}

/// Every so many rows would not do, since tables have periods.
fn lot(place: u64) -> u64 {
    let mixed = place.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93)
}
