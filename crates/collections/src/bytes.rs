//! Reading and writing the bytes of roots and nodes.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops::Range;

use ebb_store::{BodyMut, NodeId};

/// A value of fixed width, stored little-endian with no alignment.
pub trait Fixed: Copy {
    const LEN: usize;
    fn load(bytes: &[u8]) -> Self;
    fn store(self, bytes: &mut [u8]);
}

macro_rules! fixed {
    ($($number:ty),*) => {$(
        impl Fixed for $number {
            const LEN: usize = size_of::<Self>();

            #[inline(always)]
            fn load(bytes: &[u8]) -> Self {
                Self::from_le_bytes(*bytes.first_chunk().expect("the number lies inside its node"))
            }

            #[inline(always)]
            fn store(self, bytes: &mut [u8]) {
                bytes[..Self::LEN].copy_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}

fixed!(u8, u16, u32, u64, i64, f64);

impl Fixed for NodeId {
    const LEN: usize = u32::LEN;

    #[inline(always)]
    fn load(bytes: &[u8]) -> Self {
        Self(u32::load(bytes))
    }

    #[inline(always)]
    fn store(self, bytes: &mut [u8]) {
        self.0.store(bytes);
    }
}

/// Where a `T` lies in a header or record. A layout is a chain of these, each at the [`At::end`] of the last.
#[derive(Clone, Copy)]
pub struct At<T>(usize, PhantomData<T>);

impl<T: Fixed> At<T> {
    pub const fn new(offset: usize) -> Self {
        Self(offset, PhantomData)
    }

    pub const fn end(self) -> usize {
        self.0 + T::LEN
    }

    /// The same place in a record that starts `offset` bytes further on.
    #[inline(always)]
    pub const fn after(self, offset: usize) -> Self {
        Self::new(self.0 + offset)
    }

    #[inline(always)]
    pub fn get(self, bytes: &[u8]) -> T {
        T::load(&bytes[self.0..])
    }

    #[inline(always)]
    pub fn set(self, bytes: &mut [u8], value: T) {
        value.store(&mut bytes[self.0..]);
    }

    #[inline(always)]
    pub fn update(self, bytes: &mut [u8], change: impl FnOnce(T) -> T) {
        self.set(bytes, change(self.get(bytes)));
    }
}

/// A byte string in pieces, so that it is copied once, straight to its place.
pub type Parts<'a> = &'a [&'a [u8]];

#[inline(always)]
pub fn total_len(parts: Parts) -> usize {
    parts.iter().map(|part| part.len()).sum()
}

#[inline(always)]
pub fn fill(mut gap: &mut [u8], parts: Parts) {
    for part in parts {
        let (filled, rest) = gap.split_at_mut(part.len());
        filled.copy_from_slice(part);
        gap = rest;
    }
}

/// Replaces `range` of a node.
#[inline(always)]
pub fn write(body: &mut BodyMut, node: NodeId, range: Range<usize>, parts: Parts) {
    fill(body.splice(node, range, total_len(parts)), parts);
}

pub fn add_node(body: &mut BodyMut, parts: Parts) -> NodeId {
    let node = body.add_node(total_len(parts));
    fill(body.get_mut(node), parts);
    node
}

/// Leaves an empty collection.
pub fn clear(body: &mut BodyMut) {
    body.remove_all_nodes();
    body.set_member_deadline(None);
    body.splice(NodeId::ROOT, 0..body.get(NodeId::ROOT).len(), 0);
}

/// Equality for a search through similar names, which mostly differ near their ends.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && if a.len() >= 4 { a.last_chunk::<4>() == b.last_chunk() } else { a.last() == b.last() }
        && a == b
}

/// The order of byte strings, with no call where they differ in their first two words.
#[inline(always)]
pub fn order(a: &[u8], b: &[u8]) -> Ordering {
    let words = a.as_chunks().0.iter().zip(b.as_chunks().0).take(2);
    let orders = words.map(|(&a, &b)| u64::from_be_bytes(a).cmp(&u64::from_be_bytes(b)));
    { orders }.find(|order| order.is_ne()).unwrap_or_else(|| a.cmp(b))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_quick_comparisons_agree_with_the_plain_ones() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut name = || (0..rng.usize(..20)).map(|_| if rng.u8(..12) == 0 { 0xff } else { 0 }).collect::<Vec<u8>>();
        for _ in 0..20_000 {
            let (a, b) = (name(), name());
            assert_eq!((super::same(&a, &b), super::order(&a, &b)), (a == b, a.cmp(&b)));
        }
    }
}
