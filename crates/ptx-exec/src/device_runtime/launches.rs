//! The grids that device code launches.
//!
//! CUDA does not guarantee that a child grid starts before its parent's threads have exited, so each runs after that,
//! in launch order. That order satisfies every dependency between streams.

use crate::Launch;

pub struct ChildLaunch {
    /// The index of the kernel in `Program::children`.
    pub kernel_index: usize,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_size: u32,
    pub params: Vec<u8>,
}

impl ChildLaunch {
    /// Returns the launch of this grid, which inherits the other settings of `root`.
    pub fn to_launch<'a>(&'a self, root: &Launch<'a>) -> Launch<'a> {
        let Self { grid, block, dynamic_shared_size, ref params, .. } = *self;
        Launch {
            grid,
            block,
            dynamic_shared_size,
            params,
            cooperative: false,
            cluster: Launch::default().cluster,
            ..*root
        }
    }
}

#[derive(Default)]
pub struct LaunchQueue {
    /// The launches that have a parameter buffer and no stream yet, by the address of the buffer.
    pub prepared: foldhash::HashMap<u64, ChildLaunch>,
    /// The launches of the running grid, apart from those into its tail stream.
    pub children: Vec<ChildLaunch>,
    /// These start when the running grid and all its other descendants are complete.
    pub tail_launches: Vec<ChildLaunch>,
    /// The launches of earlier grids, with the next one last.
    stack: Vec<ChildLaunch>,
}

impl LaunchQueue {
    pub fn count_pending(&self) -> usize {
        self.prepared.len() + self.children.len() + self.tail_launches.len() + self.stack.len()
    }

    /// Returns the grid that follows the one that has just finished.
    pub fn pop_next(&mut self) -> Option<ChildLaunch> {
        self.stack.extend(self.children.drain(..).chain(self.tail_launches.drain(..)).rev());
        self.stack.pop()
    }
}
