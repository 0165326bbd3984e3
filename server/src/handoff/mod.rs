//! The queues between threads, and the messages in them.
//!
//! A thread that hands work on knows only the queue, and not the thread behind it. So the router
//! does not depend on the writer, the feed or the cluster, and they do not depend on the sockets.

mod cluster_admin;
mod mailbox;
mod replies;
mod subscriptions;
mod work;

pub use cluster_admin::{ClusterAdminQueue, ClusterCall};
pub use mailbox::{Inbox, IoMessage, Mailbox, Protocol, WAKER, mailbox};
pub use replies::{Answer, ReplyTo, SocketAnswer, deliver, push_reply};
pub use subscriptions::{FeedMessage, FeedQueue, Subscriber};
pub use work::{EngineRead, SearchStage, Task, Work, WriterQueue};
