//! Families that the recorder uses.

families! {
    /// A call that returns the device pointer or an array of a mapped graphics resource.
    MappedSubresourceQuery = GetMappedResource;
}
