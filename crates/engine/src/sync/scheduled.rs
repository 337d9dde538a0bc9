//! Shuttle's locks in the shape of parking_lot's. Its own such wrappers have no timed lock and no condition variable.

use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;
use std::time::Duration;

use shuttle::sync as inner;

#[derive(Default)]
pub struct Mutex<T>(inner::Mutex<T>);

pub struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    held: Option<inner::MutexGuard<'a, T>>,
}

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(inner::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard { mutex: self, held: Some(self.0.lock().unwrap_or_else(PoisonError::into_inner)) }
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        Some(MutexGuard { mutex: self, held: Some(self.0.try_lock().ok()?) })
    }

    /// The time may run out whenever the lock is held. So a deadlock shows as a run that never ends.
    pub fn try_lock_for(&self, _: Duration) -> Option<MutexGuard<'_, T>> {
        self.try_lock().or_else(|| {
            shuttle::thread::yield_now();
            None
        })
    }

    /// Spinning on this only repeats `try_lock`, and would spend the schedules on hundreds of like steps.
    pub fn is_locked(&self) -> bool {
        true
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T> MutexGuard<'_, T> {
    /// Any thread may come next, which covers the fair order.
    pub fn unlock_fair(guard: Self) {
        drop(guard);
    }

    pub fn unlocked<R>(guard: &mut Self, action: impl FnOnce() -> R) -> R {
        guard.held = None;
        let result = action();
        *guard = guard.mutex.lock();
        result
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.held.as_ref().expect("a guard is borrowed while it is unlocked")
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.held.as_mut().expect("a guard is borrowed while it is unlocked")
    }
}

#[derive(Default)]
pub struct RwLock<T>(inner::RwLock<T>);

impl<T> RwLock<T> {
    pub fn read(&self) -> inner::RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> inner::RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub struct Condvar(inner::Condvar);

impl Condvar {
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    pub fn wait_while<T>(&self, guard: &mut MutexGuard<T>, condition: impl FnMut(&mut T) -> bool) {
        let waited = guard.held.take().map(|held| self.0.wait_while(held, condition));
        guard.held = waited.map(|held| held.unwrap_or_else(PoisonError::into_inner));
    }

    /// The time runs out as soon as others have had a turn.
    pub fn wait_while_for<T>(&self, guard: &mut MutexGuard<T>, mut condition: impl FnMut(&mut T) -> bool, _: Duration) {
        if condition(guard) {
            MutexGuard::unlocked(guard, shuttle::thread::yield_now);
        }
    }
}
