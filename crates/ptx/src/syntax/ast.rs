//! The syntax tree of one function, with every name resolved.

use std::fmt;
use std::sync::Arc;

use super::Opcode;

/// A PTX state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Reg,
    Param,
    Local,
    Shared,
    Global,
    Const,
}

impl Space {
    /// Parses a directive or modifier such as `.shared` or `.shared::cluster`.
    pub fn parse(word: &str) -> Option<Self> {
        Some(match word.split(':').next()? {
            ".reg" => Self::Reg,
            ".param" => Self::Param,
            ".local" => Self::Local,
            ".shared" => Self::Shared,
            ".global" => Self::Global,
            ".const" => Self::Const,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeKind {
    Bits,
    Unsigned,
    Signed,
    Float,
    Predicate,
    /// A texture, sampler or surface reference.
    Opaque,
}

/// A type that registers and variables can be declared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub kind: TypeKind,
    pub size: u8,
}

impl Type {
    pub fn parse(word: &str) -> Option<Self> {
        let (kind, size) = match word {
            ".pred" => (TypeKind::Predicate, 1),
            ".texref" | ".samplerref" | ".surfref" => (TypeKind::Opaque, 8),
            ".f16" | ".bf16" => (TypeKind::Float, 2),
            ".f32" | ".f16x2" | ".bf16x2" => (TypeKind::Float, 4),
            ".f64" => (TypeKind::Float, 8),
            ".b128" => (TypeKind::Bits, 16),
            _ => {
                let (family, bits) = word.split_at_checked(2)?;
                let kinds = [(".b", TypeKind::Bits), (".u", TypeKind::Unsigned), (".s", TypeKind::Signed)];
                let (_, kind) = kinds.into_iter().find(|(name, _)| *name == family)?;
                (kind, 1 << ["8", "16", "32", "64"].iter().position(|width| *width == bits)?)
            }
        };
        Some(Self { kind, size })
    }
}

/// Parses `.v2`, `.v4` or `.v8` into its element count.
pub fn parse_lane_count(word: &str) -> Option<u8> {
    [".v2", ".v4", ".v8"].iter().position(|name| *name == word).map(|index| 2 << index)
}

/// The declaration of a variable or parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    pub name: String,
    pub space: Space,
    pub ty: Type,
    /// The size in bytes. It is zero for an array of unspecified length, such as dynamic shared memory.
    pub size: u64,
    pub align: u64,
    pub is_external: bool,
    pub is_managed: bool,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    pub ty: Type,
    pub lane_count: u8,
    /// Whether the type is `.f16x2` or `.bf16x2`, which `ty` does not distinguish from `.f32`.
    pub is_packed: bool,
}

/// The entity that a name resolves to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// An index into [`Function::registers`].
    Register(usize),
    /// An index into [`Function::locals`].
    Local(usize),
    /// An index into [`Module::variables`](super::Module::variables).
    Variable(usize),
    /// An index into [`Module::functions`](super::Module::functions).
    Function(usize),
}

/// A literal. Floats are kept as bits, so that NaNs keep their payloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constant {
    Signed(i64),
    Unsigned(u64),
    F32(u32),
    F64(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A register's value, or the address of anything else.
    Symbol(Symbol),
    /// `name+4`, or `name[1]` scaled to bytes.
    Offset(Symbol, i64),
    /// Part of a register: `v.x`, or a video instruction's `r.b0`.
    Part {
        register: usize,
        selector: Box<str>,
    },
    /// A special register with its component, such as `%tid.x`.
    Special(Box<str>),
    Constant(Constant),
    /// An index into [`Function::targets`].
    Label(usize),
    /// `_`
    Sink,
    /// `!p`
    Not(Box<Operand>),
    /// `-r`
    Negated(Box<Operand>),
    /// `d|p`
    Pair(Box<[Operand; 2]>),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `(a, b)`: the results or arguments of a call.
    List(Vec<Operand>),
    /// `[base+offset]`; for textures, surfaces and tensors, `[base, coordinates]`.
    Address {
        base: Option<Symbol>,
        offset: i64,
        coordinates: Vec<Operand>,
    },
}

impl Operand {
    /// Calls `visit` with each operand that has no nested operand, and with each address before its
    /// coordinates.
    pub fn for_each_leaf<'a>(&'a self, visit: &mut impl FnMut(&'a Operand)) {
        let parts = match self {
            Self::Not(inner) | Self::Negated(inner) => std::slice::from_ref(&**inner),
            Self::Pair(parts) => &parts[..],
            Self::Vector(parts) | Self::List(parts) => parts,
            Self::Address { coordinates, .. } => {
                visit(self);
                coordinates
            }
            _ => return visit(self),
        };
        parts.iter().for_each(|part| part.for_each_leaf(visit));
    }

    /// The symbol that a leaf operand references.
    pub fn symbol(&self) -> Option<Symbol> {
        match *self {
            Self::Symbol(symbol) | Self::Offset(symbol, _) => Some(symbol),
            Self::Part { register, .. } => Some(Symbol::Register(register)),
            Self::Address { base, .. } => base,
            _ => None,
        }
    }
}

/// An opcode with its modifiers. Within a function, instructions with the same spelling share one
/// `InstructionForm`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InstructionForm {
    pub opcode: Opcode,
    /// The modifiers in source order, each with its leading dot.
    pub modifiers: Vec<Box<str>>,
}

impl InstructionForm {
    pub fn has_modifier(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|candidate| **candidate == *modifier)
    }

    /// Iterates over the state spaces among the modifiers. For a copy, the destination's space is first.
    pub fn spaces(&self) -> impl Iterator<Item = Space> {
        self.modifiers.iter().filter_map(|modifier| Space::parse(modifier))
    }
}

impl fmt::Display for InstructionForm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.opcode.name(), self.modifiers.concat())
    }
}

/// The `@p` or `@!p` predicate of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub register: usize,
    pub is_negated: bool,
}

/// The source position in the most recent `.loc` directive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    /// A key for [`Module::get_file_path`](super::Module::get_file_path).
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub guard: Option<Guard>,
    /// An index into [`Function::forms`].
    pub form: usize,
    pub operands: Vec<Operand>,
    pub line: u32,
    pub source: Option<SourcePosition>,
}

/// The entity that a label refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// An index into [`Function::instructions`], or their count for a label at the end.
    Instruction(usize),
    /// A `.branchtargets` list, as indices into [`Function::targets`].
    Branches(Arc<[usize]>),
    /// A `.callprototype` or `.calltargets`.
    Signature,
}

/// The directives of a kernel that constrain its thread block clusters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterDirectives {
    /// The cluster dimensions, in blocks, in `.reqnctapercluster`.
    pub required_dimensions: Option<[u32; 3]>,
    /// `.explicitcluster`: a launch must have cluster dimensions.
    pub is_explicit: bool,
    /// The maximum number of blocks in a cluster, in `.maxclusterrank`.
    pub max_block_count: Option<u32>,
    /// `.blocksareclusters`: the grid dimensions of a launch count clusters.
    pub blocks_are_clusters: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    /// The return values. Each of these and of `params` is a register or a local.
    pub results: Vec<Symbol>,
    pub params: Vec<Symbol>,
    pub max_threads: Option<[u32; 3]>,
    pub required_threads: Option<[u32; 3]>,
    pub cluster: ClusterDirectives,
    /// The maximum number of registers per thread, in `.maxnreg`.
    pub max_register_count: Option<u32>,
    /// The declared registers. A range such as `%r<100>` contributes only the registers that are used.
    pub registers: Vec<Register>,
    /// The function's `.param`, `.local` and `.shared` variables.
    pub locals: Vec<Declaration>,
    pub forms: Vec<InstructionForm>,
    pub instructions: Vec<Instruction>,
    /// The index of the instruction after each `nounroll` pragma, or `usize::MAX` for a pragma on the whole
    /// function.
    pub nounroll_indices: Vec<usize>,
    /// The target of each use of a label.
    pub targets: Vec<Target>,
    /// The hash of the function's tokens. It excludes `.loc` and the names of labels and locals, because
    /// compilers number those by the function's index in the module.
    pub fingerprint: u128,
    /// Each use of a module-scope function or variable as an operand, with its line.
    pub module_references: Vec<(Symbol, u32)>,
    /// The first line with an address such as `[base-4]`, which the parser accepts and ptxas does not.
    pub subtraction_line: Option<u32>,
}
