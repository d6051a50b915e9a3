//! The padding of each live allocation, and the usage of each pool without it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

/// The driver's `CUmemoryPool`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PoolHandle(pub u64);

#[derive(Clone, Copy)]
pub struct Allocation {
    pub base: u64,
    /// The size that the program requested.
    pub size: u64,
    pub padding: u64,
    pub pool: Option<PoolHandle>,
}

impl Allocation {
    /// The address of the first byte of padding.
    pub fn end(&self) -> u64 {
        self.base + self.size
    }

    pub fn padded_size(&self) -> u64 {
        self.size + self.padding
    }
}

/// The usage of one pool, in bytes. `used` and `used_high` exclude padding.
#[derive(Clone, Copy, Default)]
pub struct PoolUsage {
    used: u64,
    pub used_high: u64,
    pub padding: u64,
}

/// An allocation that is freed with its context keeps its entry until its addresses are reused.
#[derive(Default)]
pub struct AllocationTable {
    by_base: BTreeMap<u64, Allocation>,
    pools: FxHashMap<PoolHandle, PoolUsage>,
}

impl AllocationTable {
    pub fn insert(&mut self, allocation: Allocation) {
        while let Some(stale) = self.find_overlap(allocation.base, allocation.padded_size()) {
            self.remove(stale.base);
        }
        if let Some(pool) = allocation.pool {
            let usage = self.pools.entry(pool).or_default();
            usage.used += allocation.size;
            usage.padding += allocation.padding;
            usage.used_high = usage.used_high.max(usage.used);
        }
        if allocation.padding > 0 || allocation.pool.is_some() {
            self.by_base.insert(allocation.base, allocation);
        }
    }

    pub fn remove(&mut self, base: u64) -> Option<Allocation> {
        let allocation = self.by_base.remove(&base)?;
        if let Some(usage) = allocation.pool.and_then(|pool| self.pools.get_mut(&pool)) {
            usage.used -= allocation.size;
            usage.padding -= allocation.padding;
        }
        Some(allocation)
    }

    /// Drops the usage of a destroyed pool, whose handle may be reused. Its allocations stay valid.
    pub fn remove_pool(&mut self, pool: PoolHandle) {
        if self.pools.remove(&pool).is_some_and(|usage| usage.used > 0) {
            self.by_base
                .values_mut()
                .filter(|allocation| allocation.pool == Some(pool))
                .for_each(|allocation| allocation.pool = None);
        }
    }

    /// The allocation that contains `address`, in its padding or before it.
    pub fn find_allocation(&self, address: u64) -> Option<Allocation> {
        self.find_overlap(address, 1)
    }

    pub fn get_usage_mut(&mut self, pool: PoolHandle) -> Option<&mut PoolUsage> {
        self.pools.get_mut(&pool)
    }

    fn find_overlap(&self, start: u64, size: u64) -> Option<Allocation> {
        let (_, last) = self.by_base.range(..start.saturating_add(size)).next_back()?;
        (last.base + last.padded_size() > start).then_some(*last)
    }
}
