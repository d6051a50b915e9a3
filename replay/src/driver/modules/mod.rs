//! Modules, libraries and the handles of their kernels.

mod assembler;
pub mod registers;
pub mod validation;

use std::sync::Arc;

use cutape_api::{
    Blob, Call, CallSite, EscapedText, Function, HandleId, HandleKind, Hash, KernelName, Status, Value,
};
use cutape_args::{CallView, DriverFunctionLookup, TrackedModuleLoad};
use cutape_diagnostics::{Severity, find_nearest_names, report};
use cutape_ptx::{Image, recover_ptx};
use cutape_tracker::{KernelHandle, Module, Modules, Rejection, Tracker, invalid_value, rejection};
use registers::ModuleRegisters;
use rustc_hash::FxHashMap;
use validation::{InvalidImage, Usage, ValidImage, find_recorded_error, validate_image};

use super::{handles::reuse_or_create_handle, state::DriverState};
use crate::{
    JitLog, Model,
    error::{DisplaySite, ModelResult, fail_as_unsupported},
    handler::{handlers, set_output},
    recorded::CompilationKey,
};

const LOADING_STATE_LOADED: u32 = 1;

/// The results of validating module images.
#[derive(Default)]
pub struct ImageValidator {
    accepted_images: FxHashMap<Hash, AcceptedImage>,
    /// The libraries whose image is invalid. The driver loads them, and fails each call that needs their code.
    invalid_libraries: FxHashMap<HandleId, InvalidImage>,
    registers: FxHashMap<HandleId, ModuleRegisters>,
}

#[derive(Clone)]
struct AcceptedImage {
    /// The image that the tracker loads in place of the program's.
    replacement: Option<Arc<Blob>>,
    log: JitLog,
}

impl ImageValidator {
    /// Fails if `module` is a library whose image is invalid.
    pub fn ensure_valid_code(&self, module: Option<HandleId>, site: CallSite) -> ModelResult {
        match module.and_then(|module| self.invalid_libraries.get(&module)) {
            Some(error) => Err(error.reject_call(site, "module").into()),
            None => Ok(()),
        }
    }
}

fn load_image(
    state: &mut DriverState,
    call: &mut Call,
    kind: HandleKind,
    has_path: bool,
    site: CallSite,
) -> ModelResult {
    let blob = Modules::get_image_argument(call).ok_or_else(|| reject_missing_image(has_path))?.clone();
    let call = TrackedModuleLoad::of_mut(call).expect("`call` loads a module or a library");
    let key = CompilationKey::new(call).expect("`call` has an image");
    let result = match find_recorded_error(state, &blob, key)? {
        Some(error) => Err(error),
        None => accept_image(state, &blob, site)?,
    };
    let result = result.inspect_err(InvalidImage::publish_log);
    if let Err(error) = &result
        && (kind == HandleKind::Module || has_recorded_load_failed(state, key, call.function)?)
    {
        return Err(error.reject_call(site, "module").into());
    }
    let handle = state.create_handle(call.module_mut(), kind)?;
    let validator = &mut state.image_validator;
    match result {
        Ok(AcceptedImage { replacement, log }) => {
            log.publish();
            replacement.inspect(|replacement| replace_blob(&mut call.args, &blob, replacement));
            let registers =
                ModuleRegisters::new(blob, key, call.options().unwrap_or(&[]), call.values().unwrap_or(&[]));
            // A module that is destroyed with its context has no unload call. The cost of this sweep is amortized.
            if validator.registers.len() == validator.registers.capacity() {
                validator.registers.retain(|module, _| state.tracker.modules.get_module(*module).is_some());
                validator.registers.reserve(validator.registers.len());
            }
            validator.registers.insert(handle, registers);
        }
        Err(error) => _ = validator.invalid_libraries.insert(handle, error),
    }
    Ok(())
}

fn has_recorded_load_failed(
    state: &mut DriverState,
    key: CompilationKey,
    function: &Function,
) -> ModelResult<bool> {
    let Some(recordings) = &mut state.backend.recordings else { return Ok(false) };
    Ok(recordings.get_module_failures()?.has_load_failed(key, function))
}

/// Validates `blob`, and finds its PTX if it is machine code that must be executed.
fn accept_image(
    state: &mut DriverState,
    blob: &Blob,
    site: CallSite,
) -> ModelResult<Result<AcceptedImage, InvalidImage>> {
    if let Some(accepted) = state.image_validator.accepted_images.get(&blob.hash) {
        return Ok(Ok(accepted.clone()));
    }
    let is_known_valid = state.backend.provider.is_known_valid_image(&mut state.backend, blob.hash);
    Ok(validate_image(state, blob, if is_known_valid { Usage::KnownValid } else { Usage::Module })?.map(
        |ValidImage { image, log }| {
            let needs_ptx = state.backend.executes_kernels && !image.has_ptx();
            let capability = state.tracker.modules.capability;
            let replacement = needs_ptx.then(|| find_ptx_replacement(blob, capability, site)).flatten();
            let accepted = AcceptedImage { replacement, log };
            // A compiler may still produce the PTX of machine code.
            if accepted.replacement.is_some() || !needs_ptx {
                state.image_validator.accepted_images.insert(blob.hash, accepted.clone());
            }
            accepted
        },
    ))
}

fn replace_blob(values: &mut [Value], original: &Arc<Blob>, replacement: &Arc<Blob>) {
    for value in values {
        match value {
            Value::Blob(blob) if Arc::ptr_eq(blob, original) => *blob = replacement.clone(),
            Value::List(elements) => replace_blob(elements, original, replacement),
            _ => {}
        }
    }
}

/// Returns the PTX behind the image `blob` of machine code. A recorder has its own copy of the call, so a trace and its
/// keys always refer to the machine code.
fn find_ptx_replacement(blob: &Blob, capability: u32, site: CallSite) -> Option<Arc<Blob>> {
    let bytes = blob.bytes.as_deref()?;
    let ptx = recover_ptx(bytes, capability, &Model::find_compiled_ptx).unwrap_or_else(|error| {
        let (site, reason) = (DisplaySite(site), error.to_string());
        let reason = EscapedText(&reason);
        report(Severity::Warning, format_args!("{site} cannot use the PTX of this machine code: {reason}"));
        None
    });
    Some(Arc::new(Blob::from_plain_bytes(ptx?)))
}

handlers! {
    DriverModuleLoad, Context => |state, call, site| {
        let has_path = call.file().is_some();
        load_image(state, call, HandleKind::Module, has_path, site)
    };
    DriverLibraryLoad, Device => |state, call, site| {
        let has_path = call.file().is_some();
        load_image(state, call, HandleKind::Library, has_path, site)
    };
    CuModuleUnload | CuLibraryUnload, Device => |state, call, _| {
        let validator = &mut state.image_validator;
        if call.module().and_then(|module| validator.invalid_libraries.remove(&module)).is_none() {
            get_module(&state.tracker.modules, call.module())?;
        }
        call.module().and_then(|module| validator.registers.remove(&module));
        Ok(())
    };
    DriverFunctionLookup, Device => |state, call, site| {
        state.image_validator.ensure_valid_code(call.module(), site)?;
        look_up_function(&mut state.tracker, call)
    };
    CuModuleGetFunctionCount | CuLibraryGetKernelCount, Device => |state, call, _| {
        if call.module().is_some_and(|module| state.image_validator.invalid_libraries.contains_key(&module)) {
            return set_output!(call.set_count(0_u32));
        }
        let (_, image) = get_module(&state.tracker.modules, call.module())?;
        set_output!(call.set_count(image.kernel_names().count()))
    };
    CuLibraryGetModule, Context => |state, call, site| {
        state.image_validator.ensure_valid_code(call.of(), site)?;
        let library = call.of().ok_or_else(|| Rejection::from_handle("library", None))?;
        let existing = state.tracker.modules.find_alias(library);
        reuse_or_create_handle(&mut state.tracker.symbols, call.alias_mut(), HandleKind::Module, existing)
    };
    CuKernelGetFunction, Context => |state, call, _| {
        let kernel = call.of().ok_or_else(|| Rejection::from_handle("kernel", None))?;
        let existing = state.tracker.modules.convert_kernel_handle(kernel, false);
        reuse_or_create_handle(&mut state.tracker.symbols, call.alias_mut(), HandleKind::Function, existing)
    };
    CuFuncGetName, Device => |state, call, _| {
        let kernel = get_kernel_handle(&state.tracker.modules, call.function())?;
        set_output!(call.set_name(Value::Text(kernel.name.clone())))
    };
    CuFuncGetModule, Device => |state, call, _| {
        match get_kernel_handle(&state.tracker.modules, call.function())?.module {
            Some(module) if module.kind == HandleKind::Module => set_output!(call.set_module(module)),
            _ => fail_as_unsupported("the module of a library's kernel"),
        }
    };
    CuKernelGetLibrary, Device => |state, call, _| {
        let module = get_kernel_handle(&state.tracker.modules, call.function())?.module;
        let library = module
            .filter(|module| module.kind == HandleKind::Library)
            .ok_or_else(|| rejection!(Status::INVALID_HANDLE, "the kernel does not belong to a library"))?;
        set_output!(call.set_module(library))
    };
    CuFuncLoad, Device => |state, call, _| {
        get_kernel_handle(&state.tracker.modules, call.function()).map(drop)
    };
    // The emulated device loads all kernels of a module at once, as a GPU does with `CUDA_MODULE_LOADING=EAGER`.
    CuFuncIsLoaded, Device => |state, call, _| {
        get_kernel_handle(&state.tracker.modules, call.function())?;
        set_output!(call.set_state(LOADING_STATE_LOADED))
    };
}

pub fn get_module(modules: &Modules, handle: Option<HandleId>) -> ModelResult<(&Module, &Arc<Image>)> {
    let reject = || Rejection::from_handle("module", handle);
    let module = handle.and_then(|handle| modules.get_module(handle)).ok_or_else(reject)?;
    Ok((module, module.image.as_ref().ok_or_else(reject)?))
}

pub fn get_kernel_handle(modules: &Modules, function: Option<HandleId>) -> ModelResult<&KernelHandle> {
    Ok(function
        .and_then(|function| modules.get_kernel_handle(function))
        .ok_or_else(|| Rejection::from_handle("kernel", function))?)
}

pub fn reject_missing_image(has_path: bool) -> Rejection {
    if has_path {
        rejection!(Status::FILE_NOT_FOUND, "the file at `path` cannot be read")
    } else {
        invalid_value!("the image is null")
    }
}

/// Returns `NOT_FOUND` for a `name` that is not among `symbols`, with the nearest of them. `object_name` is their type.
pub fn reject_unknown_symbol<'a>(
    object_name: &str,
    name: &str,
    symbols: impl Iterator<Item = &'a str>,
) -> Rejection {
    const MAX_LISTED_COUNT: usize = 3;
    let symbols = Vec::from_iter(symbols);
    let description = format!("the module has no {object_name} {name:?}");
    if let Some(symbol) = symbols.iter().find(|symbol| KernelName::new(symbol).matches(name)) {
        return rejection!(
            Status::NOT_FOUND,
            "{description}; pass its mangled name, {symbol:?}, or declare it extern \"C\""
        );
    }
    match find_nearest_names(name, symbols.iter().copied()) {
        nearest if !nearest.is_empty() => {
            rejection!(Status::NOT_FOUND, "{description}; the nearest names are {nearest:?}")
        }
        _ if symbols.len() <= MAX_LISTED_COUNT => {
            rejection!(Status::NOT_FOUND, "{description}; its {object_name}s are {symbols:?}")
        }
        _ => rejection!(
            Status::NOT_FOUND,
            "{description}; none of its {} {object_name}s has a similar name",
            symbols.len()
        ),
    }
}

fn look_up_function(tracker: &mut Tracker, call: &mut DriverFunctionLookup) -> ModelResult {
    let (module, image) = get_module(&tracker.modules, call.module())?;
    let name = call.name().ok_or_else(|| Rejection::from_null("name"))?;
    if !image.has_kernel(name) {
        return Err(reject_unknown_symbol("kernel", name, image.kernel_names()).into());
    }
    let is_library = call.module().is_some_and(|module| module.kind == HandleKind::Library);
    let existing = module
        .functions
        .get(name)
        .and_then(|function| tracker.modules.convert_kernel_handle(*function, is_library));
    reuse_or_create_handle(&mut tracker.symbols, call.function_mut(), HandleKind::Function, existing)
}
