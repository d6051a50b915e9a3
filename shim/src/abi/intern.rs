//! Storage for the strings and tables that a library returns by pointer.

use std::sync::LazyLock;

use cutape_api::Hash;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// Returns the address of a NUL-terminated copy of `bytes` that is valid for the life of the process.
pub fn intern_bytes(bytes: &[u8]) -> u64 {
    static INTERNED: LazyLock<Mutex<FxHashMap<Hash, Vec<u8>>>> = LazyLock::new(Mutex::default);
    INTERNED.lock().entry(Hash::of(bytes)).or_insert_with(|| [bytes, &[0]].concat()).as_ptr() as u64
}
