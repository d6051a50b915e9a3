//! Redirects the statically linked copies of the CUDA runtime, cuBLAS, cuBLASLt and cuRAND to the model.
//!
//! Before a file's constructors run, the start of each public function in its symbol table is overwritten with a
//! jump to the shim. Nothing is redirected while calls go to a real driver.

mod libraries;
mod redirect;
pub mod symbols;

use std::{arch::naked_asm, panic::catch_unwind};

use cutape_api::{EscapedText, Function, Library};
use cutape_diagnostics::{Severity, report};
use cutape_replay::Mode;
use cutape_trace::ResultSource;

use super::{
    elf::{self, LoadedFile},
    versions,
};
use crate::{
    session::Session,
    settings::{REPLAYED_TRACE, SETTINGS},
};
use libraries::PublicFunction;
pub use libraries::has_api_prefix;
pub use redirect::{Action, Redirect};
use symbols::{FileImage, FunctionSymbol};

/// A string that every copy of the runtime contains, even in a stripped file.
pub const RUNTIME_MARKER: &[u8] = b"cudaErrorInsufficientDriver";

/// The `_init` function that the C library links into each shared object calls this profiling hook, if any file
/// defines it. That call follows relocation and precedes the object's constructors, both at startup and in `dlopen`.
#[unsafe(naked)]
#[cfg_attr(not(test), unsafe(no_mangle))]
#[cfg_attr(test, allow(dead_code))]
unsafe extern "C" fn __gmon_start__() {
    naked_asm!("mov rdi, [rsp]", "jmp {}", sym redirect_shared_object)
}

extern "C" fn redirect_shared_object(return_address: usize) {
    crate::test_control::reachability::track_new_file(return_address);
    redirect_selected_file(|file| !file.is_executable() && file.contains_address(return_address));
}

/// The shim's constructor calls this, because an executable need not call `__gmon_start__`.
pub fn redirect_executable() {
    redirect_selected_file(|file| file.is_executable());
}

/// Whether `file` imports two functions that every release of the runtime needs, and few other programs do.
pub fn may_contain_runtime(file: &LoadedFile) -> bool {
    file.has_undefined_symbol(c"dlvsym") && file.has_undefined_symbol(c"shm_open")
}

/// Whether the file of `symbols` has a static runtime whose functions jump to the shim.
///
/// # Safety
/// The file of `symbols` must be loaded.
pub unsafe fn has_redirected_runtime(symbols: &[FunctionSymbol]) -> Option<bool> {
    let function = libraries::find_runtime_functions(symbols).into_iter().next()?;
    // SAFETY: by this function's contract.
    Some(unsafe { redirect::is_redirected(function.symbol) })
}

/// This runs for every file of every wrapped process. For a file with no CUDA code it reads only the dynamic
/// symbols: it makes no system call, allocates nothing, and does not need an initialized C library.
fn redirect_selected_file(is_selected: impl Fn(&LoadedFile) -> bool + std::panic::UnwindSafe) {
    _ = catch_unwind(move || {
        // Static cuBLAS and cuRAND register their kernels with the runtime, which may be a shared library.
        let is_candidate = |file: &LoadedFile| {
            may_contain_runtime(file) || file.has_undefined_symbol(c"__cudaRegisterFatBinary")
        };
        let image = elf::find_in_files(&mut |file| {
            is_selected(&file).then(|| {
                (is_candidate(&file) && SETTINGS.model_config.is_some()).then(|| FileImage::open(&file))?
            })
        });
        // A file that cannot be read is reported when its runtime requests an export table.
        if let Some(image) = image.flatten() {
            // SAFETY: the loader is about to run the constructors of this file, so none of its code has run.
            unsafe { redirect_libraries(&image) };
        }
    });
}

/// # Safety
/// The file of `image` must be loaded, and no thread may be executing its CUDA functions.
unsafe fn redirect_libraries(image: &FileImage) {
    let symbols = image.read_function_symbols();
    let mut functions = libraries::find_runtime_functions(&symbols);
    let math_functions = libraries::find_math_functions(&symbols);
    let runtime_release = match (functions.is_empty(), math_functions.first()) {
        (true, None) => return,
        (true, Some(function)) => versions::get_caller_version(Library::Runtime, function.symbol.address)
            .and_then(|major| u16::try_from(major.0.checked_mul(1000)?).ok()),
        // SAFETY: by this function's contract, and nothing has been overwritten yet.
        (false, _) => unsafe { libraries::query_runtime_release(&functions) },
    };
    functions.extend(math_functions);

    let path = image.path.to_string_lossy();
    let file = StaticallyLinkedFile { path: EscapedText(&path), runtime_release };
    let redirects =
        functions.iter().map(|function| (function.symbol, file.select_action(function, &functions)));
    // SAFETY: by this function's contract, and each action is the one for its symbol.
    if let Err(error) = unsafe { redirect::write_redirects(redirects) } {
        // A reported error changes the exit status only in a process that has a session.
        Session::get();
        let message = format_args!(
            "cannot redirect the CUDA functions that are linked statically into {}: {error}\n  \
            help: link NVIDIA's shared libraries, as `nvcc -cudart shared` does",
            file.path
        );
        report(Severity::Error, message);
    }
}

struct StaticallyLinkedFile<'a> {
    path: EscapedText<'a>,
    /// The release of the runtime that the file uses, such as 13050.
    runtime_release: Option<u16>,
}

impl StaticallyLinkedFile<'_> {
    /// Returns the action for `public`, which is one of `all_functions`.
    fn select_action(&self, public: &PublicFunction, all_functions: &[PublicFunction]) -> Action {
        let (library, path) = (public.library, &self.path);
        let library_name = library.file_stem().trim_end_matches(".so");
        let refuse = |reason: String| Action::Refuse {
            name: public.symbol.name.into(),
            library,
            declaration: public.declaration,
            reason,
        };
        let Some(function) = public.declaration else {
            return refuse(format!(
                "cutape does not know this function of the static {library_name} in {path}"
            ));
        };
        if library != Library::Runtime && is_replaying_gpu_trace() {
            return refuse(format!(
                "{path} links {library_name} statically, and a recording does not hold the calls of a static library\n  \
                help: link {library_name}.so and record again, or use `cutape emulate`"
            ));
        }
        let is_alias = |other: &&PublicFunction| {
            other.symbol.address == public.symbol.address
                && other.declaration.is_none_or(|other| other.canonical_name != function.canonical_name)
        };
        if let Some(alias) = all_functions.iter().find(is_alias) {
            return refuse(format!(
                "the linker merged it with {} in {path}\n  help: link without identical code folding (--icf=none)",
                alias.symbol.name
            ));
        }
        // cuRAND has had the same major version since CUDA 10.
        let release = if library == Library::Curand { Some(10_000) } else { self.runtime_release };
        match release {
            Some(release) if is_supported_release(library, release) => Action::Dispatch { function, release },
            _ if is_called_at_startup_or_exit(function) => Action::Dispatch { function, release: u16::MAX },
            _ => refuse(format!(
                "{path} has the static {library_name} of {}\n  help: build it with a CUDA toolkit from 11.8 to {}",
                release.map_or("an unknown CUDA release".into(), |release| {
                    format!("CUDA {}.{}", release / 1000, release % 1000 / 10)
                }),
                Library::Runtime.major_versions()[0]
            )),
        }
    }
}

fn is_supported_release(library: Library, release: u16) -> bool {
    let major = (release / 1000).to_string();
    library.major_versions().iter().any(|suffix| suffix.split('.').next() == Some(&major))
}

/// A program that makes no CUDA call still registers its kernels, with the same signatures in all releases.
fn is_called_at_startup_or_exit(function: &Function) -> bool {
    ["__cudaRegister", "__cudaUnregister"].iter().any(|prefix| function.name.starts_with(prefix))
}

/// A trace of the emulator holds the calls of static libraries too, because they were redirected in that run.
fn is_replaying_gpu_trace() -> bool {
    SETTINGS.get_valid_model_config().is_some_and(|config| config.mode == Mode::Replay)
        && REPLAYED_TRACE.result_source == ResultSource::Gpu
}
