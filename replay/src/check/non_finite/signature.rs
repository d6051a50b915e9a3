//! Reads the element types of a kernel's pointer parameters from its C++ name.

use cutape_api::KernelName;
use cutape_blas::Element;

/// Returns, for each parameter, the type that it points to. `I32` stands for any integer type other than a character
/// type, which programs also use for untyped memory. The list is empty if `symbol` has no parameter types.
pub fn list_pointee_types(symbol: &str) -> Vec<Option<Element>> {
    let name = KernelName::new(symbol);
    let params = name.signature().strip_prefix(name.name()).and_then(|text| text.strip_prefix('('));
    let mut depth = 0_isize;
    let is_separator = move |character| {
        depth += isize::from("<(".contains(character)) - isize::from(">)".contains(character));
        character == ',' && depth == 0
    };
    let params = params.and_then(|text| text.strip_suffix(')'));
    params.map_or_default(|text| text.split(is_separator).map(parse_pointee_type).collect())
}

fn parse_pointee_type(param: &str) -> Option<Element> {
    let (pointee, qualifiers) = param.split_once('*')?;
    let mut words =
        pointee.split_whitespace().filter(|word| !matches!(*word, "const" | "volatile" | "unsigned"));
    match words.next().filter(|_| !qualifiers.contains('*'))? {
        "float" | "float2" | "float3" | "float4" => Some(Element::F32),
        "double" | "double2" | "double3" | "double4" => Some(Element::F64),
        "__half" | "__half2" => Some(Element::F16),
        "__nv_bfloat16" | "__nv_bfloat162" => Some(Element::Bf16),
        "__nv_fp8_e4m3" => Some(Element::E4m3),
        "__nv_fp8_e5m2" => Some(Element::E5m2),
        "short" | "int" | "long" | "bool" => Some(Element::I32),
        _ => None,
    }
}

#[test]
fn pointee_types_follow_the_signature() {
    use Element::*;
    let expected = [Some(F32), Some(F16), Some(Bf16), None];
    assert_eq!(list_pointee_types("_ZN3ops6narrowEPKfP6__halfP13__nv_bfloat16f"), expected);
    assert_eq!(list_pointee_types("_Z1fPPf4pairIiiEPjPh"), [None, None, Some(I32), None]);
    assert_eq!(list_pointee_types("plain"), []);
}
