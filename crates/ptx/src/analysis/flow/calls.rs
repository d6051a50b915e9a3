//! Adds the edges of direct calls, indirect calls and calls to functions that the driver supplies.

use std::slice;

use super::{FlowBuilder, FunctionFrame};
use crate::analysis::dependencies::{CallOperands, Dependencies};
use crate::analysis::graph::{Direction, Graph, Node, Regions};
use crate::analysis::is_output_only_function;
use crate::syntax::Operand;

/// The nodes of the parameters and results of a function or of a call site.
#[derive(Default)]
pub(super) struct SignatureNodes {
    pub params: Vec<Node>,
    pub results: Vec<Node>,
}

impl FlowBuilder<'_> {
    pub(super) fn add_call(&mut self, frame: &FunctionFrame<'_>, call: &CallOperands<'_>) {
        let mut add_argument = |operand: &Operand| match operand {
            Operand::Symbol(symbol) if frame.get_launch_param_index(*symbol).is_some() => {
                self.read_symbol(frame, *symbol);
                Node::PARAM
            }
            Operand::Symbol(symbol) if frame.get_storage_node(*symbol).is_some() => {
                self.get_result_node(frame, operand)
            }
            _ => self.read_operands(frame, slice::from_ref(operand)),
        };
        let params = call.arguments.iter().map(&mut add_argument).collect();
        let results = call.results.iter().map(|operand| self.get_result_node(frame, operand)).collect();
        let call_site = SignatureNodes { params, results };
        if let Some(callee) = call.callee {
            return self.connect_call(&call_site, callee);
        }
        let signature = self.indirect_signature.get_or_insert_default();
        for (nodes, site_nodes) in
            [(&mut signature.params, &call_site.params), (&mut signature.results, &call_site.results)]
        {
            nodes.resize_with(site_nodes.len().max(nodes.len()), || self.graph.add_node(Regions::NONE));
        }
        connect_signatures(&mut self.graph, &call_site, signature);
    }

    fn connect_call(&mut self, call_site: &SignatureNodes, callee: usize) {
        match self.signatures.get(&callee) {
            Some(signature) => connect_signatures(&mut self.graph, call_site, signature),
            None => self.add_external_call(call_site, Some(&self.module.functions[callee].name)),
        }
    }

    /// Adds a call to a function that the module does not define. `name` is `None` if the callee is unknown.
    fn add_external_call(&mut self, call_site: &SignatureNodes, name: Option<&str>) {
        let returned = match name {
            Some("vprintf") => {
                // `%s` dereferences a pointer in the argument buffer.
                let arguments = self.add_temporary();
                call_site.params.iter().for_each(|argument| self.graph.add_edge(*argument, arguments));
                return self.graph.add_access(
                    Direction::Load,
                    Regions::from_space(None),
                    arguments,
                    arguments,
                );
            }
            Some(name) if is_output_only_function(name) => return,
            Some("malloc" | "free") => Node::LOADED,
            _ => {
                let unknown = self.get_unknown_node();
                call_site.params.iter().for_each(|argument| self.graph.add_edge(*argument, unknown));
                unknown
            }
        };
        self.has_hidden_state = true;
        call_site.results.iter().for_each(|result| self.graph.add_edge(returned, *result));
    }

    /// An indirect call may target any function in `dependencies`. Unknown code may also call or launch any
    /// of them.
    pub(super) fn connect_indirect_calls(&mut self, dependencies: &Dependencies<'_>) {
        let callees = &dependencies.functions[1..];
        if let Some(call_site) = self.indirect_signature.take() {
            // External functions treat all arguments alike, so one node can represent each list.
            let (params, results) = (self.add_temporary(), self.add_temporary());
            call_site.params.iter().for_each(|param| self.graph.add_edge(*param, params));
            call_site.results.iter().for_each(|result| self.graph.add_edge(results, *result));
            let merged = SignatureNodes { params: vec![params], results: vec![results] };
            for (callee, function) in callees {
                self.connect_call(if function.is_some() { &call_site } else { &merged }, *callee);
            }
            if callees.iter().all(|(_, function)| function.is_none()) {
                self.add_external_call(&merged, None);
            }
        }
        let Some(unknown) = self.unknown else { return };
        for signature in callees.iter().filter_map(|(callee, _)| self.signatures.get(callee)) {
            signature.params.iter().for_each(|param| self.graph.add_edge(unknown, *param));
            signature.results.iter().for_each(|result| self.graph.add_edge(*result, unknown));
        }
    }
}

fn connect_signatures(graph: &mut Graph, caller: &SignatureNodes, callee: &SignatureNodes) {
    let arguments = caller.params.iter().zip(&callee.params);
    arguments
        .chain(callee.results.iter().zip(&caller.results))
        .for_each(|(from, to)| graph.add_edge(*from, *to));
}
