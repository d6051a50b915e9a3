//! Assigns symbolic IDs to the handles and allocations that a real library has returned.

use cutape_api::{Call, HandleKind, ParamType, Scope, Semantics, Value};
use cutape_args::{CallView, CuCtxSetCurrent, VariableAddressQuery};
use cutape_host_memory::HostMemory;
use cutape_tracker::{SymbolTable, Tracker};

/// Replaces the raw handles and addresses in the outputs of `call` with IDs, and adds them to the symbol table.
///
/// # Safety
/// The outputs must be those that the library returned, because an address may be accessed as host memory.
pub unsafe fn assign_output_ids(call: &mut Call, tracker: &mut Tracker) {
    for (index, param) in call.function.params().iter().enumerate() {
        let content_type = param.ty.get_value_type(&Scope::of(call.fields()));
        let variable_address = match (&call.args[index], content_type, call.function.semantics) {
            (Value::Host(memory), ParamType::NewMemory(_), Semantics::Allocate(kind)) => {
                let host_memory = kind.is_host_visible().then(|| memory.clone());
                call.args[index] = tracker
                    .symbols
                    .bind_memory(memory.address(), memory.size(), host_memory)
                    .with_offset(0)
                    .into();
                None
            }
            (&Value::Unknown(raw), ParamType::Pointer(_), Semantics::GetVariable) => Some(raw),
            // The address decoded as the end of one variable, but it is the start of the next.
            (&Value::Address(end), _, Semantics::GetVariable) if end.offset > 0 => {
                tracker.symbols.get_raw_address(end)
            }
            _ => {
                if param.ty.is_output() {
                    assign_handle_ids(content_type, &mut call.args[index], &mut tracker.symbols);
                }
                None
            }
        };
        if let Some(raw) = variable_address {
            // SAFETY: by this function's contract.
            unsafe { bind_variable(call, raw, tracker) };
        }
    }
}

/// Assigns an ID to an unknown context that `call` makes current. NVIDIA's runtime gets a primary context through
/// a private interface, and makes it current before it retains it.
#[inline]
pub fn assign_context_id(call: &mut Call, symbols: &mut SymbolTable) {
    if let Some(&Value::Unknown(raw)) = CuCtxSetCurrent::of(call).map(CuCtxSetCurrent::raw_context) {
        let id = symbols.allocate_handle_id(HandleKind::Context);
        // The context is the only parameter. A view has no setter for an input.
        call.args = vec![symbols.bind_handle(id, raw).into()];
    }
}

/// # Safety
/// `raw` must be the address that the driver returned for the variable that `call` queries.
unsafe fn bind_variable(call: &mut Call, raw: u64, tracker: &mut Tracker) {
    let variable = tracker.modules.find_requested_variable(call).map(|(_, variable)| variable);
    let query = VariableAddressQuery::of_mut(call).expect("the semantics are GetVariable");
    let size = variable.map_or(query.size(), |variable| variable.size);
    // SAFETY: a managed variable is host-accessible for as long as its allocation ID is live.
    let host_memory = variable
        .filter(|variable| variable.is_managed)
        .map(|_| unsafe { HostMemory::from_raw_parts(raw as usize, size as usize) });
    query.set_ptr(tracker.symbols.bind_memory(raw, size, host_memory).with_offset(0));
}

fn assign_handle_ids(ty: &ParamType, value: &mut Value, symbols: &mut SymbolTable) {
    match (ty, value) {
        (&ParamType::New(kind) | &ParamType::Handle(kind), value @ &mut Value::Unknown(raw)) => {
            // A list may contain the same new handle twice.
            let existing_id =
                symbols.find_handle_id(kind, raw).filter(|_| matches!(ty, ParamType::Handle(_)));
            let id = existing_id.unwrap_or_else(|| symbols.allocate_handle_id(kind));
            *value = symbols.bind_handle(id, raw).into();
        }
        (ParamType::List(element_type, _), Value::List(elements)) => {
            elements.iter_mut().for_each(|element| assign_handle_ids(element_type, element, symbols))
        }
        _ => {}
    }
}
