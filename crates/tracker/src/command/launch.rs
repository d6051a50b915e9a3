//! Kernel launches.

use cutape_api::{AttributeLookup, Call, HandleId, Value, constants::LAUNCH_ATTRIBUTE};
use cutape_args::{
    CallView, CuLaunchCooperativeKernel, CuLaunchKernel, CuLaunchKernelEx, CuLaunchKernelExConfigFields,
    LaunchDimensions, TrackedGraphEditLaunchFields,
};
use cutape_ptx::Kernel;
use smallvec::SmallVec;

use super::StreamRef;
use crate::{DescriptorTable, PlanError};

#[derive(Clone, Copy, Debug)]
pub struct LaunchConfig {
    pub grid: [u64; 3],
    pub block: [u64; 3],
    /// The size of the dynamic shared memory, in bytes.
    pub shared_size: u64,
    /// The cluster dimensions in blocks. Before `resolve_cluster`, only those of the launch attribute.
    pub cluster: Option<[u32; 3]>,
}

/// The names of the function attributes that hold the cluster dimensions.
const CLUSTER_ATTRIBUTES: [&str; 3] = [
    "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH",
    "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT",
    "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH",
];

impl LaunchConfig {
    /// Returns the cluster dimensions that the directives of `kernel` or the attributes of its canonical handle
    /// `function` require. An attribute that is not set is 0.
    #[inline]
    pub fn get_required_cluster(
        kernel: &Kernel,
        descriptors: &DescriptorTable,
        function: HandleId,
    ) -> Option<[u32; 3]> {
        if kernel.cluster.required_dimensions.is_some() || !descriptors.contains(function) {
            return kernel.cluster.required_dimensions;
        }
        let get_size = |name| descriptors.get_attribute(function, name).map_or(0, Value::int) as u32;
        Some(CLUSTER_ATTRIBUTES.map(get_size)).filter(|sizes| *sizes != [0; 3])
    }

    /// Returns the configuration that the blocks observe, given the result of `get_required_cluster`.
    #[inline]
    pub fn resolve_cluster(mut self, kernel: &Kernel, required_cluster: Option<[u32; 3]>) -> Self {
        self.cluster = self.cluster.or(required_cluster);
        if let Some(cluster) = self.cluster.filter(|_| kernel.cluster.blocks_are_clusters) {
            self.grid = std::array::from_fn(|axis| self.grid[axis] * u64::from(cluster[axis]));
        }
        self
    }
}

impl From<LaunchDimensions<'_>> for LaunchConfig {
    #[inline(always)]
    fn from(dimensions: LaunchDimensions) -> Self {
        Self {
            grid: [dimensions.grid_x(), dimensions.grid_y(), dimensions.grid_z()],
            block: [dimensions.block_x(), dimensions.block_y(), dimensions.block_z()],
            shared_size: dimensions.shared(),
            cluster: None,
        }
    }
}

/// The arguments of any launch function. The tracker and the emulated driver both read a launch through this type.
pub struct LaunchCommand<'a> {
    pub function: Option<HandleId>,
    pub config: LaunchConfig,
    pub(crate) stream: StreamRef,
    /// A list with one value for each kernel parameter. It is `Unset` if the arguments exceed the size limit.
    pub arguments: &'a Value,
    pub attributes: LaunchAttributes<'a>,
}

/// The launch attributes that a kernel can observe or that the driver checks. The others only affect performance.
#[derive(Default)]
pub struct LaunchAttributes<'a> {
    pub is_cooperative: bool,
    /// The name and the value of each cluster dimension attribute.
    pub cluster_dimensions: SmallVec<(&'static str, &'a Value), 1>,
    pub scheduling_policy: u64,
    has_unsupported: bool,
}

impl<'a> LaunchCommand<'a> {
    /// Returns `None` if `call` is not a kernel launch, or if its `config` is null.
    #[inline(always)]
    pub fn from_call(call: &'a Call) -> Option<Self> {
        let convert_stream = |stream| StreamRef::from_value(stream, call.function);
        Some(if let Some(launch) = CuLaunchKernel::of(call) {
            Self {
                function: launch.function(),
                config: LaunchDimensions::from(launch).into(),
                stream: convert_stream(launch.raw_stream()),
                arguments: launch.raw_params(),
                attributes: LaunchAttributes::default(),
            }
        } else if let Some(launch) = CuLaunchCooperativeKernel::of(call) {
            Self {
                function: launch.function(),
                config: LaunchDimensions::from(launch).into(),
                stream: convert_stream(launch.raw_stream()),
                arguments: launch.raw_params(),
                attributes: LaunchAttributes { is_cooperative: true, ..LaunchAttributes::default() },
            }
        } else {
            let launch = CuLaunchKernelEx::of(call)?;
            let config = launch.config()?;
            let (launch_config, attributes) = LaunchAttributes::from_config(config);
            Self {
                function: launch.function(),
                config: launch_config,
                stream: convert_stream(config.raw_stream()),
                arguments: launch.raw_params(),
                attributes,
            }
        })
    }

    /// Converts the parameters of a kernel node to a launch on the per-thread stream.
    pub(super) fn from_node(node: TrackedGraphEditLaunchFields<'a>) -> Self {
        Self {
            function: node.function(),
            config: LaunchDimensions::from(node).into(),
            stream: StreamRef::PerThread,
            arguments: node.raw_params(),
            attributes: LaunchAttributes::default(),
        }
    }
}

impl<'a> LaunchAttributes<'a> {
    /// Converts a `CUlaunchConfig`.
    pub fn from_config(config: CuLaunchKernelExConfigFields<'a>) -> (LaunchConfig, Self) {
        let mut attributes = Self::default();
        for attribute in config.attributes() {
            match LAUNCH_ATTRIBUTE.find_short_name(attribute.attribute()) {
                Some("COOPERATIVE") => attributes.is_cooperative |= attribute.value().int() != 0,
                Some("CLUSTER_SCHEDULING_POLICY_PREFERENCE") => {
                    attributes.scheduling_policy = attribute.value().int()
                }
                Some(name) if name.ends_with("CLUSTER_DIMENSION") => {
                    attributes.cluster_dimensions.push((name, attribute.value()))
                }
                Some(name) if !name.ends_with("_EVENT") && name != "DEVICE_UPDATABLE_KERNEL_NODE" => {}
                _ => attributes.has_unsupported = true,
            }
        }
        let cluster = attributes.get_dimensions("CLUSTER_DIMENSION");
        (LaunchConfig { cluster, ..LaunchDimensions::from(config).into() }, attributes)
    }

    /// Returns the last value of the attribute `name`. As in the driver, three zeros are no dimensions.
    pub fn get_dimensions(&self, name: &str) -> Option<[u32; 3]> {
        let (_, value) = self.cluster_dimensions.iter().rfind(|(other, _)| *other == name)?;
        Some(std::array::from_fn(|axis| value.list().get(axis).map_or(0, Value::int) as u32))
            .filter(|sizes| *sizes != [0; 3])
    }

    pub fn check_supported(&self) -> Result<(), PlanError> {
        match self.has_unsupported {
            true => Err(PlanError::Unsupported("one of the launch's attributes")),
            false => Ok(()),
        }
    }
}

/// Returns the `CUDA_KERNEL_NODE_PARAMS` that a captured `cuLaunchKernel` call has, or `Unset` for any other call.
pub(crate) fn get_kernel_node_params(call: &Call) -> Value {
    let Some(launch) = CuLaunchKernel::of(call) else { return Value::Unset };
    let fields = [
        launch.raw_function(),
        launch.raw_grid_x(),
        launch.raw_grid_y(),
        launch.raw_grid_z(),
        launch.raw_block_x(),
        launch.raw_block_y(),
        launch.raw_block_z(),
        launch.raw_shared(),
        launch.raw_params(),
        launch.extra(),
    ];
    fields.into_iter().cloned().collect()
}
