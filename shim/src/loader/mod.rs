//! Interposes on the dynamic loader, and finds the real libraries.
//!
//! A program that is linked against a CUDA library binds to the preloaded exports. If it uses `dlopen` instead,
//! recording lets the real library load as usual and wraps the functions that `dlsym` finds there. With the model,
//! `dlopen` returns the shim itself, and `static_link` redirects the libraries that are linked statically.

pub mod definitions;
pub mod device_output;
pub mod elf;
pub mod export_table;
pub mod imports;
pub mod interpose;
pub mod isolated;
pub mod libdl;
pub mod static_link;
pub mod threads;
pub mod undeclared;
pub mod versions;
