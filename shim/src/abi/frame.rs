//! The registers and the stack arguments of a call, in the System V x86-64 calling convention.

use std::{arch::naked_asm, mem, sync::OnceLock};

use cutape_api::{FUNCTIONS, Function, Param, ParamType, Semantics};
use cutape_args::CallView;

use super::{ArgPtr, ParamSelector, find_param_index};

/// The number of stack words that are forwarded with a call whose signature is not declared.
const UNDECLARED_STACK_WORD_COUNT: usize = 32;

/// The arguments of one call. The assembly here and in `exports` depends on this layout.
#[repr(C)]
pub struct Frame {
    pub integer_registers: [u64; 6],
    float_registers: [[u64; 2]; 8],
    /// The address of the first argument on the caller's stack.
    stack_address: usize,
    pub return_address: usize,
}

/// The location of an argument: the index of a register or of an 8-byte stack word.
#[derive(Clone, Copy)]
enum Location {
    IntegerRegister(u8),
    FloatRegister(u8),
    Stack(u8),
}

/// The properties of a function's signature that each call needs.
struct Signature {
    /// The location of each parameter.
    locations: Vec<Location>,
    stack_word_count: usize,
    has_outputs: bool,
    /// Whether the function is `Untracked`, and takes only numbers, handles and their outputs in registers.
    is_simple_query: bool,
}

impl Signature {
    #[inline]
    fn get(function: &Function) -> &'static Self {
        static BY_INDEX: [OnceLock<Signature>; FUNCTIONS.len()] =
            [const { OnceLock::new() }; FUNCTIONS.len()];
        BY_INDEX[function.index].get_or_init(|| Self::new(function))
    }

    fn new(function: &Function) -> Self {
        let (mut integer_count, mut float_count, mut stack_word_count) = (0, 0, 0);
        let allocate = |used_count: &mut u8, count| mem::replace(used_count, *used_count + count);
        let locations = function.params().iter().map(|param| match (param.ty, param.ty.get_layout().0) {
            (ParamType::Float(_), _) if float_count < 8 => {
                Location::FloatRegister(allocate(&mut float_count, 1))
            }
            // No declaration passes by value a struct of 9 to 16 bytes, or one with float fields.
            (_, ..=8) if integer_count < 6 => Location::IntegerRegister(allocate(&mut integer_count, 1)),
            (_, size) => Location::Stack(allocate(&mut stack_word_count, size.div_ceil(8) as u8)),
        });
        let locations = locations.collect();
        let is_simple = |param: &Param| {
            param.ty.is_self_contained()
                && !matches!(param.ty, ParamType::InOut(_) | ParamType::Out(ParamType::Opaque))
        };
        let is_output = |param: &Param| {
            matches!(param.ty, ParamType::Out(_) | ParamType::InOut(_) | ParamType::NewMemory(_))
        };
        Self {
            locations,
            stack_word_count: function
                .declared_params
                .map_or(UNDECLARED_STACK_WORD_COUNT, |_| stack_word_count.into()),
            has_outputs: function.params().iter().any(is_output),
            is_simple_query: function.semantics == Semantics::Untracked
                && function
                    .declared_params
                    .is_some_and(|params| stack_word_count == 0 && params.iter().all(is_simple)),
        }
    }
}

pub fn has_outputs(function: &Function) -> bool {
    Signature::get(function).has_outputs
}

pub fn is_simple_query(function: &Function) -> bool {
    Signature::get(function).is_simple_query
}

impl Frame {
    /// Builds the frame of a call that cutape makes itself.
    ///
    /// # Safety
    /// `words` must outlive the frame, which refers to the words after the sixth.
    pub unsafe fn from_words(words: &[u64]) -> Self {
        let mut integer_registers = [0; 6];
        let (register_words, stack_words) = words.split_at(words.len().min(integer_registers.len()));
        integer_registers[..register_words.len()].copy_from_slice(register_words);
        let stack_address = stack_words.as_ptr() as usize;
        Self { integer_registers, float_registers: Default::default(), stack_address, return_address: 0 }
    }

    pub fn arguments(&self) -> Arguments<'_> {
        Arguments { registers: &self.integer_registers, stack_pointer: self.stack_address as *const u64 }
    }

    /// Returns a function from the index of a parameter of `function` to a read-only pointer to its argument.
    #[inline]
    pub fn locate_arguments<'call>(
        &'call self,
        function: &Function,
    ) -> impl Fn(usize) -> ArgPtr<'call> + use<'call> {
        let locations = &Signature::get(function).locations[..];
        move |param_index| {
            let address = match locations[param_index] {
                Location::IntegerRegister(index) => {
                    &raw const self.integer_registers[usize::from(index)] as usize
                }
                Location::FloatRegister(index) => {
                    &raw const self.float_registers[usize::from(index)] as usize
                }
                Location::Stack(index) => self.stack_address + usize::from(index) * 8,
            };
            // SAFETY: a frame exists only during its call, for which the caller keeps the arguments valid.
            unsafe { ArgPtr::from_address(address) }
        }
    }

    /// Returns a read-only pointer to the selected argument, if `function` declares that parameter.
    #[inline]
    pub fn find_argument<V: CallView>(
        &self,
        function: &'static Function,
        selector: impl ParamSelector<V>,
    ) -> Option<ArgPtr<'_>> {
        find_param_index(function, selector).map(self.locate_arguments(function))
    }

    /// Calls `definition` with these arguments, and returns the value of `rax`.
    ///
    /// # Safety
    /// The frame must hold a valid call of `function`, and `definition` must be a definition of `function`.
    pub unsafe fn call(&self, function: &Function, definition: usize) -> u64 {
        // SAFETY: by this function's contract.
        unsafe { call_with_frame(self, definition, Signature::get(function).stack_word_count) }
    }
}

/// A cursor over the arguments of a function that has no floating-point parameters.
pub struct Arguments<'call> {
    registers: &'call [u64],
    stack_pointer: *const u64,
}

impl Arguments<'_> {
    /// Reads the next argument.
    ///
    /// # Safety
    /// The next argument must be a valid `T`, and `T` must consist of integers and pointers.
    pub unsafe fn read_next<T>(&mut self) -> T {
        let word_count = size_of::<T>().div_ceil(8);
        let source = match (word_count <= 2).then(|| self.registers.split_off(..word_count)).flatten() {
            Some(registers) => registers.as_ptr(),
            None => {
                let next_pointer = self.stack_pointer.wrapping_add(word_count);
                mem::replace(&mut self.stack_pointer, next_pointer)
            }
        };
        // SAFETY: by this function's contract, and the ABI puts such a value at `source`.
        unsafe { source.cast::<T>().read() }
    }
}

/// Loads the argument registers from the frame at `r10`.
macro_rules! load_arguments {
    () => {
        "
        mov rdi, [r10]
        mov rsi, [r10 + 8]
        mov rdx, [r10 + 16]
        mov rcx, [r10 + 24]
        mov r8, [r10 + 32]
        mov r9, [r10 + 40]
        .irp n, 0, 1, 2, 3, 4, 5, 6, 7
        movups xmm\\n, [r10 + 48 + 16 * \\n]
        .endr
        mov eax, 8
        "
    };
}

/// Begins a function with the unwind information that debuggers and backtraces need.
macro_rules! prologue {
    () => {
        "
        .cfi_startproc
        push rbp
        .cfi_def_cfa_offset 16
        .cfi_offset rbp, -16
        mov rbp, rsp
        .cfi_def_cfa_register rbp
        "
    };
}

pub(super) use {load_arguments, prologue};

/// Copies `stack_word_count` stack arguments, loads the registers from `frame`, and calls `definition`.
#[unsafe(naked)]
unsafe extern "C" fn call_with_frame(frame: &Frame, definition: usize, stack_word_count: usize) -> u64 {
    naked_asm!(
        prologue!(),
        "
        mov r10, rdi
        mov r11, rsi
        lea rax, [rdx * 8 + 15]
        and rax, -16
        sub rsp, rax
        mov rsi, [r10 + 176]
        jmp 3f
    2:  mov rax, [rsi + rdx * 8]
        mov [rsp + rdx * 8], rax
    3:  dec rdx
        jns 2b
        ",
        load_arguments!(),
        "
        call r11
        leave
        .cfi_def_cfa rsp, 8
        ret
        .cfi_endproc
        "
    )
}
