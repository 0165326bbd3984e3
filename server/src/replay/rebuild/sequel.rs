//! What has happened on the server since the files end, and how that changes the replayed order.

use std::collections::{HashMap, HashSet};

use hexrank_engine::Tick;
use hexrank_protocol::{
    Actor, Event, EventKind, Id, ListedCourier, Member, MemberState, Reason, Timestamp,
};

/// Where the files end.
#[derive(Default)]
pub struct End {
    pub at_ms: i64,
    /// A ping that is dated up to this much before the end may have arrived after it.
    pub max_delay: Tick,
    /// The time of each courier's last ping that was applied.
    pub last_pings: HashMap<Id, Timestamp>,
}

impl End {
    /// Whether a ping of this time came after those in the files.
    pub fn is_before_ping(&self, courier_id: &Id, event_ts: Timestamp) -> bool {
        event_ts.unix_ms() > self.at_ms - self.max_delay
            && self.last_pings.get(courier_id).is_none_or(|last| *last < event_ts)
    }
}

/// The couriers whom something has happened to in the area, since the end.
#[derive(Default)]
pub struct Sequel {
    /// They have ended the stay that the files show.
    pub departed: HashSet<Id>,
    pub expired: HashSet<Id>,
    arrived: HashSet<Id>,
    moved: HashSet<Id>,
}

impl Sequel {
    /// Takes an event of the area's history or of a courier's, in any order and any number of times.
    pub fn note(&mut self, event: &Event, area_id: &Id, end: &End) {
        let Some(courier_id) = &event.courier_id else { return };
        let is_after_end = match event.by {
            Actor::Ping { .. } => end.is_before_ping(courier_id, event.at),
            _ => event.at.unix_ms() > end.at_ms,
        };
        let couriers = match (event.kind, event.reason) {
            _ if !is_after_end => return,
            (EventKind::Offer, Reason::Accepted) => &mut self.departed,
            _ if event.area_id.as_ref() != Some(area_id) => return,
            // These may be the very mistakes that are being repaired.
            (_, Reason::Rebuilt | Reason::Ineligible | Reason::AreaRemoved) => return,
            (EventKind::Left | EventKind::LeftWaitlist | EventKind::Forfeited, Reason::Expired) => {
                &mut self.expired
            }
            (EventKind::Left | EventKind::LeftWaitlist | EventKind::Forfeited, _) => {
                &mut self.departed
            }
            (EventKind::Member, _) | (_, Reason::Reinstated) => &mut self.moved,
            (_, Reason::Dwelled) => &mut self.arrived,
            _ => return,
        };
        couriers.insert(courier_id.clone());
    }

    /// Returns the new order. Those who have joined since stand behind the replayed. A member who is
    /// where a command has put it stays behind the one who is ahead of it now.
    pub fn merge(&self, replayed: &[Member], live: &[Member], end: &End) -> Vec<ListedCourier> {
        let replayed_by_id =
            HashMap::<_, _>::from_iter(replayed.iter().map(|member| (&member.courier_id, member)));
        let (mut followers, mut newcomers) =
            (HashMap::<Option<&Id>, Vec<&Member>>::new(), Vec::new());
        let (mut following, mut ahead) = (HashSet::new(), None);
        for member @ Member { courier_id, .. } in live {
            let in_replay = replayed_by_id.get(courier_id);
            let has_unseen_pass = member.with_pass && !in_replay.is_some_and(|own| own.with_pass);
            let is_new = self.arrived.contains(courier_id)
                || end.is_before_ping(courier_id, member.joined_at);
            let stands_by_reservation =
                member.state == MemberState::Reserved && in_replay.is_none() && !is_new;
            if self.moved.contains(courier_id) || has_unseen_pass || stands_by_reservation {
                followers.entry(ahead).or_default().push(member);
                following.insert(courier_id);
            } else if in_replay.is_some() {
                ahead = Some(courier_id);
            } else if is_new {
                newcomers.push(member);
                ahead = Some(courier_id);
            }
        }
        let placed = replayed
            .iter()
            .filter(|member| !following.contains(&member.courier_id))
            .chain(newcomers);
        let behind = |ahead| followers.get(&ahead).into_iter().flatten().copied();
        let order = behind(None).chain(
            placed.flat_map(|member| [member].into_iter().chain(behind(Some(&member.courier_id)))),
        );
        order.map(listed).collect()
    }
}

pub fn listed(member: &Member) -> ListedCourier {
    ListedCourier::builder().courier_id(&member.courier_id).joined_at(member.joined_at).build()
}
