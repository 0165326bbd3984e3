//! The quick path for a run of `GEOADD`s of one member each.

use hexrank_engine::Now;
use hexrank_protocol::PingResult;

use super::{Pipeline, Waiting};
use crate::handoff::ReplyTo;
use crate::net::resp::commands::moves;
use crate::net::resp::step::{Overlap, Then};
use crate::net::resp::words::Words;
use crate::net::scheduling::ServeContext;
use crate::router::{Caller, Router};

impl Pipeline {
    /// Serves the `GEOADD`s of one member each that begin these commands, and returns their number. They
    /// are most of the traffic, so they share a router, and their couriers are fetched together.
    pub(super) fn serve_moves<'a>(
        &mut self,
        commands: impl Iterator<Item = (&'a [&'a [u8]], usize)> + Clone,
        context: &mut ServeContext<'_>,
        now: Now,
    ) -> usize {
        let Some(key) = commands.clone().next().and_then(|(words, _)| moves::key_of(words)) else {
            return 0;
        };
        let (node, moves) = (
            context.node,
            commands.map_while(|(words, _)| (moves::key_of(words) == Some(key)).then_some(words)),
        );
        let may_begin = self.waiting.back().is_none_or(|last| last.overlap == Some(Overlap::Pings));
        let fleet = Words(&[key]).fleet().ok().filter(|_| {
            may_begin && !self.must_relay(node) && !self.session.is_in_refused_transaction
        });
        let scope = fleet.and_then(|fleet| self.session.scope(node, &Some(fleet)).ok());
        let Some(scope) = scope.filter(|scope| scope.denial().is_none() && !scope.has_allowance())
        else {
            return 0;
        };

        let mut router = Router::new(node, now, &scope);
        let (positions, areas, fences) = router.positions();
        let likely_slots =
            positions.prefetch_records(moves.clone().map(|words| words.last().copied()));
        positions.prefetch_moves(&likely_slots, areas, fences);
        let (fleet_now, position_ttl, mut served) =
            (scope.fleet.clock.at(now), scope.fleet.position_ttl(), 0);
        for (words, likely_slot) in moves.zip(likely_slots) {
            let Ok(ping) = moves::read_move(&mut Words(&words[2..]), now) else { break };
            let last = moves::last_seen(
                &scope.fleet,
                &ping.courier_id,
                likely_slot,
                fleet_now.tick - position_ttl,
                self.is_owed(),
            );
            let Some(last) = last else { break };
            let added = u8::from(last.is_none() && moves::has_position(&ping));
            served += 1;
            let caller = Caller { session_request: None, is_waiting: self.is_owed(), likely_slot };
            let routed = match router.route_ping(&ping, caller) {
                Ok(PingResult::Applied { .. }) if !self.is_owed() => {
                    self.out.integer(added);
                    continue;
                }
                routed => routed,
            };
            let (request_id, io_thread, connection) =
                (self.next_request_id, context.io_thread, context.token);
            self.next_request_id += 1;
            let reply_to = || ReplyTo::Socket { io_thread, connection, request_id, version: None };
            let reply = routed.map_or_else(
                |routed| routed.or_defer(context.batch, reply_to),
                |result| Some(result.into()),
            );
            let then: Then =
                Box::new(move |replies, call| moves::count_applied(replies, added.into(), call));
            let (missing, overlap) = (usize::from(reply.is_none()), Some(Overlap::Pings));
            self.waiting.push_back(Waiting {
                request_id,
                replies: vec![reply],
                missing,
                overlap,
                is_relayed: false,
                awaits_events: false,
                then,
            });
        }
        served
    }
}
