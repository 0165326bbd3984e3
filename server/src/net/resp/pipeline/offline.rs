//! A pipeline without a socket, for the fuzzers.

use hexrank_engine::Now;

use super::Pipeline;
use crate::handoff::{Answer, ReplyTo, Work};
use crate::net::resp::session::Session;
use crate::net::scheduling::ServeContext;
use crate::node::Node;

/// Serves a client's bytes without a socket, and returns the replies. `decide` does the writer's work.
pub fn serve_offline(
    node: &Node,
    now: Now,
    mut input: &[u8],
    mut decide: impl FnMut(Vec<Work>) -> Vec<(ReplyTo, Answer)>,
) -> Vec<u8> {
    let mut pipeline = Pipeline::new(Session::new(node, 1), None);
    loop {
        let mut batch = Vec::new();
        let mut context = ServeContext {
            node,
            io_thread: 0,
            token: mio::Token(0),
            waited_ms: 0,
            batch: &mut batch,
        };
        let _ = pipeline.session.renew(node);
        pipeline.resume(&mut context);
        let (len, was_owed) = (input.len(), pipeline.is_owed());
        pipeline.serve(&mut context, &mut input, now);
        let answers = decide(batch);
        if answers.is_empty() && input.len() == len && was_owed == pipeline.is_owed() {
            return pipeline.out.unsent().to_vec();
        }
        for (reply_to, answer) in answers {
            if let ReplyTo::Socket { request_id, .. } = reply_to {
                pipeline.answer(request_id, answer.into());
            }
        }
    }
}
