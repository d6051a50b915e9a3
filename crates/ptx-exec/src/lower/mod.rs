//! Lowers a kernel, and the functions that it can call, to basic blocks of the IR.
//!
//! Lowering must consume every modifier and operand of an instruction. An unconsumed one makes the
//! instruction unsupported, so that no instruction form is executed with the semantics of another.

mod address;
mod approximate;
mod asynchronous;
mod atomic;
mod bitwise;
mod call;
mod compare;
mod convert;
mod float;
mod integer;
mod memory;
mod modifiers;
mod moves;
mod operand;
mod special_registers;
mod sync;
mod system_call;
mod tensor;
mod tensor_map;
mod texture;
mod video;

use foldhash::HashMap;
use typed_arena::Arena;

use super::ir::{
    Control, Function, Instruction, LaunchRequirements, LogicOp, LoweredFunction, LoweredModule, OpLocation,
    PrologueInput, ScalarOp, Statement, VReg, VRegPair,
};
use super::memory::{Addressing, SHARED_START};
use super::passes::fusion;
use super::{CompileError, POISON, UnsupportedInstruction};
use cutape_ptx::memory::get_function_address;
use cutape_ptx::syntax::{self, Module, Opcode, Operand, Target};
use cutape_ptx::{ImageError, Kernel};
use modifiers::{Modifiers, Ty};

/// The error is the reason why an instruction is not supported.
type LowerResult<T = ()> = Result<T, String>;

const UNSUPPORTED_FORM: &str = "this form is not implemented";

/// The state of the function that is being lowered.
#[derive(Default)]
struct FunctionScope {
    body: LoweredFunction,
    /// The index of the first virtual register of each PTX register.
    registers: Vec<usize>,
    /// Whether any instruction reads each register.
    is_read: Vec<bool>,
    /// The shared address or frame offset of each local declaration that has been referenced.
    locals: HashMap<usize, u32>,
    /// The basic block that starts at each labeled instruction, by instruction index.
    labels: HashMap<usize, u32>,
    /// The basic block to which statements are appended.
    block: u32,
    /// The number of PTX instructions since the last terminator.
    instruction_count: u32,
    carry: VReg,
    results: Vec<call::CallOperand>,
    fusions: fusion::Fusions,
    /// The saved operands of each fused multiplication, by instruction index.
    factors: HashMap<usize, [VRegPair; 2]>,
}

struct Lowering<'m> {
    module: &'m Module,
    kernel: &'m Kernel,
    /// The module's index of each entry of `Launch::variables`.
    variables: &'m [usize],
    /// The module's index of each function that has been lowered or is queued, in the order of
    /// `lowered.bodies`.
    functions: Vec<usize>,
    /// The address of each module-level shared variable that has been referenced.
    shared: HashMap<usize, u32>,
    dynamic_shared_align: u32,
    inputs: HashMap<PrologueInput, VReg>,
    lowered: LoweredModule,

    function: &'m syntax::Function,
    scope: FunctionScope,

    /// The index of the current instruction in `function`.
    instruction_index: usize,
    modifiers: Modifiers<'m>,
    operands: &'m [Operand],
    location: OpLocation,
}

pub fn lower_kernel(
    module: &Module,
    index: usize,
    kernel: &Kernel,
    variables: &[usize],
) -> Result<LoweredModule, CompileError> {
    let get_definition = |index| module.get_function(index)?.ok_or(ImageError::NoSuchKernel);
    let unrolled_arena = Arena::new();
    let requirements = LaunchRequirements {
        param_size: kernel
            .params
            .iter()
            .flatten()
            .last()
            .map_or(0, |last| (last.offset + last.size) as usize),
        variable_count: variables.len(),
        dynamic_shared_start: SHARED_START,
        ..LaunchRequirements::default()
    };
    let zero = PrologueInput::Constant(0);
    let mut lowering = Lowering {
        module,
        kernel,
        variables,
        functions: vec![index],
        shared: HashMap::default(),
        dynamic_shared_align: 1,
        inputs: [(zero, VReg::ZERO)].into_iter().collect(),
        lowered: LoweredModule {
            vreg_count: VReg::RESERVED_COUNT,
            inputs: vec![(VReg::ZERO, zero)],
            requirements,
            ..LoweredModule::default()
        },
        function: get_definition(index)?,
        scope: FunctionScope::default(),
        instruction_index: 0,
        modifiers: Modifiers::default(),
        operands: &[],
        location: OpLocation::default(),
    };
    while let Some(&index) = lowering.functions.get(lowering.lowered.bodies.len()) {
        let original = get_definition(index)?;
        let unrolled_copy = fusion::unroll_loops(original).filter(|_| !module.is_debug);
        lowering.function = unrolled_copy.map_or(original, |function| unrolled_arena.alloc(*function));
        lowering.lower_function(index);
    }
    lowering.lowered.poison = lowering.intern_constant(u32::from_ne_bytes([POISON; 4]));
    let start = &mut lowering.lowered.requirements.dynamic_shared_start;
    *start = start.next_multiple_of(lowering.dynamic_shared_align);
    lowering.finish_shared_addresses();
    Ok(lowering.lowered)
}

impl<'m> Lowering<'m> {
    fn is_in_kernel(&self) -> bool {
        self.lowered.bodies.is_empty()
    }

    fn lower_function(&mut self, index: usize) {
        let function = self.function;
        let (fusions, is_read) = fusion::find_fusions(function, self.is_in_kernel());
        let fusions = if self.module.is_debug { Default::default() } else { fusions };
        self.scope =
            FunctionScope { fusions, is_read, carry: self.new_temporary(), ..FunctionScope::default() };
        self.scope.body.function =
            Function { address: get_function_address(index), frame_align: 1, ..Function::default() };
        for register in &function.registers {
            self.scope.registers.push(self.lowered.vreg_count);
            self.lowered.vreg_count += operand::count_words(register.ty) * usize::from(register.lane_count);
        }
        self.new_block();
        for target in &function.targets {
            if let Target::Instruction(instruction_index) = target
                && !self.scope.labels.contains_key(instruction_index)
            {
                let block = self.new_block();
                self.scope.labels.insert(*instruction_index, block);
            }
        }
        let name = &self.module.functions[index].name;
        self.emit_or_trap(|| name.clone(), Self::emit_function_entry);
        for instruction_index in 0..=function.instructions.len() {
            if let Some(&block) = self.scope.labels.get(&instruction_index) {
                self.fall_through_to(block);
            }
            let Some(instruction) = function.instructions.get(instruction_index) else { break };
            self.instruction_index = instruction_index;
            self.lower_instruction(instruction);
        }
        self.emit_return();
        self.insert_accumulator_checks();
        self.lowered.bodies.push(std::mem::take(&mut self.scope.body));
    }

    /// Calls `lower`. If it fails, replaces its statements with one that stops the launch when a thread
    /// executes it.
    fn emit_or_trap(
        &mut self,
        get_name: impl FnOnce() -> String,
        lower: impl FnOnce(&mut Self) -> LowerResult,
    ) {
        let block = self.scope.block;
        let statement_count = self.scope.body.blocks[block as usize].len();
        let Err(reason) = lower(self) else { return };
        self.scope.block = block;
        self.scope.body.blocks[block as usize].truncate(statement_count);
        let unsupported = UnsupportedInstruction { instruction: get_name(), reason };
        self.terminate_block(Instruction::Unsupported(unsupported.into()), &[], Vec::new());
    }

    fn lower_instruction(&mut self, instruction: &'m syntax::Instruction) {
        let form = &self.function.forms[instruction.form];
        (self.modifiers, self.operands) = (Modifiers::new(form), &instruction.operands);
        self.location = OpLocation { line: instruction.line, source: instruction.source };
        if let Some(source) = instruction.source
            && let Some(file) = self.module.get_file_path(source.file)
        {
            self.lowered.requirements.files.entry(source.file).or_insert_with(|| file.into());
        }
        self.add_named_kernels();
        self.scope.instruction_count += 1;
        let get_name = || [form.opcode.name(), &form.modifiers.concat()].concat();
        let lower = |lowering: &mut Self| {
            lowering.lower_operation(form.opcode)?;
            lowering.modifiers.ensure_all_taken()
        };
        let Some(guard) = instruction.guard else { return self.emit_or_trap(get_name, lower) };
        // A guarded instruction other than a branch becomes a basic block that threads with a false guard
        // skip.
        let branch_target = (form.opcode == Opcode::Bra)
            .then(|| self.resolve_branch_target().ok())
            .flatten()
            .filter(|_| self.modifiers.ensure_all_taken().is_ok());
        let taken = branch_target.unwrap_or_else(|| self.new_block());
        let next_block = self.new_block();
        let predicate = VReg::new(self.scope.registers[guard.register], true);
        let targets = if guard.is_negated { vec![taken, next_block] } else { vec![next_block, taken] };
        self.end_block(Control::Branch, &[predicate], targets);
        if branch_target.is_none() {
            self.scope.block = taken;
            self.emit_or_trap(get_name, lower);
            self.fall_through_to(next_block);
        }
        self.scope.block = next_block;
    }

    fn lower_operation(&mut self, opcode: Opcode) -> LowerResult {
        use Opcode::*;
        match opcode {
            Add | Sub | Mul | Mad | Div | Abs | Neg | Min | Max if self.modifiers.has_float_type() => {
                self.lower_float(opcode)
            }
            Fma | Rcp | Sqrt | Rsqrt | Sin | Cos | Lg2 | Ex2 | Tanh | Copysign | Testp => {
                self.lower_float(opcode)
            }
            Add | Sub | Mul | Mad | Div | Rem | Abs | Neg | Min | Max => self.lower_integer(opcode),
            Addc | Subc | Madc | Mul24 | Mad24 | Sad => self.lower_integer(opcode),
            Dp4a | Dp2a => self.lower_dot_product(opcode),
            And => self.lower_logic(LogicOp::And),
            Or => self.lower_logic(LogicOp::Or),
            Xor => self.lower_logic(LogicOp::Xor),
            Not => self.lower_logic(LogicOp::Not),
            Cnot => self.lower_cnot(),
            Lop3 => self.lower_lop3(),
            Shl | Shr | Shf | Prmt | Popc | Clz | Brev | Bfind | Fns | Bfe | Bfi | Bmsk | Szext => {
                self.lower_bit_operation(opcode)
            }
            Vadd | Vsub | Vabsdiff | Vmin | Vmax | Vshl | Vshr | Vset => self.lower_video(opcode, 1),
            Vadd2 | Vsub2 | Vavrg2 | Vabsdiff2 | Vmin2 | Vmax2 | Vset2 => self.lower_video(opcode, 2),
            Vadd4 | Vsub4 | Vavrg4 | Vabsdiff4 | Vmin4 | Vmax4 | Vset4 => self.lower_video(opcode, 4),
            Vmad => self.lower_video_mad(),
            Set | Setp => self.lower_comparison(opcode),
            Selp | Slct => self.lower_selection(opcode),
            Cvt => self.lower_conversion(),
            Mov => self.lower_move(),
            Cvta => self.lower_cvta(),
            Isspacep => self.lower_isspacep(),
            St | Red if self.modifiers.contains(".async") => self.lower_async(opcode),
            Cp if self.modifiers.contains(".tensor") => self.lower_tensor_map(opcode),
            Tensormap => self.lower_tensor_map(opcode),
            Ld | Ldu => self.lower_load(),
            St => self.lower_store(),
            Cp | Mbarrier | Mapa | Getctarank => self.lower_async(opcode),
            Atom | Red => self.lower_atomic(opcode),
            Alloca | Stacksave | Stackrestore => self.lower_stack(opcode),
            Bar | Barrier => self.lower_barrier(),
            Shfl | Vote | Match | Redux | Activemask | Elect => self.lower_collective(opcode),
            Call => self.lower_call(),
            Bra | Brx | Ret | Exit | Trap | Brkpt | Nanosleep => self.lower_control(opcode),
            Createpolicy => {
                self.modifiers.ignore_all();
                let policy = self.resolve_destination(self.get_operand(0)?, Ty::U64)?;
                self.emit_copy(&policy, &[VReg::ZERO; 2]);
                Ok(())
            }
            // Memory is sequentially consistent and has no caches, and launches do not overlap.
            Membar | Fence | Prefetch | Prefetchu | Applypriority | Discard | Griddepcontrol | Pmevent
            | Setmaxnreg => {
                self.modifiers.ignore_all();
                Ok(())
            }
            Mma | Wmma | Wgmma | Ldmatrix | Stmatrix | Movmatrix => self.lower_tensor(opcode),
            Tex | Tld4 | Txq | Suld | Sust | Sured | Suq | Istypep => self.lower_texture(opcode),
            Tcgen05 | Clusterlaunchcontrol | Multimem | Newer => {
                Err("this instruction is not implemented".into())
            }
        }
    }

    fn new_temporary(&mut self) -> VReg {
        self.lowered.vreg_count += 1;
        VReg::new(self.lowered.vreg_count - 1, true)
    }

    fn intern_input(&mut self, input: PrologueInput) -> VReg {
        if let Some(vreg) = self.inputs.get(&input) {
            return *vreg;
        }
        let vreg = self.new_temporary();
        self.inputs.insert(input, vreg);
        self.lowered.inputs.push((vreg, input));
        vreg
    }

    fn intern_constant(&mut self, value: u32) -> VReg {
        self.intern_input(PrologueInput::Constant(value))
    }

    fn intern_constant_pair(&mut self, value: u64) -> VRegPair {
        [self.intern_constant(value as u32), self.intern_constant((value >> 32) as u32)]
    }

    fn emit(&mut self, instruction: Instruction, reads: &[VReg], writes: &[VReg]) {
        if let Some(access) = instruction.get_access_info().map(|info| info.access)
            && matches!(
                access.addressing,
                Addressing::Shared | Addressing::SharedCluster | Addressing::Generic
            )
        {
            let granularity = &mut self.lowered.requirements.shared_granularity;
            *granularity = Some(granularity.unwrap_or(4).min(access.size));
        }
        let statement = Statement::new(instruction, reads, writes, self.location);
        self.scope.body.blocks[self.scope.block as usize].push(statement);
    }

    /// Emits a pure statement that writes to new temporaries, and returns them.
    fn emit_compute(&mut self, operation: ScalarOp, ty: Ty, operands: &[VRegPair]) -> VRegPair {
        let result = [self.new_temporary(), if ty.bits() > 32 { self.new_temporary() } else { VReg::ZERO }];
        self.emit(Instruction::Scalar(operation), operands.as_flattened(), &result[..ty.count_words()]);
        result
    }

    /// Emits a pure statement that writes to the instruction's first operand.
    fn emit_assign(&mut self, operation: ScalarOp, ty: Ty, operands: &[VRegPair]) -> LowerResult {
        let result = self.resolve_destination(self.get_operand(0)?, ty)?;
        self.emit(Instruction::Scalar(operation), operands.as_flattened(), &result);
        Ok(())
    }

    /// Lowers an instruction that applies `operation` to all of its source operands.
    fn lower_lanewise(&mut self, operation: ScalarOp, result: Ty, types: &[Ty]) -> LowerResult {
        let operands = self.resolve_sources(types)?;
        self.emit_assign(operation, result, &operands)
    }

    fn emit_copy(&mut self, to: &[VReg], from: &[VReg]) {
        for (to, from) in to.iter().zip(from) {
            self.emit(Instruction::Copy, &[*from], &[*to]);
        }
    }

    fn new_block(&mut self) -> u32 {
        self.scope.body.blocks.push(Vec::new());
        self.scope.body.blocks.len() as u32 - 1
    }

    fn end_block(&mut self, control: Control, reads: &[VReg], targets: Vec<u32>) {
        self.terminate_block(Instruction::Control(control), reads, targets);
    }

    /// Later statements go to a new, unreachable block unless the caller sets `scope.block`.
    fn terminate_block(&mut self, instruction: Instruction, reads: &[VReg], targets: Vec<u32>) {
        let instruction_count = std::mem::take(&mut self.scope.instruction_count);
        let terminator = Statement {
            instruction_count,
            targets,
            ..Statement::new(instruction, reads, &[], self.location)
        };
        self.scope.body.blocks[self.scope.block as usize].push(terminator);
        self.scope.block = self.new_block();
    }

    fn fall_through_to(&mut self, block: u32) {
        self.end_block(Control::Jump, &[], vec![block]);
        self.scope.block = block;
    }
}
