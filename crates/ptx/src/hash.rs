//! XXH3-128, the hash function of all fingerprints. Cache keys in traces depend on its values.

use twox_hash::xxhash3_128::{self, DEFAULT_SECRET_LENGTH, RawHasher, SecretBuffer};

/// A streaming hasher. Unlike [`xxhash3_128::Hasher`], it does not allocate.
pub(crate) type Hasher = RawHasher<&'static [u8; DEFAULT_SECRET_LENGTH]>;

pub(crate) fn create_hasher() -> Hasher {
    RawHasher::new(SecretBuffer::default())
}

pub(crate) fn hash_bytes(bytes: &[u8]) -> u128 {
    xxhash3_128::Hasher::oneshot(bytes)
}
