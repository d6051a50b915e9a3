//! Lowers calls of the functions that the driver and the device runtime provide.

use cutape_ptx::syntax::{Operand, Symbol};

use super::{LowerResult, Lowering};
use crate::ir::{BlockInteraction, Instruction, RuntimeCall, Signature, SystemCall, VReg};

/// Returns the function called `name`, and the size of each of its parameters.
fn find_system_call(name: &str) -> Option<(SystemCall, &'static [usize])> {
    use RuntimeCall::*;
    let (function, param_sizes): (_, &[_]) = match name.trim_end_matches("_ptsz") {
        "vprintf" => return Some((SystemCall::Printf, &[8, 8])),
        "__assertfail" => return Some((SystemCall::AssertFail, &[8, 8, 4, 8, 8])),
        "malloc" => (Malloc, &[8]),
        "free" | "__cudaCDP2Free" => (Free, &[8]),
        "__cudaCDP2Malloc" => (CudaMalloc, &[8, 8]),
        "__cudaCDP2GetParameterBufferV2" => (PrepareLaunch, &[8, 12, 12, 4]),
        "__cudaCDP2LaunchDeviceV2" => (Launch, &[8, 8]),
        "__cudaCDP2StreamCreateWithFlags" | "__cudaCDP2EventCreateWithFlags" => (CreateHandle, &[8, 4]),
        "__cudaCDP2GetLastError" | "__cudaCDP2PeekAtLastError" => (Succeed, &[]),
        "__cudaCDP2StreamDestroy" | "__cudaCDP2EventDestroy" => (Succeed, &[8]),
        "__cudaCDP2EventRecord" => (Succeed, &[8, 8]),
        "__cudaCDP2StreamWaitEvent" => (Succeed, &[8, 8, 4]),
        _ => return None,
    };
    Some((SystemCall::Runtime(function), param_sizes))
}

impl Lowering<'_> {
    pub(super) fn lower_syscall(
        &mut self,
        name: &str,
        Signature { arguments, results }: &Signature,
    ) -> LowerResult {
        let (function, param_sizes) =
            find_system_call(name).ok_or_else(|| format!("`{name}` is not defined in the module"))?;
        // An integer may be declared with either width.
        let has_size = |size: usize, expected: usize| size == expected || size + expected == 12;
        let is_valid = arguments.len() == param_sizes.len()
            && arguments
                .iter()
                .zip(param_sizes)
                .all(|(bytes, size)| !bytes.is_empty() && has_size(bytes.len(), *size))
            && results.iter().all(|bytes| has_size(bytes.len(), 8));
        if !is_valid {
            return Err(format!("`{name}` is declared with parameters or a result of the wrong size"));
        }
        if let SystemCall::Runtime(_) = function {
            self.lowered.requirements.block_interaction = BlockInteraction::Ordered;
        }
        let mut reads = Vec::new();
        for bytes in arguments {
            for start in bytes.clone().step_by(4) {
                let word = self.new_temporary();
                self.emit_load(self.make_frame_access(&(start..start + 4)), &[word]);
                reads.push(word);
            }
            reads.resize(reads.len().next_multiple_of(2), VReg::ZERO);
        }
        let result = [self.new_temporary(), self.new_temporary()];
        self.emit(Instruction::SystemCall(function), &reads, &result);
        for bytes in results {
            self.emit_store(self.make_frame_access(bytes), &result[..bytes.len() / 4]);
        }
        Ok(())
    }

    /// Records the kernels that the current instruction names, which device code may then launch.
    pub(super) fn add_named_kernels(&mut self) {
        for operand in self.operands {
            if let Operand::Symbol(Symbol::Function(index)) = operand
                && self.module.functions[*index].is_kernel
            {
                self.lowered.named_kernels.push(*index);
            }
        }
    }
}
