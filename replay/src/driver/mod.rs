//! The emulated driver API: one module for each object type, with its state and its handlers.
//!
//! The tracker knows which objects exist. A module stores only the attributes that the tracker does not have.
//! The order of the checks in each handler, and every status, were measured on a GPU.

mod arrays;
mod compiled_ptx;
pub mod contexts;
pub mod devices;
mod graphs;
pub mod handles;
mod kernels;
mod launches;
mod linker;
mod managed;
mod mappings;
pub mod memory;
mod modules;
mod occupancy;
pub mod placement;
mod pointers;
mod pools;
pub mod state;
pub mod streams;
mod tensor_maps;
mod textures;
mod variables;

use crate::handler::HandlerEntry;

pub const HANDLER_TABLES: &[&[HandlerEntry]] = &[
    arrays::HANDLERS,
    contexts::HANDLERS,
    devices::HANDLERS,
    graphs::HANDLERS,
    kernels::HANDLERS,
    launches::HANDLERS,
    linker::HANDLERS,
    managed::HANDLERS,
    mappings::HANDLERS,
    memory::HANDLERS,
    modules::HANDLERS,
    occupancy::HANDLERS,
    pointers::HANDLERS,
    pools::HANDLERS,
    streams::HANDLERS,
    tensor_maps::HANDLERS,
    textures::HANDLERS,
    variables::HANDLERS,
];
