//! Copies and fills.

use cutape_api::{HandleId, ParamType, Status, Value, constants::STREAM_OPERATION};
use cutape_args::{
    MemoryCopy, MemoryFill, TrackedBatch, TrackedBatchOperationsFields, TrackedGraphEditFillFields,
    TrackedGraphicsTransfer, TrackedPitchedCopy, TrackedPitchedCopySrcFields,
};

use super::StreamRef;
use crate::{PlanError, Subresource, invalid_value, reject};

pub(crate) struct CopyCommand<'a> {
    pub stream: StreamRef,
    /// Whether the function has a `stream` parameter.
    pub is_async: bool,
    /// The width in bytes, the height and the depth.
    pub extent: [u64; 3],
    /// The destination and the source. `None` if the struct that describes the copy is null.
    pub endpoints: Option<[CopyEndpoint<'a>; 2]>,
}

/// The destination or the source of a copy, as the call describes it.
pub(crate) struct CopyEndpoint<'a> {
    pub location: Location<'a>,
    /// The byte offset in a row, the row index and the slice index of the first byte.
    pub origin: [u64; 3],
    /// Whether the function or the struct declares the pointer to be host memory.
    pub is_declared_host: bool,
    /// The context that a peer copy specifies.
    pub context: Option<HandleId>,
}

pub(crate) enum Location<'a> {
    /// The pointer of a one-dimensional copy.
    Linear(&'a Value),
    /// A `pitch` or a `slice_height` of zero means that the rows or the slices are packed.
    Pitched {
        pointer: &'a Value,
        pitch: u64,
        slice_height: u64,
    },
    Array(Option<HandleId>),
}

pub(crate) struct FillCommand<'a> {
    pub stream: StreamRef,
    /// Whether the function has a `stream` parameter.
    pub is_async: bool,
    /// Whether this is a `cuStreamWriteValue*` operation, whose result the host may poll.
    pub is_atomic: bool,
    pub dst: &'a Value,
    pub value: u64,
    /// The size of `value` in bytes.
    pub element_size: usize,
    /// The number of elements in each row.
    pub width: u64,
    pub height: u64,
    /// Ignored unless `height` exceeds 1.
    pub pitch: u64,
}

/// One operation of a batch.
pub(crate) enum TransferCommand<'a> {
    Copy(CopyCommand<'a>),
    Fill(FillCommand<'a>),
}

/// The transfer of a mapped resource's contents back to the graphics API.
pub(crate) struct GraphicsDownload<'a> {
    pub stream: StreamRef,
    pub subresource: Option<Subresource>,
    pub dst: &'a Value,
    pub size: u64,
}

impl<'a> CopyCommand<'a> {
    #[inline(always)]
    pub(super) fn from_view(call: &'a MemoryCopy) -> Self {
        let stream = StreamRef::from_value(call.raw_stream().unwrap_or(&Value::Null), call.function);
        let is_async = call.raw_stream().is_some();
        let (Some(size), Some(dst), Some(src)) =
            (call.size(), call.dst().zip(call.dst_type()), call.src().zip(call.src_type()))
        else {
            return Self::from_pitched(call.copy().map(Into::into), stream, is_async);
        };
        let endpoints = [
            CopyEndpoint::from_param(dst, call.dst_offset(), call.dst_context()),
            CopyEndpoint::from_param(src, call.src_offset(), call.src_context()),
        ];
        Self { stream, is_async, extent: [size, 1, 1], endpoints: Some(endpoints) }
    }

    pub(super) fn from_pitched(
        copy: Option<TrackedPitchedCopy<'a>>,
        stream: StreamRef,
        is_async: bool,
    ) -> Self {
        let extent = copy.map_or([1; 3], |copy| [copy.width(), copy.height(), copy.depth().unwrap_or(1)]);
        let endpoints = copy.and_then(|copy| Some([copy.dst()?, copy.src()?].map(CopyEndpoint::from_fields)));
        Self { stream, is_async, extent, endpoints }
    }
}

impl<'a> CopyEndpoint<'a> {
    fn from_pointer(pointer: &'a Value) -> Self {
        Self { location: Location::Linear(pointer), origin: [0; 3], is_declared_host: false, context: None }
    }

    /// Converts the `dst` or the `src` of a one-dimensional copy. Only an array has an `offset`.
    #[inline(always)]
    fn from_param(
        (value, ty): (&'a Value, &ParamType),
        offset: Option<u64>,
        context: Option<HandleId>,
    ) -> Self {
        let location = match ty {
            ParamType::Handle(_) => Location::Array(value.handle()),
            _ => Location::Linear(value),
        };
        let is_declared_host = matches!(ty, ParamType::Buffer(_));
        Self { location, origin: [offset.unwrap_or(0), 0, 0], is_declared_host, context }
    }

    fn from_fields(fields: TrackedPitchedCopySrcFields<'a>) -> Self {
        let is_array = *fields.array() != Value::Unset;
        let is_declared_host = !is_array && *fields.host() != Value::Unset;
        let location = match is_array {
            true => Location::Array(fields.array().handle()),
            false => Location::Pitched {
                pointer: if is_declared_host { fields.host() } else { fields.device() },
                pitch: fields.pitch(),
                slice_height: fields.height().unwrap_or(0),
            },
        };
        let origin = [fields.x(), fields.y(), fields.z().unwrap_or(0)];
        Self { location, origin, is_declared_host, context: fields.context() }
    }
}

impl<'a> FillCommand<'a> {
    #[inline(always)]
    pub(super) fn from_view(call: &'a MemoryFill) -> Self {
        Self {
            stream: StreamRef::from_value(call.raw_stream().unwrap_or(&Value::Null), call.function),
            is_async: call.raw_stream().is_some(),
            is_atomic: call.width().is_none(),
            dst: call.raw_dst(),
            value: call.value(),
            element_size: call.value_type().get_layout().0,
            width: call.width().unwrap_or(1),
            height: call.height().unwrap_or(1),
            pitch: call.pitch().unwrap_or(0),
        }
    }

    /// Converts the parameters of a memset node to a fill on the per-thread stream. Returns `None` if
    /// `element_size` is invalid.
    pub(super) fn from_node(node: TrackedGraphEditFillFields<'a>) -> Option<Self> {
        matches!(node.element_size(), 1 | 2 | 4).then(|| Self {
            stream: StreamRef::PerThread,
            is_async: true,
            is_atomic: false,
            dst: node.raw_dst(),
            value: node.value(),
            element_size: node.element_size() as usize,
            width: node.width(),
            height: node.height(),
            pitch: node.pitch(),
        })
    }

    fn from_batch_operation(
        operation: TrackedBatchOperationsFields<'a>,
        stream: StreamRef,
    ) -> Result<Self, PlanError> {
        let reject = || {
            invalid_value!(
                "an operation has the type {}, which is not one of {STREAM_OPERATION:?}",
                operation.operation()
            )
        };
        let element_size = match STREAM_OPERATION.find_short_name(operation.operation()).ok_or_else(reject)? {
            "WRITE_VALUE_32" => 4,
            "WRITE_VALUE_64" => 8,
            _ => return Err(PlanError::Unsupported("a batch with a wait, a barrier or a flush")),
        };
        let operands = operation.operands_fields().ok_or_else(reject)?;
        let (dst, value) = (operands.raw_ptr(), operands.value());
        Ok(Self {
            stream,
            is_async: true,
            is_atomic: true,
            dst,
            value,
            element_size,
            width: 1,
            height: 1,
            pitch: 0,
        })
    }
}

impl<'a> TransferCommand<'a> {
    /// Converts each operation of a batch to the command that would perform it alone on `stream`.
    pub(super) fn list_batch(call: &'a TrackedBatch, stream: StreamRef) -> Result<Vec<Self>, PlanError> {
        let (Some(dsts), Some(srcs), Some(sizes)) = (call.dsts(), call.srcs(), call.sizes()) else {
            let convert = |operation| FillCommand::from_batch_operation(operation, stream).map(Self::Fill);
            return call.operations().map(convert).collect();
        };
        if sizes.is_empty() || dsts.len() != sizes.len() || srcs.len() != sizes.len() {
            reject!(Status::INVALID_VALUE, "`dsts`, `srcs` or `sizes` is null or empty");
        }
        let copies = dsts.iter().zip(srcs).zip(sizes).map(|((dst, src), size)| {
            let endpoints = Some([dst, src].map(CopyEndpoint::from_pointer));
            Self::Copy(CopyCommand { stream, is_async: true, extent: [size.int(), 1, 1], endpoints })
        });
        Ok(copies.collect())
    }
}

impl<'a> GraphicsDownload<'a> {
    pub(super) fn from_view(call: &'a TrackedGraphicsTransfer) -> Self {
        let stream = StreamRef::from_value(call.raw_stream(), call.function);
        Self { stream, subresource: Subresource::from_view(call), dst: call.bytes(), size: call.size() }
    }
}
