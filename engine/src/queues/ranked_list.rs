//! Couriers in the order of their keys, in a B-tree that counts: a position is found from a key, and
//! a courier from a position, in logarithmic time. Clones share every node that neither has changed.

use std::sync::Arc;

use hexrank_protocol::codec::{Codec, DecodeError, Decoder, encode_len};

use super::{OrderKey, QueueEntry};

/// A change copies one node of each level, and the usual read of 20 should touch few.
const MAX_WIDTH: usize = 24;

#[derive(Clone, Default)]
pub(crate) struct RankedList(Option<Subtree>);

#[derive(Clone)]
struct Subtree {
    last: OrderKey,
    len: usize,
    node: Arc<Node>,
}

/// A node is never empty.
#[derive(Clone)]
enum Node {
    Leaf(Vec<QueueEntry>),
    Branch(Vec<Subtree>),
}

impl RankedList {
    #[inline]
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |root| root.len)
    }

    /// The courier with this key, and how many are ahead of it.
    pub fn find(&self, order_key: &OrderKey) -> Option<(usize, &QueueEntry)> {
        let (mut tree, mut ahead) = (self.0.as_ref()?, 0);
        loop {
            match &*tree.node {
                Node::Leaf(members) => {
                    return index_of(members, order_key).ok().map(|at| (ahead + at, &members[at]));
                }
                Node::Branch(children) => {
                    let at = child_for(children, order_key);
                    ahead += children[..at].iter().map(|child| child.len).sum::<usize>();
                    tree = &children[at];
                }
            }
        }
    }

    /// The caller must leave the courier's key as it is.
    pub fn get_mut(&mut self, order_key: &OrderKey) -> Option<&mut QueueEntry> {
        let mut tree = self.0.as_mut()?;
        loop {
            match Arc::make_mut(&mut tree.node) {
                Node::Leaf(members) => {
                    return index_of(members, order_key).ok().map(|at| &mut members[at]);
                }
                Node::Branch(children) => {
                    let at = child_for(children, order_key);
                    tree = &mut children[at];
                }
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &QueueEntry> {
        self.iter_from(0)
    }

    pub fn iter_from(&self, mut skipped: usize) -> impl Iterator<Item = &QueueEntry> {
        let leaves = std::iter::from_fn(move || {
            let rest = self.0.as_ref().filter(|root| skipped < root.len)?.leaf_from(skipped);
            skipped += rest.len();
            Some(rest)
        });
        leaves.flatten()
    }

    /// Adds a courier, and returns how many are ahead of it.
    pub fn insert(&mut self, member: QueueEntry) -> usize {
        let Some(root) = &mut self.0 else {
            self.0 = Some(Subtree::new(Node::Leaf(vec![member])));
            return 0;
        };
        let ahead = root.insert(member);
        if let Some(rest) = root.split_if_overfull() {
            *root = Subtree::new(Node::Branch(vec![root.clone(), rest]));
        }
        ahead
    }

    /// Takes a courier out, and also returns how many were ahead of it.
    pub fn remove(&mut self, order_key: &OrderKey) -> Option<(usize, QueueEntry)> {
        let (ahead, _) = self.find(order_key)?;
        let root = self.0.as_mut()?;
        let member = root.remove(order_key);
        while let Node::Branch(children) = &*root.node
            && let [only] = &children[..]
        {
            *root = only.clone();
        }
        self.0.take_if(|root| root.len == 0);
        Some((ahead, member))
    }
}

impl TryFrom<Vec<QueueEntry>> for RankedList {
    type Error = DecodeError;

    fn try_from(members: Vec<QueueEntry>) -> Result<Self, DecodeError> {
        if !members.is_sorted_by(|ahead, behind| ahead.order_key < behind.order_key) {
            return Err(DecodeError::Invalid("a queue is out of order"));
        }
        let mut list = Self::default();
        for member in members {
            list.insert(member);
        }
        Ok(list)
    }
}

impl Codec for RankedList {
    fn encode(&self, out: &mut Vec<u8>) {
        encode_len(self.len(), out);
        self.iter().for_each(|member| member.encode(out));
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        input.read::<Vec<QueueEntry>>()?.try_into()
    }
}

fn index_of(members: &[QueueEntry], order_key: &OrderKey) -> Result<usize, usize> {
    members.binary_search_by(|member| member.order_key.cmp(order_key))
}

fn child_for(children: &[Subtree], order_key: &OrderKey) -> usize {
    children.partition_point(|child| child.last < *order_key).min(children.len() - 1)
}

impl Node {
    fn width(&self) -> usize {
        match self {
            Self::Leaf(members) => members.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Leaf(members) => members.len(),
            Self::Branch(children) => children.iter().map(|child| child.len).sum(),
        }
    }

    fn last(&self) -> Option<&OrderKey> {
        match self {
            Self::Leaf(members) => members.last().map(|member| &member.order_key),
            Self::Branch(children) => children.last().map(|child| &child.last),
        }
    }
}

impl Subtree {
    fn new(node: Node) -> Self {
        let last = node.last().expect("a new node is not empty").clone();
        Self { last, len: node.len(), node: Arc::new(node) }
    }

    fn recount(&mut self) {
        self.len = self.node.len();
        if let Some(last) = self.node.last() {
            self.last.clone_from(last);
        }
    }

    /// The rest of the leaf in which the courier behind `skipped` others stands.
    fn leaf_from(&self, mut skipped: usize) -> &[QueueEntry] {
        match &*self.node {
            Node::Leaf(members) => &members[skipped..],
            Node::Branch(children) => {
                let mut rest = &children[..];
                while skipped >= rest[0].len {
                    (skipped, rest) = (skipped - rest[0].len, &rest[1..]);
                }
                rest[0].leaf_from(skipped)
            }
        }
    }

    fn insert(&mut self, member: QueueEntry) -> usize {
        let ahead = match Arc::make_mut(&mut self.node) {
            Node::Leaf(members) => {
                let at = index_of(members, &member.order_key)
                    .expect_err("no two couriers have the same key");
                // The next change copies the leaf, so spare room would never be used.
                members.reserve_exact(1);
                members.insert(at, member);
                at
            }
            Node::Branch(children) => {
                let at = child_for(children, &member.order_key);
                let ahead = children[at].insert(member);
                if let Some(rest) = children[at].split_if_overfull() {
                    children.insert(at + 1, rest);
                }
                ahead + children[..at].iter().map(|child| child.len).sum::<usize>()
            }
        };
        self.recount();
        ahead
    }

    fn split_if_overfull(&mut self) -> Option<Self> {
        if self.node.width() <= MAX_WIDTH {
            return None;
        }
        let rest = match Arc::make_mut(&mut self.node) {
            Node::Leaf(members) => Node::Leaf(members.split_off(members.len() / 2)),
            Node::Branch(children) => Node::Branch(children.split_off(children.len() / 2)),
        };
        self.recount();
        Some(Self::new(rest))
    }

    fn remove(&mut self, order_key: &OrderKey) -> QueueEntry {
        let member = match Arc::make_mut(&mut self.node) {
            Node::Leaf(members) => {
                members.remove(index_of(members, order_key).expect("it was found"))
            }
            Node::Branch(children) => {
                let at = child_for(children, order_key);
                let member = children[at].remove(order_key);
                if children[at].node.width() < MAX_WIDTH / 4 {
                    even_out(children, at.saturating_sub(1));
                }
                member
            }
        };
        self.recount();
        member
    }
}

/// Joins a child with the next, and parts them again in the middle if that is too wide.
fn even_out(children: &mut Vec<Subtree>, at: usize) {
    let next = children.remove(at + 1);
    match (Arc::make_mut(&mut children[at].node), &*next.node) {
        (Node::Leaf(members), Node::Leaf(more)) => members.extend_from_slice(more),
        (Node::Branch(children), Node::Branch(more)) => children.extend_from_slice(more),
        _ => unreachable!("all leaves are equally deep"),
    }
    children[at].recount();
    if let Some(rest) = children[at].split_if_overfull() {
        children.insert(at + 1, rest);
    }
}

#[cfg(test)]
mod tests {
    use hexrank_protocol::{Id, Timestamp};
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn member(order_key: OrderKey) -> QueueEntry {
        QueueEntry::new(order_key, Id::from(0), Timestamp::from_unix_ms(0), 0, false)
    }

    fn depth(tree: &Subtree) -> usize {
        match &*tree.node {
            Node::Leaf(_) => 1,
            Node::Branch(children) => 1 + depth(&children[0]),
        }
    }

    #[test]
    fn it_agrees_with_a_list_as_it_grows_and_shrinks_and_clones_stay_as_they_were() {
        let mut random = StdRng::seed_from_u64(1);
        let (mut ranked, mut list) = (RankedList::default(), Vec::<OrderKey>::new());
        let mut earlier = (ranked.clone(), list.clone());
        for number in 0..40_000 {
            let at = random.random_range(0..=list.len());
            if random.random_bool(if number < 15_000 { 0.7 } else { 0.35 }) {
                let order_key = list
                    .get(at)
                    .map_or(OrderKey::joining(number, false), |key| key.just_ahead(number));
                assert_eq!(ranked.insert(member(order_key.clone())), at);
                list.insert(at, order_key);
            } else if at < list.len() {
                let order_key = list.remove(at);
                assert_eq!(ranked.remove(&order_key), Some((at, member(order_key.clone()))));
                assert_eq!(ranked.find(&order_key), None);
            }
            assert_eq!(ranked.iter_from(at).next().map(|member| &member.order_key), list.get(at));
            if number % 500 == 0 {
                assert!(earlier.0.iter().map(|member| &member.order_key).eq(&earlier.1));
                earlier = (ranked.clone(), list.clone());
            }
        }
        assert_eq!(ranked.len(), list.len());
    }

    #[test]
    fn the_depth_follows_the_length_whatever_has_passed_through() {
        let order_key = |number| OrderKey::joining(number, false);
        let members = Vec::from_iter((0..100_000).map(|number| member(order_key(number))));
        let mut ranked = RankedList::try_from(members).unwrap();
        assert!(depth(ranked.0.as_ref().unwrap()) <= 5);
        for number in (0..100_000).filter(|number| number % 5000 != 0) {
            ranked.remove(&order_key(number)).unwrap();
        }
        assert!(depth(ranked.0.as_ref().unwrap()) <= 2);
        assert_eq!(ranked.find(&order_key(95_000)).unwrap().0, 19);
    }
}
