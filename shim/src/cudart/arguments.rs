//! The C types of the handlers' parameters and return values.

use std::{marker::PhantomData, ptr::NonNull};

use super::{Result, RuntimeCall};
use crate::abi::{IntoWord, intern_bytes};
use cutape_tracker::invalid_value;

/// An untyped pointer, device address or handle. It carries no guarantee, so a function that passes one to the
/// driver as a host pointer is `unsafe`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Ptr(pub u64);

impl Ptr {
    pub const NULL: Self = Self(0);

    pub fn byte_add(self, offset: u64) -> Self {
        Self(self.0.wrapping_add(offset))
    }
}

impl IntoWord for Ptr {
    fn into_word(self) -> u64 {
        self.0
    }
}

/// An output parameter: null, or a pointer to a writable `T`. A value can only be read from a call's arguments,
/// which is `unsafe`.
#[repr(transparent)]
pub struct Out<'call, T>(Option<NonNull<T>>, PhantomData<&'call mut T>);

/// An input parameter: null, or a pointer to a readable `T`.
#[repr(transparent)]
pub struct In<'call, T>(Option<NonNull<T>>, PhantomData<&'call T>);

impl<T> Out<'_, T> {
    pub fn is_null(&self) -> bool {
        self.0.is_none()
    }

    /// Fails with `INVALID_VALUE` if the pointer is null.
    pub fn write(&self, value: T) -> Result {
        // SAFETY: by the type's invariant.
        self.0
            .map(|pointer| unsafe { pointer.write_unaligned(value) })
            .ok_or_else(|| invalid_value!("an output pointer is null").into())
    }
}

impl<T> IntoWord for Out<'_, T> {
    fn into_word(self) -> u64 {
        self.0.map_or(0, |pointer| pointer.as_ptr() as u64)
    }
}

impl<'call, T> From<&'call T> for In<'call, T> {
    fn from(value: &'call T) -> Self {
        Self(Some(NonNull::from(value)), PhantomData)
    }
}

impl<T: Copy> In<'_, T> {
    /// Fails with `INVALID_VALUE` if the pointer is null.
    pub fn read(&self) -> Result<T> {
        // SAFETY: by the type's invariant.
        self.0
            .map(|pointer| unsafe { pointer.read_unaligned() })
            .ok_or_else(|| invalid_value!("the pointer to the input struct is null").into())
    }
}

/// The return type of a handler.
pub trait ReturnValue {
    /// Converts the value to the contents of `rax`.
    fn into_register(self, call: &RuntimeCall) -> u64;
}

impl ReturnValue for () {
    fn into_register(self, _: &RuntimeCall) -> u64 {
        0
    }
}

impl ReturnValue for u64 {
    fn into_register(self, _: &RuntimeCall) -> u64 {
        self
    }
}

impl ReturnValue for &str {
    fn into_register(self, _: &RuntimeCall) -> u64 {
        intern_bytes(self.as_bytes())
    }
}
