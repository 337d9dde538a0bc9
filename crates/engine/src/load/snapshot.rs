//! Loading a snapshot, piece by piece as it comes from a file or a primary.

use ebb_rdb::file::{Checksum, Item, Traits};
use ebb_rdb::{Error, Limits, Reader, ValueType, Version};
use ebb_resp::number::parse_i64;
use ebb_store::{DbId, Kind};

use crate::effects::extension;
use crate::keyspace::Keyspace;
use crate::playback::Playback;
use crate::replication::Bookmark;
use crate::shard::Shard;
use crate::stats::Stat;

enum Fault {
    Format(Error),
    Other(String),
}

impl<T: Into<Error>> From<T> for Fault {
    fn from(error: T) -> Self {
        Self::Format(error.into())
    }
}

#[derive(Default)]
pub struct Loader {
    version: Option<Version>,
    checksum: Checksum,
    db: DbId,
    /// The bytes that have been loaded.
    pub offset: u64,
    /// An item that has partly come is tried again once there is twice as much, which keeps the work linear.
    awaited: usize,
    /// The key that is being read, for a message.
    key: Option<Vec<u8>>,
    pub keys: u64,
    pub is_done: bool,
    /// Where in a replication stream the snapshot was taken. The identifier is empty if it does not say.
    pub bookmark: Bookmark,
}

impl Loader {
    /// Loads the whole items at the start of `bytes`, and returns their length. Every shard must be held.
    pub fn load(&mut self, playback: &mut Playback, bytes: &[u8], is_last: bool) -> Result<usize, String> {
        if bytes.len() < self.awaited && !is_last {
            return Ok(0);
        }
        let limits = Limits {
            longest_string: u32::MAX as usize / 4 * 3,
            has_room: &|_| true,
            stream_blocks: playback.db.config().block_limits(),
        };
        let (mut reader, mut loaded, keys) = (Reader::new(bytes, limits), 0, self.keys);
        let mut result = Ok(());
        while !self.is_done && result.is_ok() {
            result = self.load_item(playback, &mut reader, bytes);
            loaded = if result.is_ok() { bytes.len() - reader.rest().len() } else { loaded };
        }
        let Keyspace { locks, env, .. } = &mut playback.db;
        locks.iter_mut().for_each(|shard| shard.account(&mut env.ledger));
        env.stats.add(Stat::Changes, self.keys - keys);
        self.checksum.add(&bytes[..loaded]);
        (self.offset, self.awaited) = (self.offset + loaded as u64, 2 * (bytes.len() - loaded));
        let key = self.key.take().map_or_default(|key| format!(", key \"{}\"", key.escape_ascii()));
        let cause = match result {
            Ok(()) => return Ok(loaded),
            Err(Fault::Format(Error::Truncated)) if !is_last => return Ok(loaded),
            Err(Fault::Format(error)) => error.to_string(),
            Err(Fault::Other(cause)) => cause,
        };
        Err(format!("at offset {}{key}: {cause}", self.offset))
    }

    fn load_item(&mut self, playback: &mut Playback, reader: &mut Reader, bytes: &[u8]) -> Result<(), Fault> {
        let Some(version) = self.version else {
            self.version = Some(reader.header()?);
            return Ok(());
        };
        match reader.item(version)? {
            Item::Key { name, type_byte, traits } => {
                let loaded = ValueType::new(type_byte, version).map_err(Fault::Format);
                let loaded =
                    loaded.and_then(|value_type| self.load_key(&mut playback.db, reader, &name, value_type, traits));
                loaded.inspect_err(|_| self.key = Some(name[..name.len().min(256)].to_vec()))?;
                self.keys += 1;
            }
            Item::Select(db) => {
                let too_few =
                    |_| Fault::Other(format!("it has database {db}, so it needs a higher setting of databases"));
                self.db = playback.db.db_id(db as i64).map_err(too_few)?;
            }
            Item::Library(code) => playback.load_library(&code).map_err(Fault::Other)?,
            Item::Aux(name, value) => match (&*name, parse_i64(&value)) {
                (name, _) if name == extension::FIELD.as_bytes() => {
                    playback.db.env.db = self.db;
                    playback.run_extension(&value).map_err(Fault::Other)?;
                }
                (b"repl-id", _) => self.bookmark.id = value.escape_ascii().to_string(),
                (b"repl-offset", Some(offset @ 0..)) => self.bookmark.offset = offset as u64,
                (b"repl-stream-db", Some(db)) => self.bookmark.db = playback.db.db_id(db).unwrap_or_default(),
                _ => {}
            },
            Item::ModuleState => {
                tracing::warn!("A module's own state, which holds no keys, is left out of the snapshot")
            }
            Item::End { checksum, len } => {
                self.checksum.add(&bytes[..bytes.len() - reader.rest().len() - len]);
                if checksum != 0 && checksum != self.checksum.value() {
                    return Err(Error::Damaged("the checksum is wrong, so something before it is damaged").into());
                }
                self.is_done = true;
            }
        }
        Ok(())
    }

    #[inline]
    fn load_key(
        &self,
        db: &mut Keyspace,
        reader: &mut Reader,
        name: &[u8],
        value_type: ValueType,
        traits: Traits,
    ) -> Result<(), Fault> {
        let (key, kind, stamp) = (db.key(name), value_type.kind(), db.env.stamper.restored(traits.usage));
        let string = (kind == Kind::String).then(|| reader.string()).transpose()?;
        if let Some(Ok(Item::Key { name, .. })) =
            string.as_ref().and(self.version).map(|version| reader.clone().item(version))
        {
            db.env.server.hint(self.db, db.key(&name).hash).inspect(|next| next.fetch());
        }
        let Shard { store, census, .. } = db.locks.get_mut(db.env.server.shard_of(key.hash));
        if store.find(self.db, key).is_some() {
            return Err(Error::Damaged("the key comes twice").into());
        }
        let mut place =
            store.insert(self.db, key, kind, string.as_deref().unwrap_or_default(), traits.deadline, stamp)?;
        if string.is_none() {
            let filled = reader.collection(value_type, store.body_mut(&mut place, &mut false));
            filled.inspect_err(|_| store.remove(&place))?;
        }
        census.iter_mut().for_each(|census| census.enter(store, key, census.rules.class_of(name), &place));
        Ok(())
    }
}
