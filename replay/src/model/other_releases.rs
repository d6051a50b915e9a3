//! Arguments that are valid in another CUDA release than the one that the model was measured on.

use cutape_api::{Call, Fields, Library, ParamType, Scope, Value, constants::OtherReleaseMember};
use cutape_args::{CallView, CuDeviceGetAttribute};
use cutape_diagnostics::{Severity, report};

use crate::{
    driver::state::DriverState,
    error::{Failure, ModelError},
};

/// Searches the inputs among `fields` for an enum member of another release.
fn find_in_fields(fields: Fields) -> Option<&'static OtherReleaseMember> {
    let mut inputs = fields.params.iter().zip(fields.values).filter(|(param, _)| !param.ty.is_output());
    inputs.find_map(|(param, value)| find_in_value(&param.ty, value, &Scope::of(fields)))
}

fn find_in_value(
    ty: &'static ParamType,
    value: &Value,
    scope: &Scope,
) -> Option<&'static OtherReleaseMember> {
    match (ty.get_value_type(scope), value) {
        (ParamType::Enum(c_enum), Value::Int(value)) => c_enum.find_other_release_member(*value as i32),
        (ParamType::Struct(params), Value::List(values)) => find_in_fields(Fields { params, values }),
        (ParamType::List(element, _), Value::List(values)) => values
            .iter()
            .enumerate()
            .find_map(|(index, value)| find_in_value(element, value, &Scope { index, ..*scope })),
        _ => None,
    }
}

impl DriverState {
    /// A handler rejects an enum member that CUDA 13.0 does not have. If the modeled driver has that member, this
    /// replaces the `failure` of `call` with an error that names it. An emulated library reports the version that it was
    /// measured on, so it keeps that version's status, and a warning names the member.
    #[cold]
    pub fn refine_rejection(&self, call: &Call, failure: Failure) -> Failure {
        let info = call.function.library.info();
        let driver_version = self.devices.get_profile().map_or(0, |profile| profile.driver_version);
        match failure {
            // The profile determines which device attributes exist, and the recorder tries every number.
            _ if CuDeviceGetAttribute::of(call).is_some() => failure,
            Failure::Status(ref rejection)
                if [info.invalid_value, info.not_supported].contains(&rejection.status()) =>
            {
                match find_in_fields(call.fields()).filter(|member| member.first_version <= driver_version) {
                    Some(member) if call.function.library != Library::Driver => {
                        let (function, name) = (call.function.name, member.name);
                        report(
                            Severity::Warning,
                            format_args!(
                                "{function} rejects {name}, as the emulated release of its library does"
                            ),
                        );
                        failure
                    }
                    Some(member) => ModelError::Unsupported(member.name.into()).into(),
                    None => failure,
                }
            }
            _ => failure,
        }
    }
}
