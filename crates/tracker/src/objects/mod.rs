//! The objects that handles refer to.

pub mod arrays;
pub mod contexts;
pub mod descriptors;
pub mod graphics;
pub mod live_resources;
pub mod mappings;
pub mod modules;
mod variables;
