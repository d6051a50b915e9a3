//! Infers from PTX the type of the elements that a kernel loads and stores through each of its pointers.
//!
//! A store is often untyped: `st.b32`, or `st.u16` for a half. Its type is then that of the instruction that computed
//! the value. The type of an untyped load is that of the instructions that use the value. The analysis ignores the
//! order of instructions, and treats all shared memory as one value, and all local memory as another.

use std::ops::{BitOr, BitOrAssign};

use cutape_blas::Element;
use cutape_ptx::{
    KernelSource,
    syntax::{Constant, Function, InstructionForm, Module, Opcode, Operand, Space, Symbol, Type, TypeKind},
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::evidence::{Evidence, PointerTypes};

/// The origin of a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerOrigin {
    /// A pointer that the kernel loads from memory, or that the analysis does not follow.
    Indirect,
    /// The eight bytes at byte `offset` of the parameter `index`.
    Argument { index: usize, offset: u64 },
    /// An index into the module's variables.
    Variable(usize),
}

#[derive(Default)]
pub struct KernelTypes {
    pub pointers: Vec<(PointerOrigin, PointerTypes)>,
    /// The index and the type of each parameter that is used as a float.
    pub float_params: Vec<(usize, Element)>,
}

/// A bit set of indices into `Analysis::origins`. Bit 0 is `PointerOrigin::Indirect`.
type Origins = u128;
const INDIRECT: Origins = 1;

type Node = usize;
const SHARED_MEMORY: Node = 0;
const LOCAL_MEMORY: Node = 1;

/// A load or a store that may reach global memory.
struct GlobalAccess {
    is_store: bool,
    address: Node,
    values: Vec<Node>,
    /// The floating-point type in the instruction, or `INTEGER` for integer arithmetic in an atomic.
    stated: Evidence,
    /// The size of one value in bytes, if the instruction has an untyped width.
    width: Option<u64>,
}

#[derive(Default)]
struct Analysis {
    nodes_by_symbol: FxHashMap<(usize, Symbol), Node>,
    /// For each node, the instructions that define it.
    produced: Vec<Evidence>,
    /// For each node, the instructions that use it.
    consumed: Vec<Evidence>,
    node_origins: Vec<Origins>,
    origins: Vec<PointerOrigin>,
    /// Each edge is from a value to its copy.
    value_edges: Vec<(Node, Node)>,
    /// Each edge is from a pointer to one that is derived from it.
    pointer_edges: Vec<(Node, Node)>,
    accesses: Vec<GlobalAccess>,
    /// The index of the parameter that each load reads, with the node of the loaded value.
    param_loads: Vec<(usize, Node)>,
    /// The indices of the functions that have been queued.
    functions: FxHashSet<usize>,
    pending_functions: Vec<usize>,
}

/// The function whose instructions are being added.
#[derive(Clone, Copy)]
struct Context<'a> {
    module: &'a Module,
    index: usize,
    function: &'a Function,
}

/// Returns the evidence in a type modifier, or `None` for any other modifier.
fn parse_type(modifier: &str) -> Option<Evidence> {
    let element = match modifier.strip_suffix("x2").or(modifier.strip_suffix("x4")).unwrap_or(modifier) {
        ".f16" => Element::F16,
        ".bf16" => Element::Bf16,
        ".f32" | ".tf32" => Element::F32,
        ".f64" => Element::F64,
        ".e4m3" => Element::E4m3,
        ".e5m2" => Element::E5m2,
        scalar => {
            let is_integer = matches!(Type::parse(scalar)?.kind, TypeKind::Signed | TypeKind::Unsigned);
            return Some(if is_integer { Evidence::INTEGER } else { Evidence::NONE });
        }
    };
    Some(Evidence::from_element(element))
}

fn get_width(form: &InstructionForm) -> Option<u64> {
    form.modifiers.iter().find_map(|modifier| Type::parse(modifier)).map(|ty| ty.size.into())
}

/// Compilers write a floating-point constant as an integer if it is only stored.
fn classify_constant(constant: Constant, width: Option<u64>) -> Evidence {
    let bits = match constant {
        Constant::F32(_) => return Evidence::from_element(Element::F32),
        Constant::F64(_) => return Evidence::from_element(Element::F64),
        Constant::Signed(value) => value as u64,
        Constant::Unsigned(value) => value,
    };
    let width = width.unwrap_or(8).min(8);
    let magnitude = bits & u64::MAX >> (65 - 8 * width);
    let is_negative = bits >> (8 * width - 1) & 1 == 1;
    match (width, magnitude) {
        (4, 0x7f80_0000 | 0x7fc0_0000) => Evidence::from_element(Element::F32),
        (8, 0x7ff0_0000_0000_0000 | 0x7ff8_0000_0000_0000) => Evidence::from_element(Element::F64),
        (2, 0x7c00 | 0x7e00 | 0x7f80 | 0x7fc0) => Evidence::UNTYPED,
        (2, 0x7fff) | (4, 0x7fff_ffff) | (8, 0x7fff_ffff_ffff_ffff) if !is_negative => Evidence::UNTYPED,
        (2, 0x7c00..) | (4, 0x7f80_0000..) | (8, 0x7ff0_0000_0000_0000..) => Evidence::INTEGER,
        _ => Evidence::NONE,
    }
}

/// Whether a logical operation with the constant `operand` changes only sign bits.
fn is_sign_mask(operand: &Operand) -> bool {
    let Operand::Constant(constant) = operand else { return true };
    let masks = [0x8000, 0x8000_8000, 0x8000_0000, 1 << 63, 0x7fff, 0x7fff_7fff, 0x7fff_ffff, u64::MAX >> 1];
    // A 32-bit mask may be written as a negative number.
    constant.as_integer().is_some_and(|bits| {
        masks.contains(&bits) || (bits as i64 >> 31 == -1 && masks.contains(&u64::from(bits as u32)))
    })
}

/// Unites the value of each node into those of the nodes that it has a path to.
fn propagate<T: Copy + PartialEq + BitOr<Output = T> + BitOrAssign>(
    values: &mut [T],
    edges: impl Iterator<Item = (Node, Node)>,
) {
    let mut successors = vec![Vec::new(); values.len()];
    edges.for_each(|(from, to)| successors[from].push(to));
    let mut worklist = Vec::from_iter(0..values.len());
    while let Some(node) = worklist.pop() {
        let value = values[node];
        for &next in &successors[node] {
            if values[next] | value != values[next] {
                values[next] |= value;
                worklist.push(next);
            }
        }
    }
}

impl Analysis {
    fn add_node(&mut self, produced: Evidence, origins: Origins) -> Node {
        self.produced.push(produced);
        self.consumed.push(Evidence::NONE);
        self.node_origins.push(origins);
        self.produced.len() - 1
    }

    fn intern_origin(&mut self, origin: PointerOrigin) -> Origins {
        let index = self.origins.iter().position(|known| *known == origin).unwrap_or(self.origins.len());
        if index == Origins::BITS as usize {
            return INDIRECT;
        }
        self.origins.extend((index == self.origins.len()).then_some(origin));
        1 << index
    }

    fn get_symbol_node(&mut self, function_index: usize, symbol: Symbol) -> Node {
        if let Some(node) = self.nodes_by_symbol.get(&(function_index, symbol)) {
            return *node;
        }
        let origins = if let Symbol::Variable(index) = symbol {
            self.intern_origin(PointerOrigin::Variable(index))
        } else {
            0
        };
        let node = self.add_node(Evidence::NONE, origins);
        self.nodes_by_symbol.insert((function_index, symbol), node);
        node
    }

    /// Returns a node for each leaf of `operands` that is not a predicate. `width` is that of their constants.
    fn list_nodes(&mut self, context: Context, operands: &[Operand], width: Option<u64>) -> Vec<Node> {
        let mut nodes = Vec::new();
        let is_predicate = |symbol| matches!(symbol, Symbol::Register(index) if context.function.registers[index].ty.kind == TypeKind::Predicate);
        for operand in operands {
            operand.for_each_leaf(&mut |leaf| {
                nodes.extend(match (leaf, leaf.symbol()) {
                    (_, Some(symbol)) => {
                        (!is_predicate(symbol)).then(|| self.get_symbol_node(context.index, symbol))
                    }
                    (Operand::Constant(constant), _) => {
                        Some(self.add_node(classify_constant(*constant, width), 0))
                    }
                    (Operand::Special(_), _) => Some(self.add_node(Evidence::INTEGER, 0)),
                    _ => None,
                })
            });
        }
        nodes
    }

    fn add_copies(&mut self, sources: &[Node], destinations: &[Node]) {
        // One node in between keeps the number of edges linear.
        let junction = self.add_node(Evidence::NONE, 0);
        let edges = sources
            .iter()
            .map(|source| (*source, junction))
            .chain(destinations.iter().map(|destination| (junction, *destination)));
        self.value_edges.extend(edges.clone());
        self.pointer_edges.extend(edges);
    }

    fn mark_produced(&mut self, nodes: &[Node], evidence: Evidence) {
        nodes.iter().for_each(|node| self.produced[*node] |= evidence);
    }

    fn get_address_node(&mut self, context: Context, address: Option<&Operand>) -> Node {
        match address {
            Some(Operand::Address { base: Some(base), coordinates, .. }) if coordinates.is_empty() => {
                self.get_symbol_node(context.index, *base)
            }
            _ => self.add_node(Evidence::NONE, INDIRECT),
        }
    }

    fn add_global_access(
        &mut self,
        form: &InstructionForm,
        is_store: bool,
        address: Node,
        values: Vec<Node>,
    ) {
        let ty = form.modifiers.iter().find_map(|modifier| parse_type(modifier)).unwrap_or_default();
        let is_arithmetic = matches!(form.opcode, Opcode::Atom | Opcode::Red);
        let stated = if ty.has_float() || is_arithmetic { ty } else { Evidence::NONE };
        self.accesses.push(GlobalAccess { is_store, address, values, stated, width: get_width(form) });
    }

    fn add_load(&mut self, context: Context, form: &InstructionForm, operands: &[Operand], is_entry: bool) {
        let values = self.list_nodes(context, &operands[..1], None);
        let address = self.get_address_node(context, operands.get(1));
        let is_wide = get_width(form) == Some(8);
        let source = match (form.spaces().next(), operands.get(1)) {
            (Some(Space::Param), Some(&Operand::Address { base: Some(base), offset, .. }))
                if !matches!(base, Symbol::Register(_)) =>
            {
                let Some(index) =
                    context.function.params.iter().position(|param| *param == base).filter(|_| is_entry)
                else {
                    return self.add_copies(&[address], &values);
                };
                for (lane, value) in (0..).zip(&values).filter(|_| is_wide) {
                    let offset = (offset as u64).wrapping_add(8 * lane);
                    self.node_origins[*value] |=
                        self.intern_origin(PointerOrigin::Argument { index, offset });
                }
                let ty = form.modifiers.iter().find_map(|modifier| parse_type(modifier));
                let node = self.add_node(Evidence::UNTYPED, 0);
                self.consumed[node] = ty.filter(|ty| ty.has_float()).unwrap_or_default();
                self.param_loads.push((index, node));
                node
            }
            (Some(Space::Param), _) => self.add_node(Evidence::UNTYPED, INDIRECT),
            (Some(Space::Local), _) => LOCAL_MEMORY,
            (Some(Space::Shared), _) => SHARED_MEMORY,
            _ if form.opcode == Opcode::Ldmatrix => SHARED_MEMORY,
            _ => {
                self.add_global_access(form, false, address, values.clone());
                self.add_node(Evidence::LOADED, if is_wide { INDIRECT } else { 0 })
            }
        };
        self.add_copies(&[source], &values);
    }

    /// `operands` has the address, and then the values.
    fn add_store(&mut self, context: Context, form: &InstructionForm, operands: &[Operand]) {
        let address = self.get_address_node(context, operands.first());
        // The operand after the value is a cache policy or a stride, except in a compare-and-swap.
        let value_index = if form.has_modifier(".cas") { 2 } else { 1 };
        let values = self.list_nodes(
            context,
            operands.get(value_index..=value_index).unwrap_or_default(),
            get_width(form),
        );
        match form.spaces().next() {
            Some(Space::Param) => self.add_copies(&values, &[address]),
            Some(Space::Local) => self.add_copies(&values, &[LOCAL_MEMORY]),
            Some(Space::Shared) => self.add_copies(&values, &[SHARED_MEMORY]),
            _ if form.opcode == Opcode::Stmatrix => self.add_copies(&values, &[SHARED_MEMORY]),
            _ => self.add_global_access(form, true, address, values),
        }
    }

    fn add_call(&mut self, context: Context, operands: &[Operand]) {
        let callee = operands.iter().enumerate().find_map(|(position, operand)| match operand {
            Operand::Symbol(Symbol::Function(index)) => {
                Some((position, *index, context.module.get_function(*index).ok()??))
            }
            _ => None,
        });
        let get_list = |position: Option<usize>| match position.and_then(|position| operands.get(position)) {
            Some(Operand::List(items)) => &items[..],
            _ => &[],
        };
        let Some((position, index, callee)) = callee else {
            let results = self.list_nodes(context, get_list(Some(0)), None);
            return self.mark_produced(&results, Evidence::UNTYPED);
        };
        self.pending_functions.extend(self.functions.insert(index).then_some(index));
        for (argument, param) in get_list(Some(position + 1)).iter().zip(&callee.params) {
            let (argument, param) = (
                self.list_nodes(context, std::slice::from_ref(argument), None),
                self.get_symbol_node(index, *param),
            );
            self.add_copies(&argument, &[param]);
        }
        for (destination, result) in get_list(position.checked_sub(1)).iter().zip(&callee.results) {
            let (destination, result) = (
                self.list_nodes(context, std::slice::from_ref(destination), None),
                self.get_symbol_node(index, *result),
            );
            self.add_copies(&[result], &destination);
        }
    }

    /// Adds an instruction that accesses no memory. Its first operand is the destination.
    fn add_computation(&mut self, context: Context, form: &InstructionForm, operands: &[Operand]) {
        use Opcode::*;
        let types = Vec::from_iter(form.modifiers.iter().filter_map(|modifier| parse_type(modifier)));
        let Some(&last_type) = types.last() else { return };
        let (destinations, sources) = (self.list_nodes(context, &operands[..1], None), &operands[1..]);
        let copied_count = match form.opcode {
            Mov | Cvta | Shfl | Movmatrix | Not | Shl | Shr | Bfe => 1,
            Cvt if !types.iter().any(|ty| ty.has_float()) => 1,
            Selp | Slct | Prmt | Shf | Bfi | And | Or | Xor => 2,
            Lop3 => 3,
            _ => 0,
        };
        if copied_count > 0 {
            let sources = &sources[..copied_count.min(sources.len())];
            let is_logical = matches!(form.opcode, And | Or | Xor | Lop3);
            let is_register = |operand: &&Operand| !is_logical || !matches!(operand, Operand::Constant(_));
            let nodes = self.list_nodes(
                context,
                &Vec::from_iter(sources.iter().filter(is_register).cloned()),
                get_width(form),
            );
            self.add_copies(&nodes, &destinations);
            if matches!(form.opcode, Not | Shl | Shr | Bfe | Shf | Bfi)
                || (is_logical && !sources.iter().all(is_sign_mask))
            {
                self.mark_produced(&destinations, Evidence::REARRANGED);
            }
            return;
        }
        self.mark_produced(&destinations, types[0]);
        for (index, source) in (1..).zip(sources) {
            let is_base = matches!((form.opcode, index), (Add, _) | (Sub, 1) | (Mad, 3));
            for node in self.list_nodes(context, std::slice::from_ref(source), None) {
                self.consumed[node] |= types.get(index).copied().unwrap_or(last_type);
                self.pointer_edges
                    .extend(destinations.iter().filter(|_| is_base).map(|destination| (node, *destination)));
            }
        }
    }

    fn add_function(&mut self, context: Context, is_entry: bool) {
        use Opcode::*;
        for instruction in
            context.function.instructions.iter().filter(|instruction| !instruction.operands.is_empty())
        {
            let (form, operands) = (&context.function.forms[instruction.form], &instruction.operands[..]);
            match form.opcode {
                Ld | Ldu | Ldmatrix => self.add_load(context, form, operands, is_entry),
                Wmma if form.has_modifier(".load") => self.add_load(context, form, operands, is_entry),
                St | Stmatrix | Red => self.add_store(context, form, operands),
                Wmma if form.has_modifier(".store") => self.add_store(context, form, operands),
                Atom => {
                    self.add_load(context, form, operands, is_entry);
                    self.add_store(context, form, &operands[1..]);
                }
                Cp => {
                    for (index, _) in form.spaces().enumerate().filter(|(_, space)| *space == Space::Global) {
                        let address = self.get_address_node(context, operands.get(index));
                        self.add_global_access(form, index == 0, address, vec![SHARED_MEMORY]);
                        self.produced[SHARED_MEMORY] |=
                            if index == 0 { Evidence::NONE } else { Evidence::LOADED };
                    }
                }
                Call => self.add_call(context, operands),
                _ => self.add_computation(context, form, operands),
            }
        }
    }

    fn get_access_evidence(&self, access: &GlobalAccess) -> Evidence {
        let values = if access.is_store { &self.produced } else { &self.consumed };
        let mut evidence =
            access.values.iter().fold(Evidence::NONE, |evidence, node| evidence | values[*node]);
        let computed =
            if access.is_store && evidence != Evidence::LOADED { Evidence::COMPUTED } else { Evidence::NONE };
        if access.stated != Evidence::NONE {
            return access.stated | Evidence::EXPLICIT | computed;
        }
        if let Some(element) = evidence.get_float() {
            // A value that is either computed or loaded, as in a select, has one type.
            evidence = evidence.without(Evidence::LOADED);
            if access.width.is_some_and(|width| width < element.size()) {
                evidence |= Evidence::REARRANGED;
            }
        }
        evidence | computed
    }
}

pub fn infer_types(source: &KernelSource) -> KernelTypes {
    let (module, entry_index) = (source.module, source.function_index);
    let mut analysis = Analysis {
        origins: vec![PointerOrigin::Indirect],
        pending_functions: vec![entry_index],
        ..Analysis::default()
    };
    analysis.functions.insert(entry_index);
    for _ in [SHARED_MEMORY, LOCAL_MEMORY] {
        analysis.add_node(Evidence::NONE, 0);
    }
    while let Some(index) = analysis.pending_functions.pop() {
        let Ok(Some(function)) = module.get_function(index) else { continue };
        analysis.add_function(Context { module, index, function }, index == entry_index);
    }
    propagate(&mut analysis.produced, analysis.value_edges.iter().copied());
    propagate(&mut analysis.consumed, analysis.value_edges.iter().map(|(from, to)| (*to, *from)));
    propagate(&mut analysis.node_origins, analysis.pointer_edges.iter().copied());

    let mut pointers =
        Vec::from_iter(analysis.origins.iter().map(|origin| (*origin, PointerTypes::default())));
    for access in &analysis.accesses {
        let (evidence, origins) =
            (analysis.get_access_evidence(access), analysis.node_origins[access.address]);
        for (_, (_, types)) in
            pointers.iter_mut().enumerate().filter(|(index, _)| origins.max(INDIRECT) >> index & 1 == 1)
        {
            *if access.is_store { &mut types.stores } else { &mut types.loads }.get_or_insert_default() |=
                evidence;
        }
    }
    let get_float_param =
        |&(index, node): &(usize, Node)| Some((index, analysis.consumed[node].get_float()?));
    KernelTypes { pointers, float_params: analysis.param_loads.iter().filter_map(get_float_param).collect() }
}

#[cfg(test)]
mod tests {
    use super::{super::evidence::InferredType, *};

    /// Returns the type of the stores through the second parameter, `%out`. `%x` has been loaded from the first.
    fn infer_store_type(body: &str) -> InferredType {
        let ptx = format!(
            ".version 8.0 .target sm_90 .address_size 64
            .func (.param .b32 result) square(.param .b32 value) {{
                .reg .b32 v; ld.param.b32 v, [value]; mul.f32 v, v, v; st.param.b32 [result], v; ret;
            }}
            .entry k(.param .u64 input, .param .u64 output, .param .b32 scalar) {{
                .reg .b64 %in, %out, %d; .reg .b32 %x, %y; .reg .b16 %h; .reg .pred %p; .shared .b32 tile;
                ld.param.u64 %in, [input]; ld.param.u64 %d, [output]; add.s64 %out, %d, 16; ld.global.b32 %x, [%in];
                {body}
            }}"
        );
        let image = cutape_ptx::Image::parse(ptx.as_bytes().into(), 90).unwrap();
        let KernelTypes { pointers, .. } = infer_types(&image.get_source("k").unwrap().unwrap());
        let output =
            pointers.iter().find(|(origin, _)| *origin == PointerOrigin::Argument { index: 1, offset: 0 });
        output.unwrap().1.stores.unwrap().infer_type()
    }

    #[test]
    fn store_has_the_type_of_its_value() {
        use {Element::*, InferredType::*};
        let cases = [
            ("st.global.f32 [%out], %x;", Float(F32)),
            ("sqrt.rn.f32 %y, %x; st.global.b32 [%out], %y;", Float(F32)),
            (
                "sqrt.rn.f32 %y, %x; selp.b32 %y, %x, %y, %p; xor.b32 %y, %y, -2147483648; st.b32 [%out], %y;",
                Float(F32),
            ),
            ("cvt.rn.bf16.f32 %h, %x; st.global.u16 [%out], %h;", Float(Bf16)),
            ("cvt.rn.f16.f32 %h, %x; mov.b32 %y, {%h, %h}; st.global.u32 [%out], %y;", Float(F16)),
            (
                "ex2.approx.f32 %y, %x; st.shared.b32 [tile], %y; ld.shared.b32 %x, [tile]; st.global.b32 [%out], %x;",
                Float(F32),
            ),
            (
                "{ .param .b32 a; .param .b32 r; st.param.b32 [a], %x; call (r), square, (a); ld.param.b32 %y, [r]; } st.b32 [%out], %y;",
                Float(F32),
            ),
            ("cvt.f64.f32 %d, %x; red.global.add.f64 [%out], %d;", Float(F64)),
            ("mov.u32 %y, -8388608; st.global.u32 [%out], %y;", Float(F32)),
            ("mov.u32 %y, -1; st.global.u32 [%out], %y;", NotFloat),
            ("sub.s32 %y, %x, 9; st.global.b32 [%out], %y;", NotFloat),
            ("mul.f32 %y, %x, %x; cvt.rzi.s32.f32 %x, %y; st.global.b32 [%out], %x;", NotFloat),
            ("atom.global.min.s32 %y, [%out], %x;", NotFloat),
            ("st.global.b32 [%out], %x;", Copied),
            ("st.global.u32 [%out], 2147483647;", Unknown),
            ("ld.param.b32 %y, [scalar]; st.global.b32 [%out], %y;", Unknown),
            ("mul.f32 %y, %x, %x; xor.b32 %y, %y, 12345; st.global.b32 [%out], %y;", Unknown),
            ("st.global.f32 [%out], %x; st.global.u32 [%out+4], -1;", Unknown),
        ];
        for (body, expected) in cases {
            assert_eq!(infer_store_type(body), expected, "{body}");
        }
    }
}
