//! Where a block of row work keeps buffers in its shared memory.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::cuda::memory::Form;
use crate::plan::BufferId;

/// The span of one swizzle.
const TILE_ALIGNMENT: usize = 512;

#[derive(Default)]
pub struct Scratchpad {
    /// The form and offset of each buffer.
    pub places: BTreeMap<BufferId, (Form, usize)>,
    pub bytes: usize,
    /// Whether anything was turned away.
    pub overflows: bool,
    limit: usize,
}

impl Scratchpad {
    /// Room for buffers that each live for some rounds. One that is done hands its place to the
    /// next of its form, whose padding is in the same spots.
    pub fn new(mut buffers: Vec<(BufferId, Form, RangeInclusive<usize>)>, limit: usize) -> Self {
        let mut this = Self { limit, ..Self::default() };
        buffers.sort_by_key(|(_, form, life)| (!form.is_tiled(), *life.start()));
        let mut tenants: Vec<((Form, usize), usize)> = Vec::new();
        for (id, form, life) in buffers {
            match tenants.iter_mut().find(|(place, end)| place.0 == form && end < life.start()) {
                Some((place, end)) => {
                    this.places.insert(id, *place);
                    *end = *life.end();
                }
                None => tenants.extend(this.add(id, form).map(|place| (place, *life.end()))),
            }
        }
        this
    }

    /// Gives a buffer a place of its own, if there is room.
    pub fn add(&mut self, id: BufferId, form: Form) -> Option<(Form, usize)> {
        let offset = self.bytes.next_multiple_of(if form.is_tiled() { TILE_ALIGNMENT } else { 1 });
        if offset + form.bytes() > self.limit {
            self.overflows = true;
            return None;
        }
        self.bytes = offset + form.bytes();
        Some(*self.places.entry(id).or_insert((form, offset)))
    }

    pub fn has(&self, id: BufferId) -> bool {
        self.places.contains_key(&id)
    }

    /// Swizzles every buffer that shares this one's place.
    pub fn swizzle_for_wgmma(&mut self, id: BufferId) {
        let offset = self.places[&id].1;
        for (form, _) in self.places.values_mut().filter(|place| place.1 == offset) {
            *form = form.swizzled_for_wgmma();
        }
    }
}
