//! A 16-ary tree in which each node holds the least of the values below it.

use crate::time::{Due, NEVER};

const FANOUT: usize = 16;

/// `levels[0]` holds the leaves, and the last level has one node. An empty tree has no levels.
#[derive(Default)]
pub struct MinTree {
    levels: Vec<Vec<Due>>,
}

impl MinTree {
    #[inline]
    pub fn min(&self) -> Due {
        self.levels.last().map_or(NEVER, |root| root[0])
    }

    pub fn get(&self, leaf: usize) -> Due {
        self.levels[0][leaf]
    }

    /// Changes the number of leaves, to at least one. New leaves are `NEVER`, and removed ones must be.
    pub fn resize(&mut self, mut len: usize) {
        for level in 0.. {
            if level == self.levels.len() {
                self.levels.push(vec![self.min()]);
            }
            self.levels[level].resize(len, NEVER);
            if len == 1 {
                return self.levels.truncate(level + 1);
            }
            len = len.div_ceil(FANOUT);
        }
    }

    /// Lowers a leaf to `value`, unless it is lower already.
    #[inline]
    pub fn lower(&mut self, mut index: usize, value: Due) {
        for level in &mut self.levels {
            if level[index] <= value {
                return;
            }
            level[index] = value;
            index /= FANOUT;
        }
    }

    pub fn set(&mut self, mut index: usize, mut value: Due) {
        for level in &mut self.levels {
            if std::mem::replace(&mut level[index], value) == value {
                return;
            }
            index /= FANOUT;
            value = children(level, index).iter().copied().min().unwrap_or(NEVER);
        }
    }

    /// A leaf with the least value.
    pub fn argmin(&self) -> usize {
        let min = self.min();
        self.descend(self.levels.len() - 1, 0, |value| value == min)
    }

    /// The first leaf at or after `index` that is not `NEVER`.
    pub fn next_finite(&self, mut index: usize) -> Option<usize> {
        for (height, level) in self.levels.iter().enumerate() {
            let end = level.len().min((index / FANOUT + 1) * FANOUT);
            if let Some(found) = (index..end).find(|&node| level[node] != NEVER) {
                return Some(self.descend(height, found, |value| value != NEVER));
            }
            index = index / FANOUT + 1;
        }
        None
    }

    fn descend(&self, height: usize, node: usize, wanted: impl Fn(Due) -> bool) -> usize {
        self.levels[..height].iter().rev().fold(node, |node, level| {
            let child = children(level, node).iter().position(|&value| wanted(value));
            node * FANOUT + child.expect("a node's value comes from a child")
        })
    }
}

fn children(level: &[Due], parent: usize) -> &[Due] {
    &level[parent * FANOUT..level.len().min((parent + 1) * FANOUT)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_list() {
        let mut rng = fastrand::Rng::with_seed(3);
        let (mut tree, mut model) = (MinTree::default(), vec![NEVER]);
        tree.resize(1);
        for step in 0..40_000 {
            let leaf = rng.usize(..model.len());
            let value = if rng.u8(..4) > 0 { NEVER } else { rng.u64(..1000) };
            match rng.u8(..10) {
                0 if step < 10_000 => model.push(NEVER),
                0 if model.len() > 1 => {
                    model.pop();
                    tree.set(model.len(), NEVER);
                }
                1 => {
                    tree.lower(leaf, value);
                    model[leaf] = model[leaf].min(value);
                }
                _ => {
                    tree.set(leaf, value);
                    model[leaf] = value;
                }
            }
            tree.resize(model.len());
            assert_eq!(tree.min(), *model.iter().min().unwrap());
            assert_eq!(model[tree.argmin()], tree.min());
            assert_eq!(tree.next_finite(leaf), (leaf..model.len()).find(|&index| model[index] != NEVER));
        }
    }
}
