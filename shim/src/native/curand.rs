//! Reads cuRAND's constant tables from an installed copy of the library.

use std::{
    ptr, slice,
    sync::{Arc, LazyLock},
};

use cutape_api::{Call, ParamType, Scope};
use cutape_args::{CallView, CurandTableQuery, FunctionId};

use super::installed::InstalledLibrary;
use crate::{
    abi::{Frame, words},
    dispatch::run_nested,
};

/// Returns the table that `call` requests. `None` if it is no such call, cuRAND is not installed, or cuRAND fails.
pub fn read_table(call: &Call) -> Option<Arc<[u8]>> {
    static LIBRARY: LazyLock<Option<InstalledLibrary>> =
        LazyLock::new(|| InstalledLibrary::load(FunctionId::curandGetVersion));

    let (query, scope) = (CurandTableQuery::of(call)?, Scope::of(call.fields()));
    let ParamType::PlainBytes(table_size) =
        query.vectors_type().or(query.constants_type())?.get_value_type(&scope)
    else {
        return None;
    };
    let definition = LIBRARY.as_ref()?.find_definition(call.function)?;
    let mut table = ptr::null::<u8>();
    // SAFETY: each member of the family takes an output for a pointer, and at most a `set` after it. On success
    // the pointer refers to a table of the declared size, in a library that stays loaded.
    unsafe {
        let status = run_nested(|| {
            Frame::from_words(words![&mut table, query.set().unwrap_or(0)]).call(call.function, definition)
        });
        (status as i32 == 0)
            .then(|| slice::from_raw_parts(table, table_size.evaluate(&scope) as usize).into())
    }
}
