//! The fatbins, kernels and variables that nvcc's generated code registers before `main`.
//!
//! The program refers to each kernel or variable by the address of its *host stub*: a function or a variable that
//! nvcc generates in the host code. Registration only records that address. A fatbin is loaded as a `CUlibrary`
//! when one of its kernels or variables is first used.

use std::{
    collections::hash_map::Entry,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering},
    },
};

use cutape_api::{HandleKind, Status};
use cutape_args::FunctionId::*;
use cutape_tracker::{ensure, rejection};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    Result, RuntimeCall,
    arguments::{Out, Ptr},
    errors::{INVALID_DEVICE_FUNCTION, INVALID_SYMBOL},
    version::RuntimeVersion,
    with_tracker,
};
use crate::{
    abi::{IntoWord, words},
    session::Session,
};

/// A registered fatbin, which is never freed. The program holds its address as a `void**` that points to `image`.
#[repr(C)]
pub struct Fatbin {
    image: Ptr,
    /// Every process unregisters its fatbins at exit. That takes no lock, as any lock may stay locked in a forked
    /// child.
    is_registered: AtomicBool,
    managed_variables: Mutex<Vec<ManagedVariable>>,
}

type FatbinHandle = Option<&'static Fatbin>;

#[derive(Clone, Copy)]
struct ManagedVariable {
    /// The host's pointer to the variable, which the runtime sets when it loads the fatbin.
    host_pointer: Ptr,
    /// A C string.
    name: Ptr,
}

#[derive(Clone, Copy)]
struct Symbol {
    fatbin: &'static Fatbin,
    /// A C string.
    name: Ptr,
    is_kernel: bool,
}

/// The registrations of each host stub. Each file that instantiates a template registers it, and the first is used.
static SYMBOLS: LazyLock<RwLock<FxHashMap<Ptr, SmallVec<Symbol, 1>>>> = LazyLock::new(RwLock::default);

#[derive(Default)]
struct LoadedLibrary {
    handle: Ptr,
    /// The `CUkernel` of each host stub that has been used.
    kernels: FxHashMap<Ptr, Ptr>,
    /// The size of each managed variable, by its address. The program uses that address, and not a host stub.
    managed_sizes: FxHashMap<Ptr, u64>,
}

/// The loaded libraries, by the address of their [`Fatbin`].
#[derive(Default)]
pub struct LoadedLibraries(FxHashMap<u64, LoadedLibrary>);

/// A module's variable in the current context.
#[derive(Default)]
pub struct Variable {
    pub address: Ptr,
    pub size: u64,
}

impl Symbol {
    fn is_registered(&self) -> bool {
        self.fatbin.is_registered.load(Ordering::Relaxed)
    }
}

/// # Safety
/// `image` must point to a fatbin or its wrapper, until the fatbin is unregistered.
pub unsafe fn register_fatbin(_: &RuntimeCall, image: Ptr) -> u64 {
    Box::leak(Box::new(Fatbin { image, is_registered: true.into(), managed_variables: Mutex::default() }))
        .into_word()
}

pub fn accept_registration(_: &RuntimeCall) {}

/// Handles `__cudaRegisterFunction` and `__cudaRegisterVar`, which begin with the same parameters. The others
/// repeat information that is in the image.
///
/// # Safety
/// `name` must point to a C string, until `fatbin` is unregistered.
pub unsafe fn register_symbol(call: &RuntimeCall, fatbin: FatbinHandle, host_stub: Ptr, _: Ptr, name: Ptr) {
    let is_kernel = call.id == __cudaRegisterFunction;
    let mut all_symbols = SYMBOLS.write();
    let symbols = all_symbols.entry(host_stub).or_default();
    symbols.retain(|symbol| symbol.is_registered());
    symbols.extend(fatbin.map(|fatbin| Symbol { fatbin, name, is_kernel }));
}

/// # Safety
/// `host_pointer` must point to a writable pointer and `name` to a C string, until `fatbin` is unregistered.
pub unsafe fn register_managed_variable(
    _: &RuntimeCall,
    fatbin: FatbinHandle,
    host_pointer: Ptr,
    _: Ptr,
    name: Ptr,
) {
    fatbin.inspect(|fatbin| fatbin.managed_variables.lock().push(ManagedVariable { host_pointer, name }));
}

/// # Safety
/// `fatbin` must not be used afterwards, or concurrently.
pub unsafe fn unregister_fatbin(call: &RuntimeCall, fatbin: FatbinHandle) {
    let Some(fatbin) = fatbin else { return };
    fatbin.is_registered.store(false, Ordering::Relaxed);
    let library =
        Session::try_get().and_then(|session| session.runtime.lock().libraries.0.remove(&fatbin.into_word()));
    if let Some(library) = library.filter(LoadedLibrary::is_live) {
        _ = call.cuLibraryUnload(library.handle);
    }
}

/// Loads `fatbin` before the host's first use of one of its managed variables. Returns 1 on success.
pub fn init_module(call: &RuntimeCall, fatbin: FatbinHandle) -> u64 {
    let load_library = |fatbin| call.ensure_context().and_then(|_| call.with_library(fatbin, |_| Ok(())));
    fatbin.is_some_and(|fatbin| load_library(fatbin).is_ok()).into()
}

fn find_symbol(host_stub: Ptr) -> Option<Symbol> {
    SYMBOLS.read().get(&host_stub)?.iter().copied().find(Symbol::is_registered)
}

pub fn is_kernel(host_stub: Ptr) -> bool {
    find_symbol(host_stub).is_some_and(|symbol| symbol.is_kernel)
}

impl LoadedLibrary {
    /// The handle is stale if a test has rebuilt the model since the library was loaded.
    fn is_live(&self) -> bool {
        with_tracker(|tracker| tracker.symbols.find_handle_id(HandleKind::Library, self.handle.0).is_some())
            == Ok(true)
    }
}

impl RuntimeCall {
    /// Calls `action` with the library of `fatbin`, which is loaded if necessary.
    fn with_library<T>(
        &self,
        fatbin: &Fatbin,
        action: impl FnOnce(&mut LoadedLibrary) -> Result<T>,
    ) -> Result<T> {
        let mut state = Session::get().runtime.lock();
        let library = state.libraries.0.entry(fatbin.into_word()).or_default();
        if !library.is_live() {
            *library = self.load_library(fatbin)?;
        }
        action(library)
    }

    fn load_library(&self, fatbin: &Fatbin) -> Result<LoadedLibrary> {
        let mut library = LoadedLibrary::default();
        // SAFETY: by the contracts of `register_fatbin` and `register_managed_variable`. There are no options.
        unsafe {
            self.call_driver(cuLibraryLoadData, words![&mut library.handle, fatbin.image, 0, 0, 0, 0, 0, 0])?;
            for &ManagedVariable { host_pointer, name } in &*fatbin.managed_variables.lock() {
                let Variable { mut address, mut size } = Variable::default();
                self.call_driver(cuLibraryGetManaged, words![&mut address, &mut size, library.handle, name])?;
                (host_pointer.0 as *mut Ptr).write_unaligned(address);
                library.managed_sizes.insert(address, size);
            }
        }
        Ok(library)
    }

    /// Returns the `CUkernel` of `host_stub`. An unregistered pointer is returned unchanged, as it may be a handle.
    pub fn resolve_kernel(&self, host_stub: Ptr) -> Result<Ptr> {
        let Some(symbol) = find_symbol(host_stub).filter(|symbol| symbol.is_kernel) else {
            ensure!(host_stub != Ptr::NULL, INVALID_DEVICE_FUNCTION, "the kernel is null");
            return Ok(host_stub);
        };
        self.with_library(symbol.fatbin, |library| match library.kernels.entry(host_stub) {
            Entry::Occupied(entry) => Ok(*entry.get()),
            Entry::Vacant(entry) => {
                let mut kernel = Ptr::NULL;
                // SAFETY: the name is a C string by the contract of `register_symbol`.
                unsafe {
                    self.call_driver(cuLibraryGetKernel, words![&mut kernel, library.handle, symbol.name])
                }?;
                Ok(*entry.insert(kernel))
            }
        })
    }

    /// Finds the variable whose host stub is `host_stub`, or the managed variable at that address.
    pub fn resolve_variable(&self, host_stub: Ptr) -> Result<Variable> {
        let Some(symbol) = find_symbol(host_stub).filter(|symbol| !symbol.is_kernel) else {
            let state = Session::get().runtime.lock();
            let size = state.libraries.0.values().find_map(|library| library.managed_sizes.get(&host_stub));
            let size = *size.ok_or_else(|| {
                rejection!(
                    INVALID_SYMBOL,
                    "`symbol` is not the address of a device variable; pass the variable, not its name"
                )
            })?;
            return Ok(Variable { address: host_stub, size });
        };
        let library = self.with_library(symbol.fatbin, |library| Ok(library.handle))?;
        let Variable { mut address, mut size } = Variable::default();
        // SAFETY: the name is a C string by the contract of `register_symbol`.
        match unsafe {
            self.call_driver(cuLibraryGetGlobal, words![&mut address, &mut size, library, symbol.name])
        } {
            Err(error) if error.status() == Status::NOT_FOUND && self.get_version() < RuntimeVersion::V13 => {
                Err(error.with_status(INVALID_SYMBOL))
            }
            result => result.map(|()| Variable { address, size }),
        }
    }
}

pub fn get_symbol_address(call: &RuntimeCall, address: Out<Ptr>, symbol: Ptr) -> Result {
    address.write(call.resolve_variable(symbol)?.address)
}

pub fn get_symbol_size(call: &RuntimeCall, size: Out<u64>, symbol: Ptr) -> Result {
    size.write(call.resolve_variable(symbol)?.size)
}
