//! Converts the instructions of a kernel and its callees into edges of the value-flow graph.

mod calls;
mod memory;

use std::collections::BTreeSet;
use std::ops::Range;
use std::slice;

use foldhash::HashMap;

use super::address_role::AddressRole;
use super::behavior::{find_used_registers, is_coherent_load};
use super::dependencies::{CallOperands, Dependencies};
use super::effect::Effect;
use super::graph::{Direction, Graph, Node, Regions};
use super::params::Params;
use crate::error::Result;
use crate::syntax::{Function, InstructionForm, Module, Opcode, Operand, Space, Symbol, TypeKind};
use calls::SignatureNodes;

/// Literals in this range may be addresses that a code generator embedded in the PTX.
const ADDRESS_LITERAL_RANGE: Range<u64> = (1 << 32) + 1..1 << 57;

pub(super) struct FlowBuilder<'m> {
    module: &'m Module,
    pub graph: Graph,
    pub params: Params,
    /// The node of each variable's address, by index in `module.variables`.
    pub variables: HashMap<usize, Node>,
    pub literal_addresses: BTreeSet<u64>,
    pub has_hidden_state: bool,
    pub memory_reads: MemoryReads,
    signatures: HashMap<usize, SignatureNodes>,
    /// The nodes that all indirect call sites share.
    indirect_signature: Option<SignatureNodes>,
    /// The node of all values that unknown code can access.
    unknown: Option<Node>,
    takes_param_address: bool,
    loads_param_indirectly: bool,
}

/// The instructions with which a kernel reads memory. Each list has the address nodes of the accesses.
#[derive(Default)]
pub(super) struct MemoryReads {
    pub loads: Vec<Node>,
    /// Loads that bypass the caches or are ordered.
    pub coherent_loads: Vec<Node>,
    /// Atomics whose result is used.
    pub fetching_atomics: Vec<Node>,
    pub has_unknown_code: bool,
}

/// The nodes of one function.
struct FunctionFrame<'m> {
    function: &'m Function,
    /// `None` for a predicate, which is too small to carry an address.
    registers: Vec<Option<Node>>,
    is_register_used: Vec<bool>,
    /// The contents of each `.param` variable. The nodes of other locals are unused.
    locals: Vec<Node>,
    /// The number of leading locals that are kernel parameters.
    launch_param_count: usize,
}

impl FunctionFrame<'_> {
    /// The node that holds the value of a register or of a `.param` variable passed between functions.
    fn get_storage_node(&self, symbol: Symbol) -> Option<Node> {
        match symbol {
            Symbol::Register(index) => self.registers[index],
            Symbol::Local(index) if self.function.locals[index].space == Space::Param => {
                Some(self.locals[index])
            }
            _ => None,
        }
    }

    /// Whether any register in `result` is read.
    fn is_used(&self, result: &Operand) -> bool {
        let mut is_used = false;
        result.for_each_leaf(&mut |leaf| {
            is_used |= matches!(leaf.symbol(), Some(Symbol::Register(index)) if self.is_register_used[index]);
        });
        is_used
    }

    fn get_launch_param_index(&self, symbol: Symbol) -> Option<usize> {
        match symbol {
            Symbol::Local(index) if index < self.launch_param_count => Some(index),
            _ => None,
        }
    }
}

impl<'m> FlowBuilder<'m> {
    pub fn build(
        module: &'m Module,
        dependencies: &Dependencies<'m>,
        kernel: &Function,
        capability: u32,
    ) -> Result<Self> {
        let mut graph = Graph::new();
        let mut flow = Self {
            module,
            params: Params::new(kernel, capability, &mut graph)?,
            graph,
            variables: HashMap::default(),
            literal_addresses: BTreeSet::new(),
            has_hidden_state: false,
            memory_reads: MemoryReads::default(),
            signatures: HashMap::default(),
            indirect_signature: None,
            unknown: None,
            takes_param_address: false,
            loads_param_indirectly: false,
        };
        flow.add_variables(&dependencies.variables);
        let mut frames: Vec<_> = dependencies
            .functions
            .iter()
            .filter_map(|(index, function)| Some(flow.add_function(*index, (*function)?)))
            .collect();
        frames[0].launch_param_count = flow.params.param_count();
        for frame in &frames {
            let effects: Vec<_> = frame.function.forms.iter().map(Effect::from_form).collect();
            for instruction in &frame.function.instructions {
                let form = &frame.function.forms[instruction.form];
                flow.add_instruction(frame, form, effects[instruction.form], &instruction.operands);
            }
        }
        flow.connect_indirect_calls(dependencies);
        // If no parameter's address is taken, an indirect `ld.param` uses an absolute offset, and may read
        // any parameter.
        if flow.loads_param_indirectly && !flow.takes_param_address {
            (0..flow.params.param_count())
                .for_each(|index| flow.params.mark_address_taken(index, &mut flow.graph));
        }
        Ok(flow)
    }

    fn add_variables(&mut self, indices: &[usize]) {
        let items = &self.module.variables;
        for &index in indices {
            self.variables.insert(
                index,
                self.graph.add_node(Regions::from_space(Some(items[index].declaration.space))),
            );
        }
        for target in indices.iter().flat_map(|index| &items[*index].points_to) {
            if let Symbol::Variable(index) = target {
                self.graph.add_edge(self.variables[index], Node::LOADED);
            }
        }
    }

    fn add_function(&mut self, index: usize, function: &'m Function) -> FunctionFrame<'m> {
        let registers = function.registers.iter().map(|register| {
            let role = if register.lane_count > 1 {
                AddressRole::Assembling
            } else {
                AddressRole::from_type(register.ty)
            };
            (register.ty.kind != TypeKind::Predicate).then(|| self.graph.add_node_with_role(role))
        });
        let registers = registers.collect();
        let locals =
            function.locals.iter().map(|_| self.graph.add_node_with_role(AddressRole::Assembling)).collect();
        let is_register_used = find_used_registers(function);
        let frame = FunctionFrame { function, registers, is_register_used, locals, launch_param_count: 0 };
        let [params, results] = [&function.params, &function.results].map(|symbols| {
            symbols
                .iter()
                .map(|symbol| frame.get_storage_node(*symbol).unwrap_or_else(|| self.add_temporary()))
                .collect()
        });
        self.signatures.insert(index, SignatureNodes { params, results });
        frame
    }

    fn add_temporary(&mut self) -> Node {
        self.graph.add_node(Regions::NONE)
    }

    fn add_instruction(
        &mut self,
        frame: &FunctionFrame<'_>,
        form: &InstructionForm,
        effect: Effect,
        operands: &[Operand],
    ) {
        // Large literals in other instructions are masks, multipliers and bounds.
        if matches!(
            form.opcode,
            Opcode::Mov | Opcode::Cvta | Opcode::Selp | Opcode::Slct | Opcode::Add | Opcode::Or
        ) || !matches!(effect, Effect::Compute(_))
        {
            self.record_literal_addresses(operands);
        } else if form.opcode == Opcode::Mad {
            self.record_literal_addresses(operands.get(3..).unwrap_or_default());
        }
        match (effect, operands) {
            (Effect::NoDataFlow, _) => {}
            (Effect::Call, _) => self.add_call(frame, &CallOperands::new(operands)),
            (Effect::Compute(regions), [result, sources @ ..]) if !operands.iter().any(is_address) => {
                let value = self.get_result_node(frame, result);
                self.graph.add_regions(value, regions);
                for (position, source) in sources.iter().enumerate() {
                    let input =
                        self.graph.add_input(value, AddressRole::from_source(form, sources, position));
                    self.add_operand_edges(frame, slice::from_ref(source), input);
                }
            }
            (Effect::Load(regions), [result, address, ..]) => {
                let address = self.add_load(frame, form, regions, address, result);
                self.memory_reads.loads.extend(address);
                self.memory_reads.coherent_loads.extend(address.filter(|_| is_coherent_load(form)));
            }
            (Effect::Store(regions), [address, values @ ..]) => {
                self.add_store(frame, form, regions, address, values);
                if let (Opcode::Wmma, [_, stride]) = (form.opcode, values) {
                    self.add_store_extent(frame, regions, stride);
                }
            }
            (Effect::Atomic(regions), [result, address, values @ ..]) => {
                let loaded_address = self.add_load(frame, form, regions, address, result);
                self.memory_reads.fetching_atomics.extend(loaded_address.filter(|_| frame.is_used(result)));
                self.add_store(frame, form, regions, address, values);
            }
            (Effect::Copy { to, from }, [destination, source, others @ ..]) => {
                others.first().inspect(|size| self.add_store_extent(frame, to, size));
                let value = self.add_temporary();
                let source = self.add_access(frame, Direction::Load, from, source, value);
                self.memory_reads.loads.push(source);
                self.add_access(frame, Direction::Store, to, destination, value);
            }
            (Effect::LoadViaDescriptor, _) => {
                let descriptor = self.read_operands(frame, operands);
                self.add_double_dereference(descriptor);
                self.memory_reads.loads.push(descriptor);
                self.graph.add_edge(Node::LOADED, Node::SHARED);
            }
            (Effect::StoreViaDescriptor, [descriptor, values @ ..]) => {
                self.add_descriptor_store(frame, descriptor, values)
            }
            (Effect::SharedExchange, _) => {
                for operand in operands.iter().filter(|operand| !is_address(operand)) {
                    self.add_operand_edges(frame, slice::from_ref(operand), Node::SHARED);
                }
                operands.first().inspect(|result| self.write_operand(frame, Node::SHARED, result));
            }
            _ => {
                let unknown = self.get_unknown_node();
                self.add_operand_edges(frame, operands, unknown);
                operands.iter().for_each(|operand| self.write_operand(frame, unknown, operand));
            }
        }
    }

    fn record_literal_addresses(&mut self, operands: &[Operand]) {
        for operand in operands {
            operand.for_each_leaf(&mut |leaf| self.literal_addresses.extend(get_literal_address(leaf)));
        }
    }

    /// Adds an edge to `to` from every value in `operands`. The value of a variable is its address.
    fn add_operand_edges(&mut self, frame: &FunctionFrame<'_>, operands: &[Operand], to: Node) {
        for operand in operands {
            operand.for_each_leaf(&mut |leaf| {
                if let Some(from) = leaf.symbol().and_then(|symbol| self.read_symbol(frame, symbol)) {
                    self.graph.add_edge(from, to);
                }
                // The driver passes addresses of its own memory in the `%envreg` registers.
                if matches!(leaf, Operand::Special(name) if name.starts_with("%envreg"))
                    || get_literal_address(leaf).is_some_and(|value| self.literal_addresses.contains(&value))
                {
                    self.graph.add_edge(Node::LOADED, to);
                }
            });
        }
    }

    fn read_operands(&mut self, frame: &FunctionFrame<'_>, operands: &[Operand]) -> Node {
        let value = self.add_temporary();
        self.add_operand_edges(frame, operands, value);
        value
    }

    fn read_symbol(&mut self, frame: &FunctionFrame<'_>, symbol: Symbol) -> Option<Node> {
        let index = match symbol {
            Symbol::Register(index) => return frame.registers[index],
            Symbol::Variable(index) => return Some(self.variables[&index]),
            Symbol::Function(_) => return None,
            Symbol::Local(index) => index,
        };
        let space = frame.function.locals[index].space;
        self.takes_param_address |= space == Space::Param;
        let regions = if frame.get_launch_param_index(symbol).is_some() {
            self.params.mark_address_taken(index, &mut self.graph);
            Regions::PARAM
        } else if let Some(contents) = frame.get_storage_node(symbol) {
            self.graph.add_edge(contents, Node::LOCAL);
            self.graph.add_edge(Node::LOCAL, contents);
            Regions::LOCAL
        } else {
            Regions::from_space(Some(space))
        };
        Some(self.graph.add_node(regions))
    }

    /// Adds an edge from `from` to everything in `operand` that can be assigned to.
    fn write_operand(&mut self, frame: &FunctionFrame<'_>, from: Node, operand: &Operand) {
        operand.for_each_leaf(&mut |leaf| {
            if let Some(to) =
                leaf.symbol().filter(|_| !is_address(leaf)).and_then(|symbol| frame.get_storage_node(symbol))
            {
                self.graph.add_edge(from, to);
            }
        });
    }

    /// Returns a node whose value flows into `operand`.
    fn get_result_node(&mut self, frame: &FunctionFrame<'_>, operand: &Operand) -> Node {
        if let Operand::Symbol(symbol) = operand
            && let Some(storage_node) = frame.get_storage_node(*symbol)
        {
            return storage_node;
        }
        let value = self.add_temporary();
        self.write_operand(frame, value, operand);
        value
    }

    fn get_unknown_node(&mut self) -> Node {
        self.memory_reads.has_unknown_code = true;
        *self.unknown.get_or_insert_with(|| {
            let node = self.graph.add_node(Regions::SHARED);
            self.graph.add_edge(Node::LOADED, node);
            self.graph.add_access(Direction::Load, Regions::from_space(None), node, node);
            self.graph.add_access(Direction::Store, Regions::from_space(None), node, node);
            node
        })
    }
}

fn is_address(operand: &Operand) -> bool {
    matches!(operand, Operand::Address { .. })
}

fn get_literal_address(leaf: &Operand) -> Option<u64> {
    let value = match leaf {
        Operand::Constant(constant) => constant.as_integer()?,
        Operand::Address { offset, .. } | Operand::Offset(_, offset) => *offset as u64,
        _ => return None,
    };
    ADDRESS_LITERAL_RANGE.contains(&value).then_some(value)
}
