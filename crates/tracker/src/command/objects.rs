//! Arguments that describe arrays, samplers, modules and graphics resources.

use std::sync::Arc;

use cutape_api::{AllocationId, Blob, Call, HandleId, ThreadNumber, Value};
use cutape_args::{
    ArrayCreation, CallView, CuMipmappedArrayCreate, CuMipmappedArrayGetLevel, FunctionId, KernelDescribed,
    KernelLaunch, MipmapMapped, TrackedArrayDescriptor, TrackedGraphicsTransfer, TrackedImageSource,
    TrackedModuleLoad, TrackedSamplerCreation, TrackedSamplerUse, TrackedVariableLookup,
};
use cutape_ptx::{Param, PointerUse, Variable};

use crate::{
    ArrayShape, DescriptorTable, Modules, Subresource, memory::MAX_ALLOCATION_SIZE,
    objects::arrays::MipmapChange,
};

/// A texture object or a surface object within one context.
#[derive(Clone, Copy)]
pub(crate) struct SamplerId {
    pub is_surface: bool,
    pub number: u64,
}

/// The inputs of a call that creates a texture object or a surface object.
pub(crate) struct SamplerCommand<'a> {
    /// The backing array or mipmapped array.
    pub array: Option<HandleId>,
    /// The backing linear or pitched memory.
    pub allocation: Option<AllocationId>,
    /// The resource descriptor, and for a texture the texture descriptor and the view descriptor.
    pub descriptors: [Option<&'a Value>; 3],
}

pub(crate) struct ModuleLoad<'a> {
    pub module: HandleId,
    pub image: Option<&'a Arc<Blob>>,
    /// Each JIT option that affects the code, followed by its value.
    pub jit_options: Vec<Value>,
}

#[derive(Clone, Copy)]
pub(crate) struct VariableLookup<'a> {
    pub module: HandleId,
    pub name: &'a str,
}

/// The name and the parameter layout of a kernel, as the driver reports them.
pub(crate) struct KernelDescription<'a> {
    pub function: HandleId,
    pub name: &'a Arc<str>,
    pub params: Vec<Param>,
}

impl ArrayShape {
    /// Returns `None` if `call` does not create an array or a mipmapped array, or if its `descriptor` is null.
    pub fn from_call(call: &Call) -> Option<Self> {
        if let Some(call) = CuMipmappedArrayCreate::of(call) {
            return Some(TrackedArrayDescriptor::from(call.descriptor()?).into());
        }
        Some(TrackedArrayDescriptor::from(ArrayCreation::of(call)?.descriptor()?).into())
    }
}

impl From<TrackedArrayDescriptor<'_>> for ArrayShape {
    fn from(descriptor: TrackedArrayDescriptor) -> Self {
        Self {
            extent: [descriptor.width(), descriptor.height(), descriptor.depth().unwrap_or(0)],
            format: descriptor.raw_format().int(),
            channels: descriptor.channels(),
            flags: descriptor.flags().unwrap_or(0),
        }
    }
}

impl MipmapChange {
    /// Returns `None` if an argument of `call` is unknown.
    pub(crate) fn from_call(call: &Call) -> Option<Self> {
        if let Some(creation) = CuMipmappedArrayCreate::of(call) {
            let shape = ArrayShape::from_call(call)?;
            return Some(Self::Create { mipmap: creation.mipmap()?, shape, level_count: creation.levels() });
        }
        if let Some(call) = CuMipmappedArrayGetLevel::of(call) {
            return Some(Self::BindLevel {
                mipmap: call.mipmap()?,
                level: call.level(),
                array: call.array()?,
            });
        }
        let call = MipmapMapped::of(call)?;
        let levels = call.levels().iter().map(Value::handle).collect::<Option<_>>()?;
        Some(Self::Map { mipmap: call.mipmap()?, levels })
    }
}

impl SamplerId {
    /// Panics if `call` has neither a `texture` nor a `surface` parameter.
    pub fn from_call(call: &Call) -> Self {
        let call =
            TrackedSamplerUse::of(call).expect("the function has a `texture` or a `surface` parameter");
        Self { is_surface: call.surface().is_some(), number: call.surface().or(call.texture()).unwrap_or(0) }
    }
}

impl<'a> SamplerCommand<'a> {
    /// Returns `None` if the resource descriptor is null.
    pub(super) fn from_view(call: &'a TrackedSamplerCreation) -> Option<Self> {
        let resource = call.resource()?;
        Some(Self {
            array: resource.backing().handle(),
            allocation: resource
                .backing_fields()
                .and_then(|backing| backing.ptr())
                .map(|address| address.allocation),
            descriptors: [Some(call.raw_resource()), call.raw_sampling(), call.raw_view()],
        })
    }
}

impl<'a> ModuleLoad<'a> {
    pub(super) fn from_view(call: &'a TrackedModuleLoad) -> Option<Self> {
        let options = call.options().unwrap_or(&[]).iter().zip(call.values().unwrap_or(&[]));
        let options = options.filter(|(_, value)| **value != Value::Unset);
        let jit_options = options.flat_map(|(option, value)| [option.clone(), value.clone()]).collect();
        Some(Self { module: call.module()?, image: Modules::get_image_argument(call), jit_options })
    }
}

impl<'a> VariableLookup<'a> {
    pub(super) fn from_view(call: &'a TrackedVariableLookup) -> Option<Self> {
        Some(Self { module: call.module()?, name: call.name()? })
    }
}

impl<'a> KernelDescription<'a> {
    pub(super) fn from_view(call: &'a KernelDescribed) -> Option<Self> {
        let params = call.params().map(|param| {
            // No kernel has more than 32 KiB of parameters.
            let (offset, size) = (param.offset() as u16, param.size() as u16);
            let word_uses = vec![PointerUse::ANY; size.div_ceil(8).into()];
            Param {
                offset: offset.into(),
                size: size.into(),
                read_ranges: Vec::from_iter(Some(0..size.into())),
                word_uses,
            }
        });
        Some(Self { function: call.function()?, name: call.name()?, params: params.collect() })
    }
}

impl Modules {
    /// Returns the module image that `call` is given, in memory or as a file.
    pub fn get_image_argument(call: &Call) -> Option<&Arc<Blob>> {
        let call = TrackedImageSource::of(call)?;
        call.file().map(|file| file.image()).or(call.image())?.blob()
    }

    /// Returns the name of the kernel that `call` launches.
    pub fn get_launched_kernel_name(&self, call: &Call) -> Option<Arc<str>> {
        Some(self.get_kernel_handle(KernelLaunch::of(call)?.function()?)?.name.clone())
    }

    /// Returns the variable that `call` looks up by name, with its index in the image.
    pub fn find_requested_variable(&self, call: &Call) -> Option<(usize, &Variable)> {
        self.find_variable(VariableLookup::from_view(TrackedVariableLookup::of(call)?)?)
    }
}

impl DescriptorTable {
    /// Returns the *subject* of `call`, which is the object that it operates on:
    /// its first handle, whether an input or an output.
    pub fn find_subject(call: &Call) -> Option<HandleId> {
        super::find_first_handle(call)
    }
}

impl Subresource {
    pub(super) fn from_view(call: &TrackedGraphicsTransfer) -> Option<Self> {
        Some(match call.ptr() {
            Some(address) => Self::Buffer(address.allocation, call.size().min(MAX_ALLOCATION_SIZE)),
            None => Self::Image(call.array()?, TrackedArrayDescriptor::from(call.descriptor()?).into()),
        })
    }

    /// Builds the `graphics_lent` or `graphics_returned` observation that transfers this subresource from or to
    /// `bytes`.
    pub fn to_observation(
        self,
        function: FunctionId,
        resource: HandleId,
        bytes: Value,
        stream: Value,
        thread: ThreadNumber,
    ) -> Call {
        let [ptr, array, descriptor] = match self {
            Self::Buffer(allocation, _) => [allocation.with_offset(0).into(), Value::Null, Value::Null],
            Self::Image(array, shape) => [Value::Null, array.into(), Value::from_iter(shape.to_fields())],
        };
        let args = vec![resource.into(), ptr, array, descriptor, bytes, self.size().into(), stream];
        Call::new(function.function(), thread, args)
    }
}
