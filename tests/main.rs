//! End-to-end tests of the `cutape` command. A mock driver replaces the GPU.

mod address_space;
mod bad_input;
mod checking;
mod concurrent_writes;
mod crashes;
mod device_code;
mod devices;
mod emulation;
mod findings;
mod forwarding;
mod libraries;
mod lineage;
mod misses;
mod support;
mod tensor_maps;
