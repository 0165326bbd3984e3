//! openraft's own tests of a log store and a state machine.

use std::collections::VecDeque;
use std::sync::Arc;

use hexrank_engine::Now;
use hexrank_persistence::Disk;
use hexrank_testkit::SimulatedDisk;
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};

use crate::cluster::Types;
use crate::cluster::log::{HardState, LogFiles, LogStore};
use crate::cluster::replica::Replica;
use crate::cluster::state_machine::StateMachine;
use crate::config::Config;
use crate::handoff::WriterQueue;
use crate::node::Node;
use crate::storage::LoadedState;

struct Stores;

impl StoreBuilder<Types, LogStore, StateMachine> for Stores {
    async fn build(&self) -> Result<((), LogStore, StateMachine), StorageError<Types>> {
        let (disk, loaded): (Arc<dyn Disk>, _) =
            (Arc::new(SimulatedDisk::new(0)), LoadedState::new(None).unwrap());
        let config = Config::from_toml("storage.segment_kb = 1").unwrap();
        let node = Arc::new(Node::new(config, Now::START));
        let files = LogFiles::create(node.clone(), disk.clone(), HardState::default()).unwrap();
        let replica = Replica::new(node.clone(), loaded, WriterQueue::new(None).1, Vec::new());
        Ok(((), LogStore::start(files, VecDeque::new()), StateMachine::new(node, replica, disk)))
    }
}

#[tokio::test]
async fn the_log_and_the_engine_pass_openrafts_suite() {
    Suite::test_all(Stores).await.unwrap();
}
