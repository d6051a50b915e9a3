//! Lookup of a parameter's siblings by name, for the lengths and union selectors in declarations.
//!
//! Every lookup panics on an undeclared name, whatever the values are. The build script of `cutape-args` evaluates
//! each length and selector, so a misspelled name fails the build.

use crate::{Fields, HandleId, Param, ParamType, Value};

/// The attributes of library objects, on which the decoding of some arguments depends.
pub trait AttributeLookup {
    /// Returns the attribute `name` of `object`: `Unset` if it has its default, or `None` if `object` is unknown.
    fn get_attribute(&self, object: HandleId, name: &str) -> Option<&Value>;
}

pub struct NoAttributes;

impl AttributeLookup for NoAttributes {
    fn get_attribute(&self, _: HandleId, _: &str) -> Option<&Value> {
        None
    }
}

/// The siblings of the value being decoded. The [self-contained](ParamType::is_self_contained) siblings and all
/// earlier ones are already decoded.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub fields: Fields<'a>,
    /// The index of the value in the innermost list that contains it.
    pub index: usize,
    pub attributes: &'a dyn AttributeLookup,
}

#[inline(always)]
fn get_param_index(params: &[Param], name: &str) -> usize {
    // A plain loop is always inlined, so `name` is compared as a constant.
    for (index, param) in params.iter().enumerate() {
        if param.name == name {
            return index;
        }
    }
    panic!("parameter `{name}` is not declared")
}

impl<'a> Scope<'a> {
    #[inline]
    pub fn of(fields: Fields<'a>) -> Self {
        Self { fields, index: 0, attributes: &NoAttributes }
    }

    #[inline(always)]
    pub fn get_value(&self, name: &str) -> &'a Value {
        &self.fields.values[get_param_index(self.fields.params, name)]
    }

    #[inline]
    pub fn get_int(&self, name: &str) -> u64 {
        self.get_value(name).int()
    }

    /// Returns the element at `self.index` of the list `name`, or 0 if the list is null or shorter.
    pub(crate) fn get_element_int(&self, name: &str) -> u64 {
        self.get_value(name).list().get(self.index).map_or(0, Value::int)
    }

    /// Returns the field `field_name` of the struct `name`, or 0 if the struct is null.
    pub(crate) fn get_field_int(&self, name: &str, field_name: &str) -> u64 {
        let index = get_param_index(self.fields.params, name);
        let ParamType::Struct(fields) = self.fields.params[index].ty.get_value_type(self) else {
            panic!("parameter `{name}` is not a struct")
        };
        self.fields.values[index].list().get(get_param_index(fields, field_name)).map_or(0, Value::int)
    }

    /// Returns the attribute `attribute_name` of the object that the handle `name` refers to.
    pub(crate) fn get_attribute(&self, name: &str, attribute_name: &str) -> Option<&'a Value> {
        self.attributes.get_attribute(self.get_value(name).handle()?, attribute_name)
    }
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::*;

    #[test]
    fn lookup_of_an_undeclared_name_panics_even_if_the_values_are_null() {
        const RANGE: ParamType = ParamType::Struct(&[Param { name: "size", ty: ParamType::Unsigned(8) }]);
        const PARAMS: &[Param] = &[Param { name: "range", ty: ParamType::In(&RANGE) }];
        let panics = |lookup: fn(&Scope)| {
            catch_unwind(|| lookup(&Scope::of(Fields { params: PARAMS, values: &[Value::Null] }))).is_err()
        };
        assert!(!panics(|scope| _ = scope.get_field_int("range", "size")));
        assert!(panics(|scope| _ = scope.get_field_int("range", "misspelled")));
        assert!(panics(|scope| _ = scope.get_field_int("misspelled", "size")));
        assert!(panics(|scope| _ = scope.get_int("misspelled")));
        assert!(panics(|scope| _ = scope.get_element_int("misspelled")));
        assert!(panics(|scope| _ = scope.get_attribute("misspelled", "pointer_mode")));
    }
}
