//! Converts the arguments of the calls that cutape makes itself to 64-bit words.

use std::ptr;

/// A value that the C ABI passes in one integer register or stack word.
pub trait IntoWord {
    fn into_word(self) -> u64;
}

impl IntoWord for i32 {
    fn into_word(self) -> u64 {
        i64::from(self).cast_unsigned()
    }
}

impl IntoWord for u32 {
    fn into_word(self) -> u64 {
        self.into()
    }
}

impl IntoWord for u64 {
    fn into_word(self) -> u64 {
        self
    }
}

impl<T: ?Sized> IntoWord for &T {
    fn into_word(self) -> u64 {
        ptr::from_ref(self).expose_provenance() as u64
    }
}

impl<T: ?Sized> IntoWord for &mut T {
    fn into_word(self) -> u64 {
        ptr::from_mut(self).expose_provenance() as u64
    }
}

/// `None` is a null pointer.
impl<T> IntoWord for Option<&mut T> {
    fn into_word(self) -> u64 {
        self.map_or(0, IntoWord::into_word)
    }
}

/// Converts each argument with [`IntoWord`], and evaluates to a `&[u64]`. A temporary in an argument lives until
/// the end of the enclosing statement.
macro_rules! words {
    ($($argument:expr),* $(,)?) => {
        &[$($crate::abi::IntoWord::into_word($argument)),*]
    };
}

pub(crate) use words;
