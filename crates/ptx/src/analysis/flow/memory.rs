//! Adds the edges of loads and stores.

use std::slice;

use super::{FlowBuilder, FunctionFrame, is_address};
use crate::analysis::address_role::AddressRole;
use crate::analysis::graph::{Direction, Node, Regions};
use crate::syntax::{InstructionForm, Operand, Space, Symbol, Type, parse_lane_count};

impl FlowBuilder<'_> {
    /// Adds an access, and returns the node of its address.
    pub(super) fn add_access(
        &mut self,
        frame: &FunctionFrame<'_>,
        direction: Direction,
        regions: Regions,
        address_operand: &Operand,
        value: Node,
    ) -> Node {
        let address = self.read_operands(frame, slice::from_ref(address_operand));
        self.graph.add_access(direction, regions, address, value);
        address
    }

    /// Adds loads through `address`, and through the addresses that those loads return.
    pub(super) fn add_double_dereference(&mut self, address: Node) {
        self.graph.add_access(Direction::Load, Regions::from_space(None), address, address);
        self.graph.add_edge(Node::LOADED, address);
    }

    /// Adds a load, and returns the node of its address unless it names a parameter.
    pub(super) fn add_load(
        &mut self,
        frame: &FunctionFrame<'_>,
        form: &InstructionForm,
        regions: Regions,
        address: &Operand,
        result: &Operand,
    ) -> Option<Node> {
        if let Some((symbol, offset)) = find_named_param(frame, form, address) {
            self.add_param_load(frame, form, symbol, offset, result);
            return None;
        }
        self.loads_param_indirectly |= form.spaces().any(|space| space == Space::Param);
        let value = self.add_loaded_value(frame, form, result);
        Some(self.add_access(frame, Direction::Load, regions, address, value))
    }

    fn add_loaded_value(
        &mut self,
        frame: &FunctionFrame<'_>,
        form: &InstructionForm,
        result: &Operand,
    ) -> Node {
        let destination = self.get_result_node(frame, result);
        self.graph.add_input(destination, AddressRole::from_load(form))
    }

    fn add_param_load(
        &mut self,
        frame: &FunctionFrame<'_>,
        form: &InstructionForm,
        symbol: Symbol,
        offset: i64,
        result: &Operand,
    ) {
        let value = self.add_loaded_value(frame, form, result);
        let Some(index) = frame.get_launch_param_index(symbol) else {
            return frame
                .get_storage_node(symbol)
                .into_iter()
                .for_each(|contents| self.graph.add_edge(contents, value));
        };
        let Some(ty) = form.modifiers.iter().find_map(|modifier| Type::parse(modifier)) else {
            self.params.mark_address_taken(index, &mut self.graph);
            return self.graph.add_edge(Node::PARAM, value);
        };
        let lanes = form.modifiers.iter().find_map(|modifier| parse_lane_count(modifier)).unwrap_or(1);
        for lane in 0..usize::from(lanes) {
            let part = match result {
                Operand::Vector(parts) if parts.len() == usize::from(lanes) => {
                    self.add_loaded_value(frame, form, &parts[lane])
                }
                _ => value,
            };
            let offset = offset.saturating_add(lane as i64 * i64::from(ty.size));
            self.params.add_load(index, offset, ty.size.into(), part, &mut self.graph);
        }
    }

    pub(super) fn add_store(
        &mut self,
        frame: &FunctionFrame<'_>,
        form: &InstructionForm,
        regions: Regions,
        address: &Operand,
        values: &[Operand],
    ) {
        let value = self.read_operands(frame, values);
        match find_named_param(frame, form, address).and_then(|(symbol, _)| frame.get_storage_node(symbol)) {
            Some(contents) => self.graph.add_edge(value, contents),
            None => _ = self.add_access(frame, Direction::Store, regions, address, value),
        }
    }

    /// Records that `extent`, a size or a stride, determines which addresses in `regions` an instruction writes.
    pub(super) fn add_store_extent(&mut self, frame: &FunctionFrame<'_>, regions: Regions, extent: &Operand) {
        if regions != Regions::SHARED {
            self.add_operand_edges(frame, slice::from_ref(extent), Node::WRITTEN);
        }
    }

    pub(super) fn add_descriptor_store(
        &mut self,
        frame: &FunctionFrame<'_>,
        descriptor: &Operand,
        values: &[Operand],
    ) {
        // A surface handle represents its memory. A tensor map contains the address of its memory.
        let target = self.read_operands(frame, slice::from_ref(descriptor));
        self.add_double_dereference(target);
        self.graph.add_edge(target, Node::WRITTEN);
        for value in values {
            if is_address(value) {
                self.graph.add_edge(Node::SHARED, Node::STORED);
            } else {
                self.add_operand_edges(frame, slice::from_ref(value), Node::STORED);
            }
        }
    }
}

/// Returns the variable and offset of an `ld.param` or `st.param` that references the variable by name. Such
/// an access does not take the variable's address.
fn find_named_param(
    frame: &FunctionFrame<'_>,
    form: &InstructionForm,
    address: &Operand,
) -> Option<(Symbol, i64)> {
    let Operand::Address { base: Some(symbol @ Symbol::Local(_)), offset, .. } = *address else {
        return None;
    };
    (form.spaces().next() == Some(Space::Param) && frame.get_storage_node(symbol).is_some())
        .then_some((symbol, offset))
}
