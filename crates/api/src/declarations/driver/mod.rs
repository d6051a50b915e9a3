//! The driver API, by topic.

pub mod contexts;
pub mod copies;
pub mod devices;
pub mod graphs;
pub mod images;
pub mod interop;
pub mod launches;
pub mod legacy;
pub mod memory;
pub mod modules;
pub mod streams;
