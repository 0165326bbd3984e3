//! The memory that all callers together may tie up with half-sent requests, unread replies and
//! subscribers' filters.
//!
//! Only the bytes beyond a holder's allowance count. When the budget is used up, the server refuses
//! large requests and reads whose replies may be large, and serves everything else.

use hexrank_protocol::{Code, Refusal};

use super::count::{BoundedCount, Count};

/// A connection may hold this many bytes even when the budget is used up.
pub const ALLOWANCE: usize = 128 << 10;

pub struct MemoryBudget(BoundedCount);

/// The bytes that one holder has been charged for. Dropping it gives them back.
pub struct MemoryCharge {
    used: Count,
    allowance: usize,
    charged: i64,
}

impl MemoryBudget {
    pub fn new(limit_mb: u32) -> Self {
        Self(BoundedCount::new(i64::from(limit_mb) << 20))
    }

    pub fn used_bytes(&self) -> i64 {
        self.0.used.get()
    }

    /// Whether a connection may come to hold `len` bytes.
    #[inline]
    pub fn has_room_for(&self, len: usize) -> bool {
        self.admits(len, ALLOWANCE)
    }

    #[inline]
    pub fn check(&self, len: usize) -> Result<(), Refusal> {
        if self.has_room_for(len) { Ok(()) } else { Err(spent()) }
    }

    /// Charges a connection for `len` bytes that it already holds.
    pub fn charge(&self, len: usize) -> MemoryCharge {
        self.charge_beyond(len, ALLOWANCE)
    }

    /// Charges for `len` bytes that are about to be allocated, or refuses if there is no room.
    pub fn reserve(&self, len: usize, allowance: usize) -> Result<MemoryCharge, Refusal> {
        if self.admits(len, allowance) {
            Ok(self.charge_beyond(len, allowance))
        } else {
            Err(spent())
        }
    }

    #[inline]
    fn admits(&self, len: usize, allowance: usize) -> bool {
        len <= allowance || self.0.has_room()
    }

    fn charge_beyond(&self, len: usize, allowance: usize) -> MemoryCharge {
        let mut charge = MemoryCharge { used: self.0.used.clone(), allowance, charged: 0 };
        charge.set(len);
        charge
    }
}

#[cold]
fn spent() -> Refusal {
    Refusal::new(Code::Overloaded, "limits.buffers_mb is reached; only small requests are taken")
}

impl MemoryCharge {
    #[inline]
    pub fn set(&mut self, len: usize) {
        let charged = len.saturating_sub(self.allowance) as i64;
        if charged != self.charged {
            self.used.add(charged - std::mem::replace(&mut self.charged, charged));
        }
    }
}

impl Drop for MemoryCharge {
    fn drop(&mut self) {
        self.set(0);
    }
}
