//! The list of a cluster's nodes, as the settings give it.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;

use crate::limits::MAX_NODES;
use crate::validation::check_node;

/// The nodes of a cluster, written as `1=HOST:PORT,2=HOST:PORT,3=HOST:PORT`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Peers(pub(crate) BTreeMap<u64, String>);

impl Peers {
    pub(crate) fn addresses(&self) -> Vec<String> {
        self.0.values().cloned().collect()
    }
}

impl FromStr for Peers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut peers = BTreeMap::new();
        for part in text.split(',').map(str::trim) {
            let pair = part
                .split_once('=')
                .and_then(|(id, address)| Some((id.trim().parse().ok()?, address.trim())));
            let (node_id, address) = pair
                .ok_or_else(|| format!("a peer is written like 1=HOST:PORT, and not {part:?}"))?;
            check_node(node_id, address)?;
            if peers.values().any(|earlier| earlier == address)
                || peers.insert(node_id, address.to_owned()).is_some()
            {
                return Err(format!("{part:?} repeats an earlier peer's id or address"));
            }
        }
        match peers.len() {
            ..=MAX_NODES => Ok(Self(peers)),
            _ => Err(format!("a cluster has {MAX_NODES} nodes at most")),
        }
    }
}

impl TryFrom<String> for Peers {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
