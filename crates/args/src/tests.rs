use cutape_api::{Call, FUNCTIONS, ThreadNumber, Value};

use crate::*;

/// A call in which the argument at each index is that index.
fn create_indexed_call(id: FunctionId) -> Call {
    Call::new(id.function(), ThreadNumber(1), (0..id.function().params().len()).map(Value::from).collect())
}

#[test]
fn an_alias_has_the_id_of_its_declaration() {
    for function in &FUNCTIONS {
        assert_eq!(function.id().function().name, function.canonical_name);
    }
}

#[test]
fn a_family_finds_a_parameter_in_each_member() {
    for function in &FUNCTIONS {
        let call = create_indexed_call(function.id());
        let expected = function.params().iter().position(|param| param.name == "stream");
        assert_eq!(WithStream::of(&call).map(|view| view.raw_stream().int() as usize), expected);
    }
}

#[test]
fn a_parameter_that_a_member_lacks_is_none() {
    let get_stream = |id| MemoryFree::of(&create_indexed_call(id)).unwrap().raw_stream().cloned();
    assert_eq!(get_stream(FunctionId::cuMemFree_v2), None);
    assert_eq!(get_stream(FunctionId::cuMemFreeAsync), Some(Value::Int(1)));
}

#[test]
fn a_struct_family_reads_parameters_and_struct_fields_alike() {
    let plain = create_indexed_call(FunctionId::cuLaunchKernel);
    assert_eq!(LaunchDimensions::from(CuLaunchKernel::of(&plain).unwrap()).block_x(), 4);
    let mut extended = create_indexed_call(FunctionId::cuLaunchKernelEx);
    extended.args[0] = (10..20).collect();
    let config = CuLaunchKernelEx::of(&extended).unwrap().config().unwrap();
    assert_eq!(LaunchDimensions::from(config).block_x(), 13);
}

#[test]
fn a_null_output_is_not_set() {
    for (initial, expected) in [(Value::Unset, Value::Int(7)), (Value::Null, Value::Null)] {
        let mut call = Call::new(FunctionId::cuDeviceGetCount.function(), ThreadNumber(1), vec![initial]);
        assert_eq!(CuDeviceGetCount::of_mut(&mut call).unwrap().set_count(7), !expected.is_null());
        assert_eq!(call.args, [expected]);
    }
}
