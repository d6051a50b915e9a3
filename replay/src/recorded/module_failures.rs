//! The recorded failures that only NVIDIA's compiler can predict: invalid images, and blocks with too many registers.

use cutape_api::{Call, Function, HandleId, HandleKind, Hash, Hasher, Semantics, Status, Value};
use cutape_args::{
    CallView, CuLibraryGetModule, DriverFunctionLookup, DriverVariableLookup, TrackedModuleLoad,
};
use cutape_tracker::{LaunchCommand, Modules, Tracker};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// The statuses with which the driver rejects an image's contents.
const IMAGE_STATUSES: [Status; 4] =
    [Status::INVALID_IMAGE, Status::NO_BINARY_FOR_GPU, Status::INVALID_PTX, Status::UNSUPPORTED_PTX_VERSION];

/// Identifies an image together with the JIT options that may affect its code.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CompilationKey(u128);

impl CompilationKey {
    pub fn new(load: &TrackedModuleLoad) -> Option<Self> {
        let mut hasher = Hasher::new("compilation");
        hasher.write_hash(Modules::get_image_argument(load)?.hash);
        for (option, value) in load.options().unwrap_or(&[]).iter().zip(load.values().unwrap_or(&[])) {
            if let Value::Int(value) = value {
                hasher.write_int(option.int()).write_int(*value);
            }
        }
        Some(Self(hasher.finish().0))
    }

    fn hash_name(self, name: &str) -> u128 {
        Hasher::new("kernel").write_hash(Hash(self.0)).write_bytes(name.as_bytes()).finish().0
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct ModuleFailures {
    /// The status of each compilation that failed and never succeeded.
    image_statuses: FxHashMap<CompilationKey, i32>,
    /// The compilations that failed in a load, by the load function. A library's load otherwise defers the failure.
    failed_loads: FxHashSet<u128>,
    /// The smallest block size of each kernel for which a launch returned `LAUNCH_OUT_OF_RESOURCES`.
    oversized_blocks: FxHashMap<u128, u64>,
    /// These two fields are used only while the trace is indexed.
    #[serde(skip)]
    loaded_modules: FxHashMap<HandleId, CompilationKey>,
    #[serde(skip)]
    successful_compilations: FxHashSet<CompilationKey>,
}

impl ModuleFailures {
    pub fn find_image_status(&self, key: CompilationKey) -> Option<Status> {
        self.image_statuses.get(&key).copied().map(Status)
    }

    pub fn has_load_failed(&self, key: CompilationKey, function: &Function) -> bool {
        self.failed_loads.contains(&key.hash_name(function.name))
    }

    pub fn is_block_oversized(&self, key: CompilationKey, kernel_name: &str, block_size: u64) -> bool {
        !self.oversized_blocks.is_empty()
            && self.oversized_blocks.get(&key.hash_name(kernel_name)).is_some_and(|size| *size <= block_size)
    }

    #[inline]
    pub(super) fn index_call(&mut self, tracker: &Tracker, call: &Call) {
        if call.status == Status::LAUNCH_OUT_OF_RESOURCES {
            self.index_oversized_block(tracker, call);
        } else if let Some(key) = self.find_compilation(call) {
            if call.succeeded() {
                self.successful_compilations.insert(key);
                self.image_statuses.remove(&key);
            } else if IMAGE_STATUSES.contains(&call.status) && !self.successful_compilations.contains(&key) {
                self.image_statuses.insert(key, call.status.0);
                if call.function.semantics == Semantics::LoadModule {
                    self.failed_loads.insert(key.hash_name(call.function.name));
                }
            }
        }
    }

    /// Returns the compilation whose result is the status of `call`. The load of a library defers that result.
    fn find_compilation(&mut self, call: &Call) -> Option<CompilationKey> {
        let module = match call.function.semantics {
            Semantics::LoadModule => {
                let load = TrackedModuleLoad::of(call)?;
                let key = CompilationKey::new(load)?;
                self.loaded_modules.extend(load.module().map(|module| (module, key)));
                return load.module().is_none_or(|module| module.kind == HandleKind::Module).then_some(key);
            }
            Semantics::GetFunction => DriverFunctionLookup::of(call)?.module(),
            Semantics::GetVariable => DriverVariableLookup::of(call)?.module(),
            _ => <CuLibraryGetModule as CallView>::of(call)?.of(),
        };
        self.loaded_modules.get(&module?).copied()
    }

    fn index_oversized_block(&mut self, tracker: &Tracker, call: &Call) -> Option<()> {
        let launch = LaunchCommand::from_call(call)?;
        let kernel = tracker.modules.get_kernel_handle(launch.function?)?;
        let key = self.loaded_modules.get(&kernel.module?)?.hash_name(&kernel.name);
        let block_size = launch.config.block.into_iter().fold(1, u64::saturating_mul);
        let min_size = self.oversized_blocks.entry(key).or_insert(block_size);
        *min_size = block_size.min(*min_size);
        Some(())
    }
}
