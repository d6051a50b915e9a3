//! A free list of allocations that are reused between launches.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct ObjectPool<T> {
    free_list: Mutex<Vec<Box<T>>>,
    capacity: usize,
}

impl<T: Default> ObjectPool<T> {
    pub const fn new(capacity: usize) -> Self {
        Self { free_list: Mutex::new(Vec::new()), capacity }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Box<T>>> {
        self.free_list.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a pooled object with the contents that its last user left, or a default object.
    pub fn acquire(&self) -> Box<T> {
        let free_list = self.lock().pop();
        free_list.unwrap_or_default()
    }

    /// Returns up to `count` pooled objects, possibly none.
    pub fn acquire_many(&self, count: usize) -> Vec<Box<T>> {
        let mut free_list = self.lock();
        let remaining_count = free_list.len().saturating_sub(count);
        free_list.split_off(remaining_count)
    }

    pub fn release(&self, items: impl IntoIterator<Item = Box<T>>) {
        let mut free_list = self.lock();
        let free_capacity = self.capacity - free_list.len();
        free_list.extend(items.into_iter().take(free_capacity));
    }
}
