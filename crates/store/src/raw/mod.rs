//! All of the store's `unsafe` code, behind safe interfaces.

mod cache;
pub mod directory;
pub mod loan;
pub mod malloc;
pub mod pages;
mod poison;
pub mod slots;
pub mod words;

pub use cache::{copy_to_slot, prefetch, prefetch_to_write};
