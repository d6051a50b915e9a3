//! Kernel launches and occupancy.

use crate::declarations::prelude::*;

const DIMENSIONS: ParamType = List(&U32, Fixed(3));
const ACCESS_POLICY_WINDOW: ParamType = Struct(params![ptr: PTR, size: U64, ratio: F32, hit: U32, miss: U32]);
const LAUNCH_EVENT: ParamType = Struct(params![event: EVENT, flags: I32]);
const DOMAINS: ParamType = Struct(params![default: U8, remote: U8]);

fn select_attribute_type(scope: &Scope) -> &'static ParamType {
    match LAUNCH_ATTRIBUTE.find_short_name(scope.get_int("attribute") as i32) {
        Some("IGNORE") | None => &IGNORED,
        Some("ACCESS_POLICY_WINDOW") => &ACCESS_POLICY_WINDOW,
        Some("CLUSTER_DIMENSION" | "PREFERRED_CLUSTER_DIMENSION") => &DIMENSIONS,
        Some("PROGRAMMATIC_EVENT" | "LAUNCH_COMPLETION_EVENT") => &LAUNCH_EVENT,
        Some("MEM_SYNC_DOMAIN_MAP") => &DOMAINS,
        Some(_) => &I32,
    }
}

pub const ATTRIBUTE_VALUE: ParamType = Choice { size: 64, select: select_attribute_type };
const ATTRIBUTE: ParamType = Struct(params![attribute: Enum(&LAUNCH_ATTRIBUTE), value: ATTRIBUTE_VALUE]);

/// Expands to `$before`, then the grid, block and shared memory sizes, then `$after`.
macro_rules! with_dimensions {
    ([$($before:tt)*] $($after:tt)*) => {
        params![$($before)* grid_x: U32, grid_y: U32, grid_z: U32, block_x: U32, block_y: U32, block_z: U32,
            shared: U32, $($after)*]
    };
}

const CONFIG: ParamType = In(&Struct(
    with_dimensions![[] stream: STREAM, attributes: In(&List(&ATTRIBUTE, Of("count"))), count: U32],
));
const COOPERATIVE: &[Param] = with_dimensions![[function: FUNCTION,] stream: STREAM, params: KernelArgs];
pub const KERNEL_NODE: ParamType =
    Struct(with_dimensions![[function: FUNCTION,] params: KernelArgs, extra: Opaque]);

api! {
    Driver;
    fn cuLaunchKernel | cuLaunchKernel_ptsz
        [with_dimensions![[function: FUNCTION,] stream: STREAM, params: KernelArgs, extra: Opaque]] => Launch;
    fn cuLaunchKernelEx | cuLaunchKernelEx_ptsz(config: CONFIG, function: FUNCTION, params: KernelArgs,
        extra: Opaque) => Launch;
    fn cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz [COOPERATIVE] => Launch;
    fn cuLaunchCooperativeKernelMultiDevice(launches: In(&List(&Struct(COOPERATIVE), Of("count"))), count: U32,
        flags: U32) => UnknownEffects;

    fn cuFuncSetBlockShape(function: FUNCTION, x: I32, y: I32, z: I32) => Untracked;
    fn cuFuncSetSharedSize | cuParamSetSize(function: FUNCTION, size: U32) => Untracked;
    fn cuParamSeti(function: FUNCTION, offset: I32, value: U32) => Untracked;
    fn cuParamSetf(function: FUNCTION, offset: I32, value: F32) => Untracked;
    fn cuParamSetv(function: FUNCTION, offset: I32, value: In(&Bytes(Of("size"))), size: U32) => Untracked;
    fn cuParamSetTexRef(function: FUNCTION, unit: I32, reference: Opaque) => Untracked;
    fn cuLaunch(function: FUNCTION) => UnknownEffects;
    fn cuLaunchGrid(function: FUNCTION, grid_x: I32, grid_y: I32) => UnknownEffects;
    fn cuLaunchGridAsync(function: FUNCTION, grid_x: I32, grid_y: I32, stream: STREAM) => UnknownEffects;

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: Out(&I32), function: FUNCTION, block_size: I32,
        shared: U64) => RecordedQuery;
    fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks: Out(&I32), function: FUNCTION,
        block_size: I32, shared: U64, flags: U32) => RecordedQuery;
    fn cuOccupancyMaxPotentialBlockSize(grid_size: Out(&I32), block_size: Out(&I32), function: FUNCTION,
        shared_for: SharedMemoryFunction, shared: U64, limit: I32) => RecordedQuery;
    fn cuOccupancyMaxPotentialBlockSizeWithFlags(grid_size: Out(&I32), block_size: Out(&I32), function: FUNCTION,
        shared_for: SharedMemoryFunction, shared: U64, limit: I32, flags: U32) => RecordedQuery;
    fn cuOccupancyAvailableDynamicSMemPerBlock(shared: Out(&U64), function: FUNCTION, blocks: I32,
        block_size: I32) => RecordedQuery;
    fn cuOccupancyMaxActiveClusters(clusters: Out(&I32), function: FUNCTION, config: CONFIG) => RecordedQuery;
    fn cuOccupancyMaxPotentialClusterSize(size: Out(&I32), function: FUNCTION, config: CONFIG) => RecordedQuery;
}
