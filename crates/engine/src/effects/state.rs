//! Logging a key as it now is, for commands whose outcome depends on the time, the machine or the version.

use std::iter::empty;

use ebb_collections::{Hash, Members};
use ebb_rdb::{Value, payload};
use ebb_store::{DbId, Kind, Place, Store, UnixMillis};

use super::{Effects, digits, extension};

impl Effects<'_> {
    #[inline(never)]
    fn tell(&mut self, db: DbId, words: &[&[u8]]) {
        self.log(db, words, empty());
    }

    /// Logs one of Ebb's own commands, in a form that Redis passes over.
    pub fn log_extension(&mut self, db: DbId, command: &[impl AsRef<[u8]>]) {
        self.tell(db, &[b"PING", &extension::encode(command)]);
    }

    pub fn log_deadline(&mut self, db: DbId, name: &[u8], deadline: Option<UnixMillis>) {
        match deadline {
            Some(UnixMillis(deadline)) => self.tell(db, &[b"PEXPIREAT", name, &digits(deadline)]),
            None => self.tell(db, &[b"PERSIST", name]),
        }
    }

    /// Logs a key's value and deadline, or that it is gone.
    pub fn log_key(&mut self, store: &Store, db: DbId, name: &[u8], place: Option<&Place>) {
        let Some(place) = place else { return self.tell(db, &[b"DEL", name]) };
        let (body, deadline) = (store.body(place), place.deadline());
        match (place.kind(), deadline.map(|deadline| digits(deadline.0))) {
            (Kind::String, None) => self.tell(db, &[b"SET", name, body.root()]),
            (Kind::String, Some(deadline)) => self.tell(db, &[b"SET", name, body.root(), b"PXAT", &deadline]),
            // No payload with field deadlines suits both Redis and Valkey.
            (Kind::Hash, _) if place.member_deadline().is_some() => {
                self.tell(db, &[b"DEL", name]);
                for field in Hash::new(body).iter() {
                    self.tell(db, &[b"HSET", name, field.name, field.value]);
                    if let Some(UnixMillis(time)) = field.deadline {
                        self.tell(db, &[b"HPEXPIREAT", name, &digits(time), b"FIELDS", b"1", field.name]);
                    }
                }
                if deadline.is_some() {
                    self.log_deadline(db, name, deadline);
                }
                if place.is_blessed() {
                    self.log_extension(db, &extension::bless(name, true));
                }
            }
            (kind, deadline) => {
                let payload = Value::new(kind, body, UnixMillis(0)).map_or_default(payload::of);
                let deadline = deadline.unwrap_or_else(|| digits(0));
                self.tell(db, &[b"RESTORE", name, &deadline, &payload, b"REPLACE", b"ABSTTL"]);
            }
        }
    }
}
