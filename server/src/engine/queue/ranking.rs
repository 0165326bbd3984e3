//! Couriers in order of turn, in a B-tree that counts: a position is found from a turn, and a
//! courier from a position, in logarithmic time. Clones share every node that neither has changed.

use std::sync::Arc;

use super::{Turn, Waiting};

/// A change copies one node of each level, and the usual read of 20 should touch few.
const MAX_WIDTH: usize = 24;

#[derive(Clone, Default)]
pub struct Ranking(Option<Subtree>);

#[derive(Clone)]
struct Subtree {
    last: Turn,
    len: usize,
    node: Arc<Node>,
}

/// Never empty.
#[derive(Clone)]
enum Node {
    Leaf(Vec<Waiting>),
    Branch(Vec<Subtree>),
}

impl Ranking {
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |root| root.len)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The courier with this turn, and how many are ahead of it.
    pub fn find(&self, turn: &Turn) -> Option<(usize, &Waiting)> {
        let (mut tree, mut ahead) = (self.0.as_ref()?, 0);
        loop {
            match &*tree.node {
                Node::Leaf(members) => {
                    return index_of(members, turn).ok().map(|at| (ahead + at, &members[at]));
                }
                Node::Branch(children) => {
                    let at = child_for(children, turn);
                    ahead += children[..at].iter().map(|child| child.len).sum::<usize>();
                    tree = &children[at];
                }
            }
        }
    }

    /// The caller must leave the courier's turn as it is.
    pub fn get_mut(&mut self, turn: &Turn) -> Option<&mut Waiting> {
        let mut tree = self.0.as_mut()?;
        loop {
            match Arc::make_mut(&mut tree.node) {
                Node::Leaf(members) => {
                    return index_of(members, turn).ok().map(|at| &mut members[at]);
                }
                Node::Branch(children) => {
                    let at = child_for(children, turn);
                    tree = &mut children[at];
                }
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Waiting> {
        self.iter_from(0)
    }

    pub fn iter_from(&self, mut skipped: usize) -> impl Iterator<Item = &Waiting> {
        let leaves = std::iter::from_fn(move || {
            let rest = self.0.as_ref().filter(|root| skipped < root.len)?.leaf_from(skipped);
            skipped += rest.len();
            Some(rest)
        });
        leaves.flatten()
    }

    /// Returns how many are ahead of the courier.
    pub fn insert(&mut self, member: Waiting) -> usize {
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

    /// Also returns how many were ahead of the courier.
    pub fn remove(&mut self, turn: &Turn) -> Option<(usize, Waiting)> {
        let (ahead, _) = self.find(turn)?;
        let root = self.0.as_mut()?;
        let member = root.remove(turn);
        while let Node::Branch(children) = &*root.node
            && let [only] = &children[..]
        {
            *root = only.clone();
        }
        self.0.take_if(|root| root.len == 0);
        Some((ahead, member))
    }
}

impl FromIterator<Waiting> for Ranking {
    fn from_iter<I: IntoIterator<Item = Waiting>>(members: I) -> Self {
        let mut ranking = Self::default();
        for member in members {
            ranking.insert(member);
        }
        ranking
    }
}

fn index_of(members: &[Waiting], turn: &Turn) -> Result<usize, usize> {
    members.binary_search_by(|member| member.turn.cmp(turn))
}

fn child_for(children: &[Subtree], turn: &Turn) -> usize {
    children.partition_point(|child| child.last < *turn).min(children.len() - 1)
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

    fn last(&self) -> Option<&Turn> {
        match self {
            Self::Leaf(members) => members.last().map(|member| &member.turn),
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
    fn leaf_from(&self, mut skipped: usize) -> &[Waiting] {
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

    fn insert(&mut self, member: Waiting) -> usize {
        let ahead = match Arc::make_mut(&mut self.node) {
            Node::Leaf(members) => {
                let at = index_of(members, &member.turn).expect_err("no two have one turn");
                members.insert(at, member);
                at
            }
            Node::Branch(children) => {
                let at = child_for(children, &member.turn);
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

    fn remove(&mut self, turn: &Turn) -> Waiting {
        let member = match Arc::make_mut(&mut self.node) {
            Node::Leaf(members) => members.remove(index_of(members, turn).expect("it was found")),
            Node::Branch(children) => {
                let at = child_for(children, turn);
                let member = children[at].remove(turn);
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

    fn member(turn: Turn) -> Waiting {
        Waiting::new(turn, Id::from(0), Timestamp::from_unix_ms(0), 0, false)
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
        let (mut ranking, mut list) = (Ranking::default(), Vec::<Turn>::new());
        let mut earlier = (ranking.clone(), list.clone());
        for number in 0..40_000 {
            let at = random.random_range(0..=list.len());
            if random.random_bool(if number < 15_000 { 0.7 } else { 0.35 }) {
                let turn =
                    list.get(at).map_or(Turn::drawn(number, false), |it| it.just_ahead(number));
                assert_eq!(ranking.insert(member(turn.clone())), at);
                list.insert(at, turn);
            } else if at < list.len() {
                let turn = list.remove(at);
                assert_eq!(ranking.remove(&turn), Some((at, member(turn.clone()))));
                assert_eq!(ranking.find(&turn), None);
            }
            assert_eq!(ranking.iter_from(at).next().map(|it| &it.turn), list.get(at));
            if number % 500 == 0 {
                assert!(earlier.0.iter().map(|it| &it.turn).eq(&earlier.1));
                earlier = (ranking.clone(), list.clone());
            }
        }
        assert_eq!(ranking.len(), list.len());
    }

    #[test]
    fn the_depth_follows_the_length_whatever_has_passed_through() {
        let turn = |number| Turn::drawn(number, false);
        let mut ranking: Ranking = (0..100_000).map(|number| member(turn(number))).collect();
        assert!(depth(ranking.0.as_ref().unwrap()) <= 5);
        for number in (0..100_000).filter(|number| number % 5000 != 0) {
            ranking.remove(&turn(number)).unwrap();
        }
        assert!(depth(ranking.0.as_ref().unwrap()) <= 2);
        assert_eq!(ranking.find(&turn(95_000)).unwrap().0, 19);
    }
}
