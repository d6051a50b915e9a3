//! The linker. Under `replay` the trace has its output. Under `emulate` it links the PTX of its inputs, so that the
//! kernels can be executed.

use cutape_api::{Blob, CallSite, HandleId, HandleKind, Status};
use cutape_args::DriverLinkInput;
use cutape_ptx::{ImageError, ImageLinker, InputFormat, LinkInputError, syntax::LinkError};
use cutape_tracker::{Rejection, invalid_value};
use rustc_hash::FxHashMap;

use super::{
    modules::{
        reject_missing_image,
        validation::{InvalidImage, LINKED_PTX_HEADER, Usage, validate_image},
    },
    state::DriverState,
};
use crate::{
    Model,
    error::{Failure, ModelError, ModelResult, fail_as_unsupported},
    handler::{handlers, set_output},
    libraries::handle_object_call,
};

/// The format for each value of `CUjitInputType`.
const INPUT_FORMATS: [InputFormat; 6] = {
    use InputFormat::*;
    [Cubin, Ptx, Fatbin, HostObject, Archive, LtoIr]
};

/// The links that are emulated. A link whose results come from the trace has no entry.
#[derive(Default)]
pub struct Links(FxHashMap<HandleId, Link>);

impl Links {
    fn get_mut(&mut self, link: Option<HandleId>) -> ModelResult<&mut Link> {
        Ok(link.and_then(|link| self.0.get_mut(&link)).ok_or_else(|| Rejection::from_handle("link", link))?)
    }
}

handlers! {
    CuLinkCreateV2, Context => |state, call, site| {
        state.query_hardware(call, site, |state, call| {
            let link = state.create_handle(call.link_mut(), HandleKind::Link)?;
            state.links.0.insert(link, Link(ImageLinker::new(state.tracker.modules.capability)));
            Ok(())
        })
    };
    DriverLinkInput, Device => |state, call, site| {
        state.query_hardware(call, site, |state, call| {
            add_input(state, call, site)
        })
    };
    CuLinkComplete, Device => |state, call, site| {
        state.query_hardware(call, site, |state, call| {
            let image = state.links.get_mut(call.link())?.build_image(site)?;
            call.set_size(image.len());
            set_output!(call.set_image(Blob::from_plain_bytes(image.as_bytes())))
        })
    };
    CuLinkDestroy, Driver => |state, call, site| {
        call.link().and_then(|link| state.links.0.remove(&link));
        handle_object_call(state, call, site)
    };
}

struct Link(ImageLinker);

fn add_input(state: &mut DriverState, call: &DriverLinkInput, site: CallSite) -> ModelResult {
    state.links.get_mut(call.link())?;
    let format = *usize::try_from(call.kind())
        .ok()
        .and_then(|kind| INPUT_FORMATS.get(kind))
        .ok_or_else(|| invalid_value!("`kind` is {}, which is not a CUjitInputType", call.kind()))?;
    let contents = call.file().map(|file| file.image()).or(call.data());
    let blob = contents
        .and_then(|contents| contents.blob())
        .ok_or_else(|| reject_missing_image(call.file().is_some()))?;
    let bytes = blob.bytes.as_deref().unwrap_or_default();
    match format {
        InputFormat::LtoIr => return fail_as_unsupported(&LinkInputError::LtoIr.to_string()),
        _ if InputFormat::detect(bytes) != format => {
            let reason = format!("the input's type is {format:?}, but its contents are not");
            return Err(reject_code(&InvalidImage::new(Status::INVALID_IMAGE, reason), site));
        }
        // Only `add_input` can tell a fatbin of LTO IR from one with no code for the device.
        InputFormat::Ptx | InputFormat::Fatbin => match validate_image(state, blob, Usage::LinkInput)? {
            Ok(valid) => valid.log.publish(),
            Err(error) if error.status == Status::NO_BINARY_FOR_GPU => {}
            Err(error) => return Err(reject_code(&error, site)),
        },
        _ => {}
    }
    state.links.get_mut(call.link())?.0.add_input(bytes, &Model::find_compiled_ptx).map_err(|error| {
        let status = match &error {
            LinkInputError::MissingPtx(_) | LinkInputError::LtoIr => {
                return ModelError::Unsupported(error.to_string()).into();
            }
            LinkInputError::Link(LinkError::DuplicateDefinition(_)) => Status::INVALID_SOURCE,
            LinkInputError::Link(LinkError::InvalidInput(ImageError::NoCodeForDevice)) => {
                Status::NO_BINARY_FOR_GPU
            }
            LinkInputError::Link(_) if format == InputFormat::Ptx => Status::INVALID_PTX,
            LinkInputError::Link(_) => Status::INVALID_IMAGE,
        };
        reject_code(&InvalidImage::new(status, error.to_string()), site)
    })
}

impl Link {
    /// Returns the linked PTX, with a NUL terminator.
    fn build_image(&self, site: CallSite) -> ModelResult<String> {
        let linked = self.0.link().or_else(|error| fail_as_unsupported(&error.to_string()))?;
        // A call of a function of the device runtime fails when its kernel is launched.
        match linked.undefined_names.first().filter(|_| !self.0.has_device_runtime()) {
            Some(name) => Err(reject_code(
                &InvalidImage::new(Status::INVALID_SOURCE, format!("no input defines {name}")),
                site,
            )),
            None => Ok([LINKED_PTX_HEADER, &linked.text, "\0"].concat()),
        }
    }
}

fn reject_code(error: &InvalidImage, site: CallSite) -> Failure {
    error.publish_log();
    error.reject_call(site, "code").into()
}
