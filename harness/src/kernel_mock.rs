//! Kernel mocks: Rust closures that run instead of kernels.

use std::{
    any::type_name,
    marker::PhantomData,
    panic::{self, AssertUnwindSafe},
};

use bytemuck::Pod;
use cutape_control::Request;
use cutape_host_memory::buffers::{MockFunction, MockLaunch};

use crate::{scope::get_panic_message, shim_client};

/// Runs `body` whenever the kernel called `kernel` is launched on the emulated machine.
///
/// The tuple `A` holds the kernel's parameters: numbers, [`Pod`] structs, and [`Ptr`]s. `body` does the work
/// of the whole grid, and must make no CUDA call. If it panics or accesses memory out of bounds, the launch
/// faults. A real or a replayed GPU runs the real kernel instead.
#[track_caller]
pub fn stand_in<A: Arguments, F: Fn(&mut Launch, A) + Send + 'static>(kernel: &str, body: F) {
    unsafe extern "C" fn invoke_mock<A: Arguments, F: Fn(&mut Launch, A)>(body: usize, raw: &MockLaunch) {
        // SAFETY: `body` is the box leaked below, and the shim calls this under its lock.
        let body = unsafe { &*(body as *const F) };
        let mut bytes = raw.get_arguments();
        let arguments = A::layout().into_iter().map_while(|(size, _)| bytes.split_off(..size as usize));
        let mut launch = Launch { grid: raw.grid, block: raw.block, shared_bytes: raw.shared_bytes, raw };
        if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| body(&mut launch, A::read(arguments)))) {
            raw.report_fault(&get_panic_message(&*panic));
        }
    }

    let (function, data) =
        (invoke_mock::<A, F> as MockFunction as usize, Box::into_raw(Box::new(body)) as usize);
    shim_client::send_request::<()>(&Request::RegisterKernelMock {
        kernel: kernel.into(),
        params: A::layout(),
        function,
        data,
    });
}

/// A kernel's pointer to `T`s. It may also be a field of a `#[repr(C)]` struct.
#[repr(transparent)]
pub struct Ptr<T>(u64, PhantomData<T>);

impl<T> Ptr<T> {
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// Returns this pointer advanced by `count` elements.
    #[must_use]
    pub fn offset(self, count: isize) -> Self {
        Self(self.0.wrapping_add_signed((count as i64).wrapping_mul(size_of::<T>() as i64)), PhantomData)
    }
}

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}
// SAFETY: `Ptr` is a transparent wrapper of a `u64`.
unsafe impl<T> bytemuck::Zeroable for Ptr<T> {}
// SAFETY: `Ptr` is a transparent wrapper of a `u64`.
unsafe impl<T: 'static> Pod for Ptr<T> {}

/// One parameter of a kernel.
pub trait Argument: Pod {}

impl<T: Pod> Argument for T {}

/// A tuple of up to sixteen [`Argument`]s.
pub trait Arguments: Sized {
    /// Returns the size and the alignment of each element, in bytes.
    fn layout() -> Vec<(u64, u64)>;
    fn read<'a>(bytes: impl Iterator<Item = &'a [u8]>) -> Self;
}

macro_rules! impl_arguments_for_tuples {
    ($($first:ident $($rest:ident)*)?) => {
        impl<$($first: Argument, $($rest: Argument),*)?> Arguments for ($($first, $($rest),*)?) {
            fn layout() -> Vec<(u64, u64)> {
                vec![$(get_layout::<$first>(), $(get_layout::<$rest>()),*)?]
            }

            #[allow(unused_variables, unused_mut, clippy::unused_unit)]
            fn read<'a>(mut bytes: impl Iterator<Item = &'a [u8]>) -> Self {
                ($(read_next_argument::<$first>(&mut bytes), $(read_next_argument::<$rest>(&mut bytes)),*)?)
            }
        }

        $(impl_arguments_for_tuples!($($rest)*);)?
    };
}

impl_arguments_for_tuples!(A B C D E F G H I J K L M N O P);

fn get_layout<T>() -> (u64, u64) {
    (size_of::<T>() as u64, align_of::<T>() as u64)
}

fn read_next_argument<'a, T: Pod>(bytes: &mut impl Iterator<Item = &'a [u8]>) -> T {
    bytemuck::pod_read_unaligned(
        bytes.next().expect("the shim has checked that the kernel has as many parameters as the tuple"),
    )
}

/// A launch of a kernel mock: its dimensions, and access to device memory.
pub struct Launch<'a> {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    raw: &'a MockLaunch<'a>,
}

impl Launch<'_> {
    /// Returns the number of threads in the grid.
    pub fn threads(&self) -> u64 {
        self.grid.iter().chain(&self.block).map(|size| u64::from(*size)).product()
    }

    /// Returns the number of elements from `src` to the end of its allocation.
    #[track_caller]
    pub fn remaining_len<T: Pod>(&self, src: Ptr<T>) -> usize {
        self.check_bounds(src, 0) / size_of::<T>().max(1)
    }

    #[track_caller]
    pub fn read<T: Pod>(&self, src: Ptr<T>, count: usize) -> Vec<T> {
        self.check_bounds(src, count);
        let mut values = vec![T::zeroed(); count];
        let bytes = bytemuck::cast_slice_mut(&mut values);
        assert!(
            bytes.is_empty() || self.raw.read(src.0, bytes),
            "Launch::read: the values of the {count} elements at `src` are unknown"
        );
        values
    }

    #[track_caller]
    pub fn write<T: Pod>(&mut self, dst: Ptr<T>, values: &[T]) {
        self.check_bounds(dst, values.len());
        let bytes = bytemuck::cast_slice(values);
        assert!(
            bytes.is_empty() || self.raw.write(dst.0, bytes),
            "Launch::write: `dst` points to read-only memory, or to a buffer that the kernel's PTX only reads"
        );
    }

    /// Panics unless the `count` elements at `pointer` are aligned and lie in one allocation. Returns the
    /// number of bytes from `pointer` to the end of that allocation.
    #[track_caller]
    fn check_bounds<T>(&self, pointer: Ptr<T>, count: usize) -> usize {
        let mapping =
            self.raw.find_mapping(pointer.0).or_else(|| self.raw.find_mapping(pointer.0.wrapping_sub(1)));
        let Some(mapping) = mapping else {
            panic!("a Ptr<{}> does not point into an allocation", type_name::<T>())
        };
        let (start, size) = ((pointer.0 - mapping.start) as usize, (mapping.end - mapping.start) as usize);
        let end = start.saturating_add(count.saturating_mul(size_of::<T>()));
        assert!(
            end <= size,
            "access of {count} {} elements out of bounds: bytes {start}..{end} exceed the allocation's size ({size} bytes)",
            type_name::<T>()
        );
        assert!(
            pointer.0.is_multiple_of(align_of::<T>() as u64),
            "a Ptr<{}> at offset {start} of its allocation is misaligned",
            type_name::<T>()
        );
        size - start
    }
}
