//! One area's queue as data. A clone is cheap, so readers are given the whole of each version.

mod ranking;
mod turn;

use hexrank_protocol::{Id, Member, MemberState, Queue, Timestamp};

pub use ranking::Ranking;
pub use turn::Turn;

use crate::clock::Tick;

#[derive(Clone, Default)]
pub struct AreaQueue {
    pub members: Ranking,
    /// Those who found it full. They keep their turns when they are admitted.
    pub waitlist: Ranking,
    pub last_number: u64,
    pub version: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ListKind {
    Members,
    Waitlist,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Waiting {
    pub turn: Turn,
    pub courier_id: Id,
    pub joined_at: Timestamp,
    /// A copy of the courier's, so that a search for the first van reads only the queue.
    pub tags: u64,
    pub cooling_until: Tick,
    pub misses: u32,
    pub with_pass: bool,
    pub is_reserved: bool,
    pub is_leaving: bool,
    /// Its turn comes from a move within the waitlist, which must not get it past the members.
    pub has_borrowed_turn: bool,
}

impl ListKind {
    pub fn chosen(is_waitlist: bool) -> Self {
        if is_waitlist { Self::Waitlist } else { Self::Members }
    }
}

impl Waiting {
    pub fn new(
        turn: Turn,
        courier_id: Id,
        joined_at: Timestamp,
        tags: u64,
        with_pass: bool,
    ) -> Self {
        let (cooling_until, misses, is_reserved, is_leaving) = Default::default();
        Self {
            turn,
            courier_id,
            joined_at,
            tags,
            cooling_until,
            misses,
            with_pass,
            is_reserved,
            is_leaving,
            has_borrowed_turn: false,
        }
    }

    pub fn state(&self) -> MemberState {
        match self {
            Self { is_reserved: true, .. } => MemberState::Reserved,
            Self { is_leaving: true, .. } => MemberState::Leaving,
            _ => MemberState::Waiting,
        }
    }
}

impl AreaQueue {
    pub fn list(&self, list: ListKind) -> &Ranking {
        match list {
            ListKind::Members => &self.members,
            ListKind::Waitlist => &self.waitlist,
        }
    }

    pub fn list_mut(&mut self, list: ListKind) -> &mut Ranking {
        match list {
            ListKind::Members => &mut self.members,
            ListKind::Waitlist => &mut self.waitlist,
        }
    }

    /// The waitlist comes first, so that taking them all out admits nobody on the way.
    pub fn everybody(&self) -> impl Iterator<Item = &Waiting> {
        self.waitlist.iter().chain(self.members.iter())
    }

    pub fn draw_turn(&mut self, with_pass: bool) -> Turn {
        self.last_number += 1;
        Turn::drawn(self.last_number, with_pass)
    }

    /// A turn with so many of the list ahead of it, or all if it has no more. The tail of the
    /// members is still ahead of those who will be admitted behind them.
    pub fn draw_turn_behind(&mut self, list: ListKind, ahead: usize) -> Turn {
        let (at_the_end, list) = (self.draw_turn(false), self.list(list));
        let last = list.iter_from(list.len().saturating_sub(1)).next();
        let mut to_come =
            self.waitlist.iter().skip_while(|it| last.is_some_and(|last| it.turn <= last.turn));
        let next = list.iter_from(ahead).next().or_else(|| to_come.next());
        next.map_or(at_the_end, |next| next.turn.just_ahead(self.last_number))
    }

    /// The turn with which one who has been taken off the waitlist stands among the members.
    pub fn turn_on_admission(&mut self, admitted: &Waiting) -> Turn {
        let last = self.members.iter_from(self.members.len().saturating_sub(1)).next();
        let would_overtake = last.is_some_and(|last| admitted.turn < last.turn);
        match admitted.has_borrowed_turn && !admitted.with_pass && would_overtake {
            true => self.draw_turn_behind(ListKind::Members, usize::MAX),
            false => admitted.turn.clone(),
        }
    }

    pub fn read(
        &self,
        area_id: Id,
        list: ListKind,
        offset: u32,
        limit: usize,
        now: Timestamp,
    ) -> Queue {
        let (list, offset) = (self.list(list), offset as usize);
        let mut couriers = Vec::with_capacity(limit.min(list.len().saturating_sub(offset)));
        couriers.extend((offset + 1..).zip(list.iter_from(offset)).take(limit).map(
            |(position, member)| {
                Member::builder()
                    .courier_id(&member.courier_id)
                    .position(position as u32)
                    .joined_at(member.joined_at)
                    .state(member.state())
                    .with_pass(member.with_pass)
                    .build()
            },
        ));
        Queue::builder()
            .area_id(area_id)
            .queue_version(self.version)
            .generated_at(now)
            .queue_length(self.members.len() as u32)
            .waitlist_length(self.waitlist.len() as u32)
            .couriers(couriers)
            .build()
    }
}
