//! What a command does next: it has written its reply, or it needs the replies to some requests first.

use hexrank_engine::Now;
use hexrank_protocol::{Code, Id, Operation, Reply, Request};

use super::error::{Result, error};
use super::output::Output;
use super::session::Session;
use crate::node::Node;

/// What a command may use.
pub struct Call<'a> {
    pub node: &'a Node,
    pub now: Now,
    pub session: &'a mut Session,
    pub out: &'a mut Output,
    /// Earlier commands of the connection are still to be answered, so nothing may be written yet.
    pub is_behind: bool,
}

pub enum Step {
    Done,
    Ask(Ask),
}

pub struct Ask {
    pub fleet: Option<Id>,
    pub requests: Vec<Request>,
    pub overlap: Option<Overlap>,
    pub then: Then,
}

pub type Then = Box<dyn FnOnce(Vec<Reply>, &mut Call<'_>) -> Result<Step> + Send>;

/// Redis runs a connection's commands one after another. So a command starts only when all before it
/// are answered, unless they are all of one of these kinds, which the server keeps in order by itself.
/// Such a command is done after one step.
#[derive(Clone, Copy, PartialEq)]
pub enum Overlap {
    Pings,
    Commands,
}

/// Performs operations of one kind in a fleet. An answer is `None` if the fleet or the record is not there.
pub fn ask_each<O: Operation>(
    fleet: Option<Id>,
    operations: impl IntoIterator<Item = O>,
    then: impl FnOnce(Vec<Option<O::Output>>, &mut Call<'_>) -> Result<Step> + Send + 'static,
) -> Result<Step> {
    let then: Then = Box::new(|replies, call| {
        then(replies.into_iter().map(found).collect::<Result<_>>()?, call)
    });
    Ok(Step::Ask(Ask {
        fleet,
        requests: operations.into_iter().map(Into::into).collect(),
        overlap: None,
        then,
    }))
}

/// Does the same for one operation.
pub fn ask<O: Operation>(
    fleet: Option<Id>,
    operation: O,
    then: impl FnOnce(Option<O::Output>, &mut Call<'_>) -> Result<Step> + Send + 'static,
) -> Result<Step> {
    let then: Then = Box::new(|mut replies, call| then(found(replies.remove(0))?, call));
    Ok(Step::Ask(Ask { fleet, requests: vec![operation.into()], overlap: None, then }))
}

pub fn found<T: TryFrom<Reply, Error = Reply>>(reply: Reply) -> Result<Option<T>> {
    match T::try_from(reply) {
        Ok(answer) => Ok(Some(answer)),
        Err(Reply::Refused(refusal))
            if matches!(refusal.code, Code::NotFound | Code::UnknownFleet) =>
        {
            Ok(None)
        }
        Err(Reply::Refused(refusal)) => Err(refusal.into()),
        Err(_) => Err(error("the leader has given a reply of another kind")),
    }
}

impl Call<'_> {
    /// Ends the command with the reply that `write` adds.
    pub fn reply(&mut self, write: impl FnOnce(&mut Output)) -> Result<Step> {
        write(self.out);
        Ok(Step::Done)
    }
}
