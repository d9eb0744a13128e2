//! The rows by which a table's columns are judged: all of a small table, and some from all over a
//! large one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::table::{Block, Table};

/// A sample has between half this and this, within the limits on its rows.
const MOST_CELLS: usize = 1 << 20;
pub const MOST_ROWS: [usize; 2] = [20_000, 100_000];

pub struct Sample {
    /// In the table's order.
    pub block: Block,
    /// About how many rows the table has.
    pub rows_in_all: usize,
}

impl Sample {
    pub fn draw(table: &Table, markers: &[String]) -> Result<Self, String> {
        let most_rows = (MOST_CELLS / table.head.columns.len()).clamp(MOST_ROWS[0], MOST_ROWS[1]);
        let limit = AtomicU64::new(u64::MAX);
        let is_drawn = |place: u64| lot(place) <= limit.load(Relaxed);
        let (mut blocks, mut drawn) = (Vec::new(), 0);
        let compact = |block| Ok(Block::join(&[block], |_| true));
        table.scan(markers, &is_drawn, compact, |block| {
            // A thread may have read it under an earlier limit.
            drawn += block.places.numbers.iter().filter(|&&place| is_drawn(place)).count();
            blocks.push(block);
            while drawn > most_rows {
                limit.store(limit.load(Relaxed) / 2, Relaxed);
                blocks = vec![Block::join(&blocks, is_drawn)];
                drawn = blocks[0].rows();
            }
            Ok(())
        })?;
        let rows_in_all = drawn << limit.load(Relaxed).leading_zeros();
        Ok(Self { block: Block::join(&blocks, is_drawn), rows_in_all })
    }
}

/// Every so many rows would not do, since tables have periods.
fn lot(place: u64) -> u64 {
    let mixed = place.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93)
}
