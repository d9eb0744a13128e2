//! How ranks divide the training of a model.

use super::{Message, Ranks};

/// Several members are dealt out whole, since they need nothing of each other. A lone one is trained
/// by all ranks, each on its share of the rows.
#[derive(Clone, Copy)]
pub struct Division {
    pub ranks: Ranks,
    is_by_rows: bool,
}

impl Division {
    pub const ALONE: Self = Self { ranks: Ranks::ALONE, is_by_rows: false };

    pub fn new(ranks: Ranks, members: usize) -> Self {
        Self { ranks, is_by_rows: members == 1 }
    }

    /// The ranks that have different members.
    pub fn by_members(self) -> Ranks {
        if self.is_by_rows { Ranks::ALONE } else { self.ranks }
    }

    /// The ranks that have this one's members, and different rows.
    pub fn by_rows(self) -> Ranks {
        if self.is_by_rows { self.ranks } else { Ranks::ALONE }
    }

    /// For all, what each member's rank says of it. For a shared member that is the leader.
    pub fn pooled<T: Message>(self, own: Vec<T>) -> Vec<T> {
        self.ranks.leaders(Some(self.by_members().gathered(own)))
    }
}
