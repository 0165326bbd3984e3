//! Checks the id and address of a cluster's node.

use hexrank_protocol::{AddNode, ClusterOperation};

use crate::error::excerpt;
use crate::limits::MAX_ADDRESS_LEN;

pub fn check_cluster_admin(request: &ClusterOperation) -> Result<(), String> {
    match request {
        ClusterOperation::AddNode(AddNode { node_id, address, .. }) => {
            check_node(*node_id, address)
        }
        _ => Ok(()),
    }
}

pub fn check_node(node_id: u64, address: &str) -> Result<(), String> {
    let has_port = address.rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0)
    });
    let is_plain = address.bytes().all(|byte| byte.is_ascii_graphic() && !b",/".contains(&byte));
    if node_id == 0 {
        Err("node ids count from 1".to_owned())
    } else if !has_port || !is_plain || address.len() > MAX_ADDRESS_LEN {
        Err(format!("a node's address is HOST:PORT, and not {:?}", excerpt(address)))
    } else {
        Ok(())
    }
}
