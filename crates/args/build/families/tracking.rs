//! Families that the tracker converts to commands.

families! {
    TrackedBatch = Batch;
    /// The struct argument of a 2D or 3D copy, or of a copy node.
    TrackedPitchedCopy = Copy.copy | ExtendGraph.copy | ChangeNode.copy { src, dst, width, height, depth };
    TrackedEventOperation = RecordEvent | WaitEvent;
    TrackedStreamCreation = CreateStream;
    TrackedCaptureStart = BeginCapture;
    TrackedContextChange = CreateContext | DestroyContext | AttachContext | DetachContext | RetainPrimary
        | ReleasePrimary | ResetPrimary | PushContext | PopContext | SetContext;
    TrackedPeerChange = EnablePeer | DisablePeer;

    /// The descriptor of a new array, or of a mapped graphics image.
    TrackedArrayDescriptor = CreateArray.descriptor | CreateMipmap.descriptor | GraphicsImported.descriptor
        { width, height, depth, format, channels, flags };
    TrackedSamplerCreation = CreateSampler;
    /// Any call that takes or returns a texture object or a surface object.
    TrackedSamplerUse = All { texture, surface };

    TensorMapEncoding = cuTensorMapEncodeTiled | cuTensorMapEncodeIm2col | cuTensorMapEncodeIm2colWide;
    /// A call that writes a tensor map.
    TensorMapOutput = cuTensorMapEncodeTiled | cuTensorMapEncodeIm2col | cuTensorMapEncodeIm2colWide
        | cuTensorMapReplaceAddress { map };

    TrackedModuleLoad = LoadModule;
    TrackedModuleUnload = UnloadModule;
    /// Any call that takes a module image or the path of one.
    TrackedImageSource = All { file, image };
    TrackedFunctionLookup = GetFunction;
    TrackedVariableLookup = GetVariable;
    TrackedAlias = Alias;

    /// A call that adds, changes or removes a node or edges.
    TrackedGraphEdit = ExtendGraph | PruneGraph | ChangeNode;
    TrackedInstantiation = Instantiate;
    TrackedNodeQuery = ListNodes;
    /// Any call that takes a graph, a node or an executable.
    TrackedGraphUse = All { graph, node, executable };

    TrackedMapFlags = SetMapFlags { resource, flags };
    TrackedGraphicsMapping = MapGraphics | UnmapGraphics;
    TrackedGraphicsTransfer = GraphicsImported | GraphicsExported;

    /// A call that sets the attribute that an enum value selects.
    TrackedAttributeChange = Set { attribute, value };
    TrackedLinkerInput = Append { link };
}
