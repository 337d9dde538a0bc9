//! Carrying a value to another key, database or shard.

use super::{DbId, Place, Store};
use crate::hash::Key;
use crate::nodes::Nodes;
use crate::pool::OutOfMemory;
use crate::record::{Head, Kind, Stamp};
use crate::time::UnixMillis;

/// A value with its deadlines and eviction state, outside any store.
pub struct Parcel {
    head: Head,
    root: Vec<u8>,
    nodes: Option<Nodes>,
}

impl Parcel {
    /// A string that has yet to be given a stamp.
    pub fn string(root: Vec<u8>, deadline: Option<UnixMillis>) -> Self {
        Self { head: Head::new(Kind::String, Stamp(0), deadline, 0, root.len()), root, nodes: None }
    }

    pub fn kind(&self) -> Kind {
        self.head.kind
    }

    pub fn set_stamp(&mut self, stamp: Stamp) {
        self.head.set_stamp(stamp);
    }

    pub fn set_blessed(&mut self, is_blessed: bool) {
        self.head.set_blessed(is_blessed);
    }
}

impl Store {
    /// A copy of a key's value.
    pub fn copy_out(&self, place: &Place) -> Result<Parcel, OutOfMemory> {
        let nodes = place.head.nodes.map(|list| self.lists[list as usize].duplicate(&self.heap)).transpose()?;
        Ok(Parcel { nodes, ..self.root_out(place)? })
    }

    /// Removes a key, and returns its value. A huge collection is not copied. On failure the key is still there.
    pub fn move_out(&mut self, place: &Place) -> Result<Parcel, OutOfMemory> {
        let mut parcel = self.root_out(place)?;
        if place.head.nodes.is_some() {
            self.change_nodes(place, |nodes, heap, _| nodes.detach(heap))?;
        }
        self.unlink(place);
        self.heap.free(place.handle);
        parcel.nodes = place.head.nodes.map(|list| self.take_list(list));
        Ok(parcel)
    }

    /// Also reserves the memory that [`Store::move_in`] will need.
    fn root_out(&self, place: &Place) -> Result<Parcel, OutOfMemory> {
        let (value, mut root) = (self.value(place), Vec::new());
        self.heap.pool().reserve(value.len())?;
        root.try_reserve_exact(value.len()).map_err(|_| OutOfMemory)?;
        root.extend_from_slice(value);
        Ok(Parcel { head: place.head, root, nodes: None })
    }

    /// Adds a key that is not there, with the value of a parcel.
    pub fn move_in(&mut self, db: DbId, key: Key, parcel: Parcel) -> Result<Place, OutOfMemory> {
        let list = parcel.nodes.is_some().then(|| self.new_list());
        let head = Head { nodes: list, key_len: key.name.len() as u32, ..parcel.head };
        let place = self.insert_record(db, key, head, &parcel.root).inspect_err(|_| self.unused_lists.extend(list))?;
        if let Some(arrived) = parcel.nodes {
            self.change_nodes(&place, |nodes, heap, list| {
                *nodes = arrived;
                nodes.settle(heap, list);
            });
        }
        Ok(place)
    }
}
