//! One area's queue as data. A clone is cheap, so readers are given the whole of each version.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{Id, Member, MemberState, Queue, Timestamp};

use super::OrderKey;
use super::ranked_list::RankedList;
use crate::Tick;

/// One version of an area's queue and its waitlist.
#[derive(Clone, Default, Codec)]
pub struct AreaQueue {
    pub(crate) members: RankedList,
    /// Those who found the queue full. They keep their order keys when they are admitted.
    pub(crate) waitlist: RankedList,
    /// The last number that went into an order key.
    pub(crate) last_number: u64,
    /// It rises with every change that a read would show.
    pub version: u64,
}

/// One of the two lists of an [`AreaQueue`].
#[derive(Debug, Clone, Copy, PartialEq, Codec)]
pub enum ListKind {
    /// The queue itself.
    Members = 0,
    /// Those who wait for room in it.
    Waitlist = 1,
}

/// A courier in a queue or on its waitlist.
#[derive(Debug, Clone, PartialEq, Codec)]
pub(crate) struct QueueEntry {
    pub order_key: OrderKey,
    pub courier_id: Id,
    pub joined_at: Timestamp,
    /// The bits of the courier's tags, so that a search for the first van passes over the others quickly.
    #[codec(skip)]
    pub tags: u64,
    pub cooling_until: Tick,
    pub misses: u32,
    pub with_pass: bool,
    pub is_reserved: bool,
    pub is_leaving: bool,
    /// Its order key comes from a move within the waitlist, which must not get it past the members.
    pub was_moved_on_waitlist: bool,
}

impl ListKind {
    /// The list that a request's `waitlist` flag asks for.
    #[inline]
    pub fn chosen(is_waitlist: bool) -> Self {
        if is_waitlist { Self::Waitlist } else { Self::Members }
    }
}

impl QueueEntry {
    pub fn new(
        order_key: OrderKey,
        courier_id: Id,
        joined_at: Timestamp,
        tags: u64,
        with_pass: bool,
    ) -> Self {
        let (cooling_until, misses, is_reserved, is_leaving) = Default::default();
        Self {
            order_key,
            courier_id,
            joined_at,
            tags,
            cooling_until,
            misses,
            with_pass,
            is_reserved,
            is_leaving,
            was_moved_on_waitlist: false,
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
    /// How many couriers one of the lists has.
    pub fn len_of(&self, list: ListKind) -> usize {
        self.list(list).len()
    }

    /// When the courier at the head of the queue joined it.
    pub fn first_joined_at(&self) -> Option<Timestamp> {
        self.members.iter().next().map(|first| first.joined_at)
    }

    pub(crate) fn list(&self, list: ListKind) -> &RankedList {
        match list {
            ListKind::Members => &self.members,
            ListKind::Waitlist => &self.waitlist,
        }
    }

    pub(crate) fn list_mut(&mut self, list: ListKind) -> &mut RankedList {
        match list {
            ListKind::Members => &mut self.members,
            ListKind::Waitlist => &mut self.waitlist,
        }
    }

    /// The entries of both lists. The waitlist comes first, so that taking them all out admits nobody on the way.
    pub(crate) fn everybody(&self) -> impl Iterator<Item = &QueueEntry> {
        self.waitlist.iter().chain(self.members.iter())
    }

    /// The members from the head on, and then the waitlist.
    pub(crate) fn in_order(&self) -> impl Iterator<Item = &QueueEntry> {
        self.members.iter().chain(self.waitlist.iter())
    }

    /// The ids of the members from the head on, and then of the waitlist.
    pub fn courier_ids(&self) -> impl Iterator<Item = &Id> {
        self.in_order().map(|entry| &entry.courier_id)
    }

    pub(crate) fn next_order_key(&mut self, with_pass: bool) -> OrderKey {
        self.last_number += 1;
        OrderKey::joining(self.last_number, with_pass)
    }

    /// A key that has `ahead` of the list's entries in front of it, or all of them if there are fewer.
    /// A key at the tail of the members stays in front of those who will be admitted later.
    pub(crate) fn order_key_behind(&mut self, list: ListKind, ahead: usize) -> OrderKey {
        let (at_the_end, list) = (self.next_order_key(false), self.list(list));
        let last = list.iter_from(list.len().saturating_sub(1)).next();
        let mut to_come = self
            .waitlist
            .iter()
            .skip_while(|entry| last.is_some_and(|last| entry.order_key <= last.order_key));
        let next = list.iter_from(ahead).next().or_else(|| to_come.next());
        next.map_or(at_the_end, |next| next.order_key.just_ahead(self.last_number))
    }

    /// The key at which an arrival at `joined_at` belongs. Moves have put some entries out of their
    /// order of arrival, so it is where the fewest are on the wrong side, and the last such place.
    pub(crate) fn order_key_for(&mut self, joined_at: Timestamp) -> OrderKey {
        let (mut balance, mut best) = (0, (0, 0));
        for (passed, entry) in (1..).zip(self.in_order()) {
            balance += if entry.with_pass || entry.joined_at <= joined_at { 1 } else { -1 };
            best = best.max((balance, passed));
        }
        self.order_key_at(best.1)
    }

    /// A key that has `ahead` entries in front of it, counting on from the queue into the waitlist.
    pub(crate) fn order_key_at(&mut self, ahead: usize) -> OrderKey {
        match ahead.checked_sub(self.members.len()) {
            Some(waitlisted_ahead) if waitlisted_ahead > 0 => {
                self.order_key_behind(ListKind::Waitlist, waitlisted_ahead)
            }
            _ => self.order_key_behind(ListKind::Members, ahead),
        }
    }

    /// Whether the first on the waitlist would be admitted ahead of a member.
    pub(crate) fn would_waitlist_overtake(&self) -> bool {
        let last = self.members.iter_from(self.members.len().saturating_sub(1)).next();
        self.waitlist
            .iter()
            .next()
            .zip(last)
            .is_some_and(|(first, last)| first.order_key < last.order_key)
    }

    /// The key with which a courier who has been taken off the waitlist stands among the members.
    pub(crate) fn order_key_on_admission(&mut self, admitted: &QueueEntry) -> OrderKey {
        let last = self.members.iter_from(self.members.len().saturating_sub(1)).next();
        let would_overtake = last.is_some_and(|last| admitted.order_key < last.order_key);
        match admitted.was_moved_on_waitlist && !admitted.with_pass && would_overtake {
            true => self.order_key_behind(ListKind::Members, usize::MAX),
            false => admitted.order_key.clone(),
        }
    }

    /// Reads up to `limit` entries of a list, after skipping `offset` from its head.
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
