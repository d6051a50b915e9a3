//! Families that `cutape check` uses.

families! {
    /// A call with an output that differs between two runs on one GPU, or that the model synthesizes.
    WithVaryingOutput = All { milliseconds, free, id };
    /// A call that writes a string to a buffer of `len` bytes.
    WithTextBuffer = All { len };
    /// The parameters that all context creation functions share with `cuCtxCreate_v2`.
    CheckedContextCreation = CreateContext { context, flags, device };
    /// `cuCtxSetCurrent` or `cuDevicePrimaryCtxRetain`.
    CheckedContextUse = SetContext | RetainPrimary { context };
    /// A copy or a fill whose destination is one parameter, not a field of a struct.
    CheckedTransfer = Copy | Fill { dst };
}
