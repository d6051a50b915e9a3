//! Content hashes.

use std::{fmt, num::ParseIntError, str::FromStr};

use twox_hash::XxHash3_128;

/// An XXH3-128 hash. Traces name their payload files by it, so the algorithm must never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub u128);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(XxHash3_128::oneshot(bytes))
    }

    /// Derives a different hash from this one for each `salt`.
    pub fn with_salt(self, salt: impl Into<u128>) -> Self {
        Self::of([self.0.to_le_bytes(), salt.into().to_le_bytes()].as_flattened())
    }

    /// Formats the first eight hex digits, which distinguish two hashes in a message.
    pub fn to_short_string(self) -> String {
        format!("{:08x}", self.0 >> 96)
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", self.0)
    }
}

impl FromStr for Hash {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(text, 16).map(Self)
    }
}

/// Hashes a short sequence of fields.
pub struct Hasher(Vec<u8>);

impl Hasher {
    /// `domain` separates hashes that have different purposes.
    pub fn new(domain: &str) -> Self {
        let mut hasher = Self(Vec::with_capacity(512));
        hasher.write_bytes(domain.as_bytes());
        hasher
    }

    /// Writes a discriminant for the type of the next field.
    #[inline]
    pub fn write_tag(&mut self, tag: u8) -> &mut Self {
        self.0.push(tag);
        self
    }

    #[inline]
    pub fn write_int(&mut self, value: u64) -> &mut Self {
        self.0.extend_from_slice(&value.to_le_bytes());
        self
    }

    #[inline]
    pub fn write_hash(&mut self, hash: Hash) -> &mut Self {
        self.0.extend_from_slice(&hash.0.to_le_bytes());
        self
    }

    #[inline]
    pub fn write_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.write_int(bytes.len() as u64).0.extend_from_slice(bytes);
        self
    }

    pub fn finish(&self) -> Hash {
        Hash::of(&self.0)
    }
}
