//! Finds NaNs and infinities in the memory of a computation.

use std::ops::Range;

use cutape_api::{Address, AllocationId};
use cutape_blas::Element;
use cutape_tracker::Computation;

/// The number of bytes that are read at a time.
const CHUNK_SIZE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Infinity,
    Nan,
}

impl Class {
    pub fn from_value(value: f64) -> Option<Self> {
        (!value.is_finite()).then_some(if value.is_nan() { Self::Nan } else { Self::Infinity })
    }
}

/// The first non-finite element of one class.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    /// The address in the model. `None` for a result in host memory.
    pub address: Option<Address>,
    pub element: Element,
    pub value: f64,
    /// The number of elements of that class, including this one.
    pub count: u64,
}

/// The hits, indexed by [`Class`].
#[derive(Clone, Copy, Default)]
pub struct Hits([Option<Hit>; 2]);

impl Hits {
    pub fn get(&self, class: Class) -> Option<Hit> {
        self.0[class as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    #[inline]
    pub fn add_value(&mut self, address: Option<Address>, element: Element, value: f64) {
        if let Some(class) = Class::from_value(value) {
            self.0[class as usize].get_or_insert(Hit { address, element, value, count: 0 }).count += 1;
        }
    }

    /// Adds the aligned elements in `range` of `allocation`. Bytes that are unknown are skipped.
    pub fn scan_range(
        &mut self,
        computation: &mut Computation,
        allocation: AllocationId,
        range: Range<u64>,
        element: Element,
    ) {
        let mut bytes = Vec::new();
        for start in (range.start.next_multiple_of(element.size())..range.end).step_by(CHUNK_SIZE as usize) {
            bytes.resize(CHUNK_SIZE.min(range.end - start) as usize, 0);
            if computation.read(allocation.with_offset(start), &mut bytes).is_ok() {
                for (index, value) in (0..).zip(element.decode_to_f64(&bytes)) {
                    self.add_value(
                        Some(allocation.with_offset(start + index * element.size())),
                        element,
                        value,
                    );
                }
            }
        }
    }
}
