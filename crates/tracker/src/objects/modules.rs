//! Modules and libraries, with their kernels.

use std::{
    cell::OnceCell,
    sync::{Arc, LazyLock},
};

use cutape_api::{AllocationId, HandleId, HandleKind, Hash, Value};
use cutape_ptx::{Image, ImageError, Kernel, PointerUse, VariableUse};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{
    Allocations, Backend, SymbolTable,
    command::{KernelDescription, ModuleLoad},
    lineage::key::KeyField,
};

/// Parses the image with this `hash`, and caches the result for the process. Calls `load_bytes` only on a cache miss.
pub fn parse_image(
    hash: Hash,
    capability: u32,
    load_bytes: impl FnOnce() -> Option<Arc<[u8]>>,
) -> Option<Result<Arc<Image>, ImageError>> {
    type Cache = FxHashMap<(Hash, u32), Result<Arc<Image>, ImageError>>;
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    if let Some(parsed) = CACHE.lock().get(&(hash, capability)) {
        return Some(parsed.clone());
    }
    let parsed = Image::parse(load_bytes()?, capability).map(Arc::new);
    CACHE.lock().insert((hash, capability), parsed.clone());
    Some(parsed)
}

pub struct Module {
    /// `None` for the modules of NVIDIA's libraries, and for an image that cutape cannot parse.
    pub image: Option<Arc<Image>>,
    /// `None` for a library, which belongs to no context.
    pub context: Option<HandleId>,
    pub functions: FxHashMap<Arc<str>, HandleId>,
    hash: Hash,
    pub(crate) jit_options: Option<KeyField>,
    /// The allocation of each variable, by context and index. A library has one copy in each context.
    pub(super) variables: FxHashMap<(Option<HandleId>, usize), AllocationId>,
}

pub struct KernelHandle {
    pub name: Arc<str>,
    /// `None` if the handle came from a call that cutape did not intercept.
    pub module: Option<HandleId>,
    /// Whether the canonical handle is a `CUkernel`, and not a `CUfunction`.
    is_library_kernel: bool,
    /// Initialized on first use, because programs look up many more kernels than they launch.
    metadata: OnceCell<Arc<Kernel>>,
}

pub struct Modules {
    /// The compute capability, such as 90 for `sm_90`. It selects the image within a fatbin.
    pub capability: u32,
    pub(super) modules: FxHashMap<HandleId, Module>,
    kernels: FxHashMap<HandleId, KernelHandle>,
    /// Maps a second handle of a module or a kernel to the canonical one.
    aliases: FxHashMap<HandleId, HandleId>,
    /// For each context, the allocation that represents all memory from device-side `malloc`.
    pub(super) heaps: FxHashMap<Option<HandleId>, AllocationId>,
}

impl Modules {
    pub(crate) fn new(capability: u32) -> Self {
        let (modules, kernels, aliases, heaps) = Default::default();
        Self { capability, modules, kernels, aliases, heaps }
    }

    /// Returns the first handle that the module or the kernel of `handle` was given.
    #[inline]
    pub fn canonicalize(&self, handle: HandleId) -> HandleId {
        self.aliases.get(&handle).copied().unwrap_or(handle)
    }

    pub fn find_alias(&self, handle: HandleId) -> Option<HandleId> {
        self.aliases.iter().find(|(_, original)| **original == handle).map(|(alias, _)| *alias)
    }

    /// Returns the `CUkernel` for the code of `handle` if `is_library_kernel`, and otherwise the `CUfunction`.
    pub fn convert_kernel_handle(&self, handle: HandleId, is_library_kernel: bool) -> Option<HandleId> {
        let canonical = self.canonicalize(handle);
        if self.kernels.get(&canonical)?.is_library_kernel == is_library_kernel {
            Some(canonical)
        } else {
            self.find_alias(canonical)
        }
    }

    pub fn get_module(&self, handle: HandleId) -> Option<&Module> {
        self.modules.get(&self.canonicalize(handle))
    }

    #[inline]
    pub fn get_kernel_handle(&self, function: HandleId) -> Option<&KernelHandle> {
        self.kernels.get(&self.canonicalize(function))
    }

    /// Returns the metadata of `function`. Its parameters are unknown if it has no PTX and has not been described.
    pub fn get_kernel(&self, function: HandleId) -> Option<&Arc<Kernel>> {
        let handle = self.get_kernel_handle(function)?;
        Some(handle.metadata.get_or_init(|| {
            let module = handle.module.and_then(|module| self.get_module(module));
            let image = module.and_then(|module| module.image.as_ref());
            image.and_then(|image| image.get_kernel(&handle.name).ok()).unwrap_or_else(|| {
                let variable_count = image.map_or(0, |image| image.variables().len());
                Arc::new(Kernel {
                    name: handle.name.to_string(),
                    fingerprint: Hash::of(handle.name.as_bytes())
                        .with_salt(module.map_or(0, |module| module.hash.0))
                        .0,
                    variables: (0..variable_count)
                        .map(|index| VariableUse { index, usage: PointerUse::ANY })
                        .collect(),
                    writes_through_loaded_pointer: true,
                    stores_loaded_value: true,
                    ..Kernel::default()
                })
            })
        }))
    }

    /// Sets the parameter layout of a kernel to the one that the driver has reported.
    pub(crate) fn describe_kernel(&mut self, description: KernelDescription) -> Option<()> {
        let (function, name) = (self.canonicalize(description.function), description.name.clone());
        self.kernels.entry(function).or_insert(KernelHandle {
            name,
            module: None,
            is_library_kernel: false,
            metadata: OnceCell::new(),
        });
        let kernel = Kernel { params: Some(description.params), ..Kernel::clone(self.get_kernel(function)?) };
        self.kernels.get_mut(&function)?.metadata = Arc::new(kernel).into();
        Some(())
    }

    /// Records that `function` is the kernel called `name` in `module`.
    pub(crate) fn add_function(
        &mut self,
        function: HandleId,
        module: HandleId,
        name: &Arc<str>,
    ) -> Option<()> {
        let (is_library_kernel, module) = (module.kind == HandleKind::Library, self.canonicalize(module));
        match *self.modules.get_mut(&module)?.functions.entry(name.clone()).or_insert(function) {
            canonical if canonical != function => _ = self.aliases.insert(function, canonical),
            _ => {
                let handle = KernelHandle {
                    name: name.clone(),
                    module: Some(module),
                    is_library_kernel,
                    metadata: OnceCell::new(),
                };
                self.kernels.entry(function).or_insert(handle);
            }
        }
        Some(())
    }

    pub(crate) fn add_alias(&mut self, alias: HandleId, original: HandleId) {
        let original = self.canonicalize(original);
        self.aliases.extend((alias != original).then_some((alias, original)));
    }

    /// Adds a module. `salt` replaces the hash of an image that is unknown.
    pub(crate) fn load<B: Backend>(
        &mut self,
        load: ModuleLoad,
        context: Option<HandleId>,
        salt: Hash,
        backend: &mut B,
    ) {
        let image = load.image.and_then(|blob| {
            parse_image(blob.hash, self.capability, || {
                blob.bytes.clone().or_else(|| backend.load_image(blob))
            })
        });
        let has_jit_options = !load.jit_options.is_empty();
        let module = Module {
            image: image.and_then(Result::ok),
            context,
            functions: FxHashMap::default(),
            hash: load.image.map_or(salt, |blob| blob.hash),
            jit_options: has_jit_options
                .then(|| KeyField::untyped("the module's JIT options", Value::List(load.jit_options))),
            variables: FxHashMap::default(),
        };
        self.modules.insert(load.module, module);
    }

    /// Unloads the modules that `predicate` accepts, and frees their variables. Returns the destroyed handles.
    pub(crate) fn unload_if(
        &mut self,
        predicate: impl Fn(HandleId, &Module) -> bool,
        memory: &mut Allocations,
        symbols: &mut SymbolTable,
    ) -> Vec<HandleId> {
        let mut handles = Vec::new();
        for (handle, module) in self.modules.extract_if(|handle, module| predicate(*handle, module)) {
            handles.extend(module.functions.into_values().chain([handle]));
            for variable in module.variables.into_values() {
                memory.remove(variable).inspect(|public_id| symbols.remove_memory(*public_id));
            }
        }
        // A kernel with no known module may have belonged to an unloaded one, and the driver may reuse its handle.
        handles.extend(
            self.kernels.iter().filter(|(_, kernel)| kernel.module.is_none()).map(|(handle, _)| *handle),
        );
        handles.iter().for_each(|handle| drop(self.kernels.remove(handle)));
        let is_live =
            |handle: &HandleId| self.kernels.contains_key(handle) || self.modules.contains_key(handle);
        handles.extend(self.aliases.extract_if(|_, original| !is_live(original)).map(|(alias, _)| alias));
        handles
    }
}
