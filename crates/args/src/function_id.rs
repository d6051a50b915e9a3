//! An enum with one variant for each name in the function table.

use cutape_api::{Call, FUNCTIONS, Function};

include!(concat!(env!("OUT_DIR"), "/function_id.rs"));

impl FunctionId {
    #[inline(always)]
    pub fn function(self) -> &'static Function {
        &FUNCTIONS[self as usize]
    }
}

impl std::fmt::Debug for FunctionId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.function().name)
    }
}

pub trait Identify {
    /// The first name of the declaration. Aliases such as `cuLaunchKernel_ptsz` have the ID of that name.
    fn id(&self) -> FunctionId;
}

impl Identify for Function {
    #[inline(always)]
    fn id(&self) -> FunctionId {
        DECLARATION_IDS[self.index]
    }
}

impl Identify for Call {
    #[inline(always)]
    fn id(&self) -> FunctionId {
        self.function.id()
    }
}
