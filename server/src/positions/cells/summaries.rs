//! Keeps each node's summary of the search keys below it, and takes back empty subdivisions.
//!
//! A summary may hold too much, but never too little. So a search key is added at once, all the way
//! up the tree, and is taken out later by [`Cells::tidy`].
//!
//! Locks are taken from a child toward the root, and are all held until the last summary has been
//! widened. Whoever finds a search key in a summary, under that node's lock, therefore knows that
//! every ancestor has it too.

use super::Cells;
use super::family::{FAMILY_LEN, Node};
use crate::positions::blocks::EntryId;
use crate::positions::search_keys::{SearchKeys, Summary};

impl Cells {
    /// Gives an entry new search keys. The caller holds its courier's lock.
    #[inline]
    pub fn set_search_keys(&self, entry: EntryId, old: SearchKeys, new: SearchKeys) {
        let node = self.node_of(entry);
        let mut chain = node.chain().lock();
        self.widen_summaries(node, new.into());
        self.blocks.set_search_keys(&mut chain, entry, old, new);
        self.stale_nodes.insert(node.id);
    }

    /// Adds to the summaries of a node, whose lock the caller holds, and of its ancestors.
    #[inline]
    pub(super) fn widen_summaries(&self, node: Node<'_>, added: Summary) {
        if node.widen_summary(added) {
            self.widen_above(node, added);
        }
    }

    #[inline(never)]
    fn widen_above(&self, node: Node<'_>, added: Summary) {
        if let Some(parent) = self.parent_of(node) {
            let _lock = parent.chain().lock();
            self.widen_summaries(parent, added);
        }
    }

    /// Takes out of the summaries what nobody has any more, and takes back the subdivisions that
    /// have emptied. Only one thread may call it.
    pub fn tidy(&self) {
        for id in self.stale_nodes.take_below(self.family_indexes.end() * FAMILY_LEN as u32) {
            // The node may have been pruned since it was marked.
            let mut next = Some(self.node(id)).filter(|node| node.cell().is_some());
            while let Some(node) = next {
                next = if self.tidy_node(node) { self.parent_of(node) } else { None };
            }
        }
    }

    /// Says whether the node's parent must be tidied in turn.
    fn tidy_node(&self, node: Node<'_>) -> bool {
        node.children().into_iter().for_each(|family| self.prune(node, family));
        let _lock = node.chain().lock();
        let children = node.children().into_iter().flat_map(|family| self.siblings(family));
        let own = self.blocks.summarise(node.chain());
        node.narrow_summary(children.map(Node::summary).fold(own, Summary::union)) || node.is_bare()
    }

    /// Takes back the node's family of children if it has emptied.
    fn prune(&self, node: Node<'_>, family: u32) {
        let children = self.siblings(family);
        let is_empty = || children.iter().all(|child| child.is_bare());
        if !is_empty() {
            return;
        }
        // No other thread waits for a node while it holds a sibling, so this cannot deadlock.
        let _locks = children.map(|child| child.chain().lock());
        if !is_empty() {
            return;
        }
        let _parents_lock = node.chain().lock();
        node.set_children(None);
        for child in children {
            child.set_cell(None);
            child.narrow_summary(Summary::default());
        }
        self.family_indexes.give_back(family);
    }
}
