//! One call, as it is decoded, tracked and stored.

use std::sync::Arc;

use crate::{Address, Blob, Function, Hash, Library, Param, ParamType, Returns, Scope, Status, Value};

/// Identifies a thread. Threads are numbered from 1, in the order of their first call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadNumber(pub u32);

/// Identifies one call. `number` is its [`Call::number`].
#[derive(Clone, Copy, Debug)]
pub struct CallSite {
    pub number: u64,
    pub function: &'static Function,
}

/// The contents of host memory, as the device read or wrote them.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    /// The address in pinned or managed memory, or `None` for the call's pageable buffer.
    pub address: Option<Address>,
    pub data: Arc<Blob>,
}

/// A file that the compiler tried to open.
#[derive(Clone, Debug, PartialEq)]
pub struct Include {
    /// The index, among the call's include paths, of the directory that `name` is relative to.
    pub directory_index: Option<usize>,
    pub name: String,
    /// The hash of the contents, or `None` if the file did not exist.
    pub hash: Option<Hash>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub function: &'static Function,
    /// The program's calls are numbered from 1, and each repeat of a query counts. A nested call or an observation has
    /// the number of an adjacent call of the program. The value is 0 until it is assigned.
    pub number: u64,
    pub thread: ThreadNumber,
    /// Whether one of NVIDIA's libraries made this call, inside another call.
    pub is_nested: bool,
    /// One value for each declared parameter.
    pub args: Vec<Value>,
    /// The status, or the number that the function returns instead.
    pub status: Status,
    /// For a synchronization, the number of lines that were logged while it ran. It did not wait for their work.
    pub overlap_count: u64,
    /// The number of consecutive identical calls that this entry represents.
    pub repeat_count: u64,
    /// For a launch, the name of the kernel.
    pub kernel_name: Option<Arc<str>>,
    /// The host memory that the device read.
    pub reads: Vec<Snapshot>,
    /// The host memory that the device wrote.
    pub writes: Vec<Snapshot>,
    /// For a compilation, the files that the compiler tried to open.
    pub includes: Vec<Include>,
}

impl Call {
    #[inline]
    pub fn new(function: &'static Function, thread: ThreadNumber, args: Vec<Value>) -> Self {
        Self {
            function,
            number: 0,
            thread,
            is_nested: false,
            args,
            status: Status::SUCCESS,
            overlap_count: 0,
            repeat_count: 1,
            kernel_name: None,
            reads: Vec::new(),
            writes: Vec::new(),
            includes: Vec::new(),
        }
    }

    #[inline]
    pub fn succeeded(&self) -> bool {
        self.status == Status::SUCCESS || self.function.returns != Returns::Status
    }

    /// Whether this is a call of the program, and not a nested call or an observation.
    #[inline]
    pub fn has_own_number(&self) -> bool {
        !self.is_nested && self.function.library != Library::Cutape
    }

    #[inline]
    pub fn fields(&self) -> Fields<'_> {
        Fields { params: self.function.params(), values: &self.args }
    }
}

/// The arguments of a call, or the fields of a struct, with their declarations. To read one, use a view of
/// `cutape-args`.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub params: &'static [Param],
    pub values: &'a [Value],
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&'static Param, &'a Value)> + use<'a> {
        self.params.iter().zip(self.values)
    }

    /// Iterates over the struct at `index`, or over each struct in the list at `index`. Yields nothing for a null
    /// or non-struct value, or if `index` is out of range.
    #[inline(always)]
    pub fn iter_structs(&self, index: usize) -> impl Iterator<Item = Fields<'a>> + use<'a> {
        let entry = self.params.get(index).zip(self.values.get(index));
        let (params, items): (&'static [Param], &'a [Value]) = match entry {
            Some((param, value)) => match param.ty.get_value_type(&Scope::of(*self)) {
                ParamType::Struct(params) => (params, std::slice::from_ref(value)),
                ParamType::List(ParamType::Struct(params), _) => (params, value.list()),
                _ => (&[], &[]),
            },
            None => (&[], &[]),
        };
        let non_null_structs =
            items.iter().map(Value::list).filter(move |values| values.len() == params.len());
        non_null_structs.map(move |values| Fields { params, values })
    }
}
