//! Runs a closure that a test has registered in place of a kernel.

use std::ops::Range;

use cutape_api::{Address, EscapedText, Status, Value};
use cutape_diagnostics::{Diagnostic, DiagnosticKind, Severity};
use cutape_host_memory::buffers::{MockHost, MockLaunch};
use cutape_tracker::{Computation, Launch};

use super::{convert_memory_error, encode_argument};
use crate::error::{DisplayKernel, DisplaySite, ModelResult};

pub struct KernelMock {
    /// The size and alignment of each parameter.
    pub params: Vec<(u64, u64)>,
    pub body: Box<dyn Fn(&MockLaunch) + Send>,
}

impl KernelMock {
    /// Returns the offset and size of each parameter, as a driver would report them.
    pub(super) fn get_param_layout(&self) -> Value {
        let layout = self.params.iter().scan(0_u64, |end, &(size, alignment)| {
            let offset = end.next_multiple_of(alignment);
            *end = offset + size;
            Some(Value::from_iter([offset, size]))
        });
        layout.collect()
    }

    /// Returns the status of the mock's fault, if any.
    pub(super) fn run(&self, launch: &Launch, computation: &mut Computation) -> ModelResult<Option<Status>> {
        let arguments = Vec::from_iter(
            computation
                .iter_arguments()
                .map(|argument| encode_argument(argument, computation.tracker.as_view()).into_vec()),
        );
        let argument_sizes: Vec<_> = arguments.iter().map(|argument| argument.len() as u64).collect();
        let param_sizes: Vec<_> = self.params.iter().map(|(size, _)| *size).collect();
        let mut memory = MockMemory { computation, fault: None };
        if argument_sizes == param_sizes {
            let [grid, block] =
                [launch.config.grid, launch.config.block].map(|sizes| sizes.map(|size| size as u32));
            (self.body)(&MockLaunch::new(
                grid,
                block,
                launch.config.shared_size as u32,
                &arguments.concat(),
                &mut memory,
            ));
        } else {
            memory.fault = Some(format!(
                "its parameters have the sizes {param_sizes:?}, and the kernel's have {argument_sizes:?}"
            ));
        }
        let (fault, site, name) = (memory.fault, computation.site, &launch.kernel.name);
        if let Some(error) = computation.memory_error {
            return Err(convert_memory_error(error, site));
        }
        Ok(fault.map(|fault| {
            let message = format!(
                "{} of {} faults in its stand-in: {}",
                DisplaySite(site),
                DisplayKernel(name),
                EscapedText(&fault)
            );
            Diagnostic::new(Severity::Error, DiagnosticKind::Fault, message)
                .with_launch(site, Some(name))
                .emit();
            Status::ILLEGAL_ADDRESS
        }))
    }
}

struct MockMemory<'a, 'b> {
    computation: &'a mut Computation<'b>,
    fault: Option<String>,
}

impl MockMemory<'_, '_> {
    /// Resolves `address`, if one mapping contains all `len` bytes and permits the access.
    fn resolve_address(&self, address: u64, len: usize, is_write: bool) -> Option<Address> {
        let mapping = self
            .computation
            .locate_mapping(address)
            .filter(|mapping| len as u64 <= mapping.base + mapping.len - address)?;
        let location = self.computation.tracker.symbols.resolve_address(address)?;
        // A write that `may_write` rejects would be missing from the lineage, so a replay would return the old bytes.
        (!is_write || (mapping.is_writable && self.computation.may_write(location.allocation)))
            .then_some(location)
    }
}

impl MockHost for MockMemory<'_, '_> {
    fn find_mapping(&mut self, address: u64) -> Option<Range<u64>> {
        self.computation.locate_mapping(address).map(|mapping| mapping.base..mapping.base + mapping.len)
    }

    fn read(&mut self, address: u64, output: &mut [u8]) -> bool {
        let Some(location) = self.resolve_address(address, output.len(), false) else { return false };
        self.computation
            .read(location, output)
            .map_err(|error| self.computation.memory_error = Some(error))
            .is_ok()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool {
        let Some(location) = self.resolve_address(address, bytes.len(), true) else { return false };
        self.computation
            .write(location, bytes)
            .map_err(|error| self.computation.memory_error = Some(error))
            .is_ok()
    }

    fn report_fault(&mut self, message: &str) {
        self.fault = Some(message.into());
    }
}
