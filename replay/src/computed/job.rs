//! The computations that library emulators enqueue.

use std::sync::Arc;

use cutape_api::{Library, Status};
use cutape_blas::{Extent, Memory, Product, Reduction, VectorUpdate};
use cutape_host_memory::HostMemory;
use cutape_tracker::Computation;

use super::operands::OperandMemory;
use crate::error::ModelResult;

/// A validated library call, which runs when its stream reaches it.
pub enum Job {
    NoOp,
    /// Writes bytes that depend on no memory, such as random numbers, and so were generated at the time of the call.
    /// The bytes are `None` if they would not fit in the destination, which is then only checked.
    Store(Extent, Option<Arc<[u8]>>),
    Products {
        products: Vec<Product>,
        /// Whether the call itself fails if a product faults.
        reports_faults: bool,
    },
    Update(VectorUpdate),
    Reduction(Reduction, Destination),
}

/// The location of the result of a reduction.
pub enum Destination {
    /// The call waits for the result, and returns `fault_status` if the reduction faults.
    Host {
        memory: HostMemory,
        fault_status: Status,
    },
    Device(u64),
}

impl Job {
    /// Returns the status of the call of `library` if the job faults. `None` if only the next wait reports the fault.
    pub(super) fn get_fault_status(&self, library: Library) -> Option<Status> {
        match self {
            Self::Reduction(_, Destination::Host { fault_status, .. }) => Some(*fault_status),
            Self::Products { reports_faults: true, .. } => Some(library.info().execution_failed),
            _ => None,
        }
    }

    /// Returns the status of the job's fault, if any.
    pub(super) fn run(&self, computation: &mut Computation) -> ModelResult<Option<Status>> {
        let mut memory = OperandMemory::new(computation);
        // A `Fault` has no payload: `memory` stores the cause.
        _ = match self {
            Self::NoOp => Ok(()),
            Self::Store(extent, Some(bytes)) => memory.write_slice(*extent, bytes),
            Self::Store(extent, None) => memory.check(*extent),
            Self::Products { products, .. } => {
                products.iter().try_for_each(|product| product.run(&mut memory))
            }
            Self::Update(update) => update.run(&mut memory),
            Self::Reduction(reduction, destination) => reduction.run(&mut memory).and_then(|bytes| {
                let size = bytes.len() as u64;
                match destination {
                    Destination::Device(address) => {
                        memory.write(Extent::contiguous("result", *address, size, size), bytes)
                    }
                    Destination::Host { memory: host, .. } => {
                        host.write(|out| out.copy_from_slice(&bytes));
                        Ok(())
                    }
                }
            }),
        };
        memory.into_result()
    }
}
