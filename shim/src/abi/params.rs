//! Finds a parameter of a call that is not decoded, through a typed view, so that a misspelling does not compile.

use std::ptr;

use cutape_api::{Call, Function, ParamType, ThreadNumber};
use cutape_args::{CallView, Identify};

/// The `x_type` accessor of the family `V` that selects the parameter `x`, such as `JitCall::link_type`.
pub trait ParamSelector<V> {
    /// Returns `None` if the function of `view` does not declare the parameter.
    fn select_type(self, view: &V) -> Option<&'static ParamType>;
}

impl<V, T: Into<Option<&'static ParamType>>, F: FnOnce(&V) -> T> ParamSelector<V> for F {
    #[inline]
    fn select_type(self, view: &V) -> Option<&'static ParamType> {
        self(view).into()
    }
}

/// Whether `function` is a member of the family `V`.
#[inline]
pub fn is_member<V: CallView>(function: &Function) -> bool {
    V::FUNCTIONS.contains(&function.id())
}

/// Returns the index of the selected parameter. `None` if `function` lacks it or is not a member of `V`.
#[inline]
pub fn find_param_index<V: CallView>(
    function: &'static Function,
    selector: impl ParamSelector<V>,
) -> Option<usize> {
    // The accessor reads only the declaration, so the call needs no arguments and allocates nothing.
    let call = Call::new(function, ThreadNumber(0), Vec::new());
    let param_type = selector.select_type(V::of(&call)?)?;
    function.params().iter().position(|param| ptr::eq(&param.ty, param_type))
}

#[cfg(test)]
mod tests {
    use cutape_args::{FunctionId, JitCall};

    use super::*;

    #[test]
    fn index_follows_the_declaration_of_each_member() {
        let find_link = |id: FunctionId| find_param_index(id.function(), JitCall::link_type);
        assert_eq!(find_link(FunctionId::cuLinkCreate), Some(3));
        assert_eq!(find_link(FunctionId::cuLinkDestroy), Some(0));
        assert_eq!(find_link(FunctionId::cuModuleLoadDataEx), None);
        assert_eq!(find_link(FunctionId::cuInit), None);
    }
}
