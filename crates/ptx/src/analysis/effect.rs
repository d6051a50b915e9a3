//! How each instruction moves values between its operands and memory.

use super::graph::Regions;
use crate::syntax::{InstructionForm, Opcode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// The instruction moves no value and writes no memory.
    NoDataFlow,
    /// The first operand is computed from the others. The result may also be an address in these regions.
    Compute(Regions),
    /// `d, [a]`
    Load(Regions),
    /// `[a], values`
    Store(Regions),
    /// `d, [a], values`
    Atomic(Regions),
    /// `[to], [from]`
    Copy {
        to: Regions,
        from: Regions,
    },
    /// `[descriptor], values`: writes the global memory that a handle or a tensor map describes.
    StoreViaDescriptor,
    /// The instruction copies the global memory that a tensor map describes to shared memory.
    LoadViaDescriptor,
    /// The instruction may move any register operand to or from shared memory. Tensor memory is treated as
    /// shared memory.
    SharedExchange,
    Call,
    /// The instruction may read through, write through and store every operand.
    Unknown,
}

impl Effect {
    pub fn from_form(form: &InstructionForm) -> Self {
        use Opcode::*;
        let form_regions = Regions::from_space(form.spaces().next());
        let variant = form.modifiers.first().map_or("", |first| first);
        match (form.opcode, variant) {
            (Ld | Ldu, _) | (Wmma, ".load") | (Multimem, ".ld_reduce") => Self::Load(form_regions),
            (St | Red | Discard, _) | (Wmma, ".store") | (Multimem, ".st" | ".red") => {
                Self::Store(form_regions)
            }
            (Tensormap, ".replace") => Self::Store(form_regions),
            (Atom, _) => Self::Atomic(form_regions),
            (Ldmatrix, _) => Self::Load(Regions::SHARED),
            (Stmatrix, _) => Self::Store(Regions::SHARED),
            (Tex | Tld4 | Txq | Suld | Suq, _) => Self::Load(Regions::GLOBAL),
            (Sust | Sured, _) => Self::StoreViaDescriptor,
            (Cp, ".async" | ".reduce") | (Tensormap, ".cp_fenceproxy") => Self::from_copy(form),
            (Mbarrier | Wgmma | Tcgen05 | Clusterlaunchcontrol, _) => Self::SharedExchange,
            (Call, _) => Self::Call,
            (Wmma, ".mma") => Self::Compute(Regions::NONE),
            (Cp | Wmma | Multimem | Tensormap | Newer, _) => Self::Unknown,
            (Alloca | Stacksave, _) => Self::Compute(Regions::LOCAL),
            (Mapa, _) => Self::Compute(Regions::SHARED),
            (Cvta, _) if form_regions != Regions::GLOBAL => Self::Compute(form_regions),
            (
                Applypriority | Bar | Barrier | Bra | Brkpt | Brx | Createpolicy | Exit | Fence
                | Griddepcontrol | Membar | Nanosleep | Pmevent | Prefetch | Prefetchu | Ret | Setmaxnreg
                | Stackrestore | Trap,
                _,
            ) => Self::NoDataFlow,
            (
                Abs | Activemask | Add | Addc | And | Bfe | Bfi | Bfind | Bmsk | Brev | Clz | Cnot | Copysign
                | Cos | Cvt | Cvta | Div | Dp2a | Dp4a | Elect | Ex2 | Fma | Fns | Getctarank | Isspacep
                | Istypep | Lg2 | Lop3 | Mad | Mad24 | Madc | Match | Max | Min | Mma | Mov | Movmatrix | Mul
                | Mul24 | Neg | Not | Or | Popc | Prmt | Rcp | Redux | Rem | Rsqrt | Sad | Selp | Set | Setp
                | Shf | Shfl | Shl | Shr | Sin | Slct | Sqrt | Sub | Subc | Szext | Tanh | Testp | Vabsdiff
                | Vabsdiff2 | Vabsdiff4 | Vadd | Vadd2 | Vadd4 | Vavrg2 | Vavrg4 | Vmad | Vmax | Vmax2
                | Vmax4 | Vmin | Vmin2 | Vmin4 | Vote | Vset | Vset2 | Vset4 | Vshl | Vshr | Vsub | Vsub2
                | Vsub4 | Xor,
                _,
            ) => Self::Compute(Regions::NONE),
        }
    }

    fn from_copy(form: &InstructionForm) -> Self {
        let control_modifiers = [".commit_group", ".wait_group", ".wait_all", ".prefetch", ".arrive"];
        let mut regions = form.spaces().map(|space| Regions::from_space(Some(space)));
        match (regions.next(), regions.next()) {
            (Some(Regions::SHARED), Some(_)) if form.has_modifier(".tensor") => Self::LoadViaDescriptor,
            (Some(_), Some(_)) if form.has_modifier(".tensor") => Self::StoreViaDescriptor,
            (Some(to), Some(from)) => Self::Copy { to, from },
            _ if control_modifiers.iter().any(|modifier| form.has_modifier(modifier)) => Self::NoDataFlow,
            _ => Self::Unknown,
        }
    }
}
