//! The order of a large sorted set: a B+ tree that counts the members under each child.
//!
//! ```text
//! height  count  parent  then a leaf's run, or a branch's children: (floor, node, members under it)
//!   1       2      4                                                  8      4         4
//! ```
//!
//! A child's floor is a score that parts it from the child before: none there is higher, and none here is lower.
//! Branches hold no members, so a search that ties with a floor looks at the child's first member. Every node names
//! its parent, so a member found through the index is ranked or removed with no comparison at all.
//!
//! No node is empty. One that becomes sparse joins a sibling if they fit together.

use ebb_store::{Body, BodyMut, NodeId};

use super::{Few, Target, index, run};
use crate::bytes::{self, At};
use crate::format::COUNT;
use crate::table::{self, ANCHOR};

const HEIGHT: At<u8> = At::new(0);
const PARENT: At<NodeId> = At::new(COUNT.end());
pub const HEADER: usize = PARENT.end();
/// The parent of the top node.
const NONE: NodeId = NodeId::ROOT;

const FLOOR: At<f64> = At::new(0);
const NODE: At<NodeId> = At::new(FLOOR.end());
const SIZE: At<u32> = At::new(NODE.end());
const CHILD: usize = SIZE.end();

/// The most entries in a leaf, or children in a branch.
pub const WIDEST: usize = 40;
const SPARSE: usize = WIDEST / 4;
const BUILT: usize = WIDEST * 3 / 4;
/// The cache lines of a usual node.
pub const LINES: usize = 12;

type Child = [u8; CHILD];

#[inline(always)]
fn children(branch: &[u8]) -> &[Child] {
    branch[HEADER..].as_chunks().0
}

#[inline(always)]
fn child_offset(index: usize) -> usize {
    HEADER + index * CHILD
}

#[inline(always)]
fn is_leaf(node: &[u8]) -> bool {
    HEIGHT.get(node) == 0
}

fn size(children: &[Child]) -> usize {
    children.iter().map(|child| SIZE.get(child) as usize).sum()
}

#[inline(always)]
fn position(branch: &[u8], node: NodeId) -> usize {
    // Queues and timelines change at the ends.
    let position = match children(branch) {
        [before @ .., last] if NODE.get(last) == node => Some(before.len()),
        all => all.iter().position(|child| NODE.get(child) == node),
    };
    position.expect("a node is among its parent's children")
}

/// A node's parent, and its position there.
#[inline(always)]
fn up(body: Body, node: NodeId) -> Option<(NodeId, usize)> {
    let parent = PARENT.get(body.get(node));
    (parent != NONE).then(|| (parent, position(body.get(parent), node)))
}

/// Goes down to a leaf, through the children that `choose` picks.
#[inline(always)]
fn descend(body: Body, mut choose: impl FnMut(&[Child]) -> usize) -> NodeId {
    let mut node = ANCHOR.get(body.root());
    loop {
        let bytes = body.get(node);
        if is_leaf(bytes) {
            return node;
        }
        node = NODE.get(&children(bytes)[choose(children(bytes))]);
        body.prefetch(node, LINES);
    }
}

fn first_entry(body: Body<'_>, mut node: NodeId) -> run::Entry<'_> {
    loop {
        match body.get(node) {
            leaf if is_leaf(leaf) => return run::Entry::at(leaf, HEADER),
            branch => node = NODE.get(&children(branch)[0]),
        }
    }
}

/// The leaf where the members before `target` end.
#[inline]
pub fn leaf_for(body: Body, target: Target) -> NodeId {
    let order = |child: &Child| target.compare_score(FLOOR.get(child));
    let starts_before = |child: &Child| target.follows(body, first_entry(body, NODE.get(child)));
    descend(body, |children| {
        let children = &children[1..];
        let mut low = children.partition_point(|child| order(child).is_lt());
        if children.get(low).is_none_or(|child| order(child).is_gt()) {
            return low;
        }
        // Each step among ties is a walk down the tree. Unlike `partition_point`, this lets the next start meanwhile.
        let mut high = children.partition_point(|child| order(child).is_le());
        // Members of one score are often added in order, so the last is tried first.
        let mut middle = high - 1;
        while low < high {
            if starts_before(&children[middle]) {
                low = middle + 1;
            } else {
                high = middle;
            }
            middle = low.midpoint(high);
        }
        low
    })
}

/// The leaf of the member at `rank`, and the member's index there.
pub fn select(body: Body, mut rank: usize) -> (NodeId, usize) {
    let mut total = table::len(body.root());
    let leaf = descend(body, |children| {
        let sizes = children.iter().map(|child| SIZE.get(child) as usize).enumerate();
        let is_late = rank > total / 2;
        let mut skipped = if is_late { total - 1 - rank } else { rank };
        let holds = |&(_, size): &(usize, usize)| skipped.checked_sub(size).inspect(|&rest| skipped = rest).is_none();
        let (index, size) =
            if is_late { sizes.rev().find(holds) } else { { sizes }.find(holds) }.expect("the rank exists");
        (rank, total) = (if is_late { size - 1 - skipped } else { skipped }, size);
        index
    });
    (leaf, rank)
}

/// The number of members in front of a leaf.
pub fn rank(body: Body, leaf: NodeId) -> usize {
    std::iter::successors(up(body, leaf), |&(parent, _)| up(body, parent))
        .map(|(parent, position)| size(&children(body.get(parent))[..position]))
        .sum()
}

/// Overwrites the root with a tree of the entries of a long run, and its index.
pub fn build(body: &mut BodyMut, entries: &[u8]) {
    let (mut level, mut at) = (Vec::new(), 0);
    while at < entries.len() {
        let (count, end) =
            run::entries_from(entries, at).take(BUILT).fold((0, at), |(count, _), it| (count + 1, it.end));
        level.push(new_child(run::Entry::at(entries, at).score(), new_node(body, 0, count, &entries[at..end]), count));
        at = end;
    }
    index::build(body, level.iter().map(|leaf| NODE.get(leaf)));
    let mut height = 0;
    while level.len() > 1 {
        height += 1;
        let branch = |children: &[Child]| {
            let node = new_node(body, height, children.len(), children.as_flattened());
            children.iter().for_each(|child| PARENT.set(body.get_mut(NODE.get(child)), node));
            new_child(FLOOR.get(&children[0]), node, size(children))
        };
        level = level.chunks(BUILT).map(branch).collect();
    }
    ANCHOR.set(body.get_mut(NodeId::ROOT), NODE.get(&level[0]));
}

fn new_node(body: &mut BodyMut, height: u8, count: usize, contents: &[u8]) -> NodeId {
    let mut header = [0; HEADER];
    HEIGHT.set(&mut header, height);
    COUNT.set(&mut header, count as u16);
    bytes::add_node(body, &[&header, contents])
}

fn new_child(floor: f64, node: NodeId, size: usize) -> Child {
    let mut child = [0; CHILD];
    FLOOR.set(&mut child, floor);
    NODE.set(&mut child, node);
    SIZE.set(&mut child, size as u32);
    child
}

#[inline]
fn resize_ancestors(body: &mut BodyMut, mut node: NodeId, change: i32) {
    let mut parent = PARENT.get(body.get(node));
    while parent != NONE {
        let branch = body.get_mut(parent);
        let size = SIZE.after(child_offset(position(branch, node)));
        size.update(branch, |size| size.wrapping_add_signed(change));
        (node, parent) = (parent, PARENT.get(branch));
    }
}

/// To be called when a leaf has gained one entry, which is in the index, and now has `count`.
#[inline]
pub fn grown(body: &mut BodyMut, leaf: NodeId, count: usize) {
    resize_ancestors(body, leaf, 1);
    if count > WIDEST {
        split(body, leaf, count / 2);
    }
}

/// To be called when a leaf has lost `removed` entries and now has `count`. The tree must not become empty.
#[inline]
pub fn shrunk(body: &mut BodyMut, leaf: NodeId, removed: usize, count: usize) {
    resize_ancestors(body, leaf, -(removed as i32));
    if count < SPARSE {
        join(body, leaf, count);
    }
}

/// What points at a node's contents from below or aside: children's parent fields, or the index's links.
enum Links {
    Children(Few<NodeId>),
    Hashes(Few<u32>),
}

impl Links {
    fn of(body: Body, node: NodeId, skip: usize) -> Self {
        match body.get(node) {
            leaf if is_leaf(leaf) => Self::Hashes(index::hashes(body, run::entries(body, node).skip(skip))),
            branch => Self::Children(children(branch)[skip..].iter().map(|c| NODE.get(c)).collect()),
        }
    }

    fn repoint(self, body: &mut BodyMut, from: NodeId, to: NodeId) {
        match self {
            Self::Children(nodes) => nodes.iter().for_each(|&n| PARENT.set(body.get_mut(n), to)),
            Self::Hashes(hashes) => hashes.iter().for_each(|&h| index::repoint(body, h, from, to)),
        }
    }
}

/// Moves all but the first `kept` of a node's entries or children to a new sibling.
fn split(body: &mut BodyMut, node: NodeId, kept: usize) {
    let view = body.view();
    let (bytes, links) = (view.get(node), Links::of(view, node, kept));
    let (height, moved) = (HEIGHT.get(bytes), COUNT.get(bytes) as usize - kept);
    let (at, floor, sizes) = if is_leaf(bytes) {
        let at = run::offset(view, node, kept);
        (at, run::Entry::at(bytes, at).score(), (kept, moved))
    } else {
        let (left, right) = children(bytes).split_at(kept);
        (child_offset(kept), FLOOR.get(&right[0]), (size(left), size(right)))
    };
    let contents = bytes[at..].to_vec();
    run::cut(body, node, at..at + contents.len(), moved);
    let sibling = new_node(body, height, moved, &contents);
    links.repoint(body, node, sibling);

    let (parent, position) = up(body.view(), node).unwrap_or_else(|| {
        let top = new_node(body, height + 1, 1, &new_child(f64::NEG_INFINITY, node, 0));
        PARENT.set(body.get_mut(node), top);
        ANCHOR.set(body.get_mut(NodeId::ROOT), top);
        (top, 0)
    });
    PARENT.set(body.get_mut(sibling), parent);
    SIZE.after(child_offset(position)).set(body.get_mut(parent), sizes.0 as u32);
    let at = child_offset(position + 1);
    bytes::write(body, parent, at..at, &[&new_child(floor, sibling, sizes.1)]);
    let count = run::recount(body, parent, 1);
    if count > WIDEST {
        split(body, parent, count / 2);
    }
}

/// Removes a sparse node of `count` entries or children, if it is empty or a sibling has room for them.
fn join(body: &mut BodyMut, node: NodeId, count: usize) {
    let view = body.view();
    let Some((parent, position)) = up(view, node) else { return lower_top(body) };
    let siblings = children(view.get(parent));
    if count > 0 {
        let has_room = |&index: &usize| {
            let sibling = siblings.get(index).map(|sibling| view.get(NODE.get(sibling)));
            sibling.is_some_and(|sibling| COUNT.get(sibling) as usize + count <= WIDEST)
        };
        match [position.wrapping_sub(1), position + 1].into_iter().find(has_room) {
            Some(heir) => bequeath(body, parent, position, heir),
            None => return,
        }
    }
    body.remove_node(node);
    let count = run::cut(body, parent, child_offset(position)..child_offset(position + 1), 1);
    if count < SPARSE {
        join(body, parent, count);
    }
}

/// Copies the contents of the child at `position` to its neighbour at `heir`.
fn bequeath(body: &mut BodyMut, parent: NodeId, position: usize, heir: usize) {
    let siblings = children(body.get(parent));
    let (from, to) = (siblings[position], siblings[heir]);
    let (left, right) = if heir < position { (to, from) } else { (from, to) };
    // A first child's floor is never searched, so it may be stale. This one is about to stop being first.
    if !is_leaf(body.get(NODE.get(&right))) {
        FLOOR.after(HEADER).set(body.get_mut(NODE.get(&right)), FLOOR.get(&right));
    }
    let size = (SIZE.get(&from) + SIZE.get(&to)) as usize;
    let (from, to) = (NODE.get(&from), NODE.get(&to));
    let joined = new_child(FLOOR.get(&left), to, size);
    body.get_mut(parent)[child_offset(heir)..][..CHILD].copy_from_slice(&joined);

    let (links, bytes) = (Links::of(body.view(), from, 0), body.get(from).to_vec());
    let at = if heir < position { body.get(to).len() } else { HEADER };
    bytes::write(body, to, at..at, &[&bytes[HEADER..]]);
    run::recount(body, to, COUNT.get(&bytes) as isize);
    links.repoint(body, from, to);
}

/// Drops branches from the top while they have one child.
fn lower_top(body: &mut BodyMut) {
    loop {
        let top = ANCHOR.get(body.get(NodeId::ROOT));
        let bytes = body.get(top);
        if is_leaf(bytes) || COUNT.get(bytes) > 1 {
            return;
        }
        let child = NODE.get(&children(bytes)[0]);
        PARENT.set(body.get_mut(child), NONE);
        ANCHOR.set(body.get_mut(NodeId::ROOT), child);
        body.remove_node(top);
    }
}
