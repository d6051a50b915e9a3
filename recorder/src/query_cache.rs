//! Caches the serialized lines of recent simple queries. Wrapper libraries repeat a few queries between their other
//! calls, and a cached query needs no decoding.

use cutape_api::{Call, HandleId, ThreadNumber, Value};
use cutape_tracker::SymbolTable;
use rustc_hash::FxHashMap;

use crate::RawQuery;

const MAX_ENTRY_COUNT: usize = 1024;

#[derive(Default)]
pub struct QueryLineCache(FxHashMap<(ThreadNumber, RawQuery), CachedLine>);

struct CachedLine {
    /// The IDs that `line` contains.
    handles: Vec<HandleId>,
    line: Vec<u8>,
}

impl QueryLineCache {
    /// Returns the cached line, unless one of its IDs is no longer bound: the driver may have reused the raw handle.
    pub fn get_line(
        &self,
        thread: ThreadNumber,
        raw_query: RawQuery,
        symbols: &SymbolTable,
    ) -> Option<&[u8]> {
        let CachedLine { handles, line } = self.0.get(&(thread, raw_query))?;
        handles.iter().all(|id| symbols.get_raw_handle(*id).is_some()).then_some(line)
    }

    pub fn insert(&mut self, call: &Call, raw_query: RawQuery, line: &[u8]) {
        // An unknown handle may be assigned an ID later, which would change the line.
        if !call.args.iter().any(|value| matches!(value, Value::Unknown(_))) {
            if self.0.len() == MAX_ENTRY_COUNT {
                self.0.clear();
            }
            self.0.insert(
                (call.thread, raw_query),
                CachedLine {
                    handles: call.args.iter().filter_map(Value::handle).collect(),
                    line: line.into(),
                },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use cutape_api::{HandleKind, Status};
    use cutape_args::FunctionId;

    use super::*;

    const RAW_HANDLE: u64 = 0x1000;

    #[test]
    fn cached_line_is_invalid_once_its_handle_is_rebound() {
        let function = FunctionId::cuCtxGetCurrent.function();
        let words = [RAW_HANDLE, 0, 0, 0, 0, 0];
        let raw_query =
            RawQuery { function_index: function.index, is_nested: false, words, status: Status::SUCCESS };
        let (mut cache, mut symbols) = (QueryLineCache::default(), SymbolTable::default());
        cache.insert(
            &Call::new(function, ThreadNumber(1), vec![Value::Unknown(RAW_HANDLE)]),
            raw_query,
            b"unknown",
        );
        assert_eq!(cache.get_line(ThreadNumber(1), raw_query, &symbols), None);

        let [first, second] = [(); 2].map(|()| symbols.allocate_handle_id(HandleKind::Context));
        cache.insert(
            &Call::new(function, ThreadNumber(1), vec![symbols.bind_handle(first, RAW_HANDLE).into()]),
            raw_query,
            b"first",
        );
        assert_eq!(cache.get_line(ThreadNumber(1), raw_query, &symbols), Some(&b"first"[..]));
        assert_eq!(cache.get_line(ThreadNumber(2), raw_query, &symbols), None);

        symbols.bind_handle(second, RAW_HANDLE);
        assert_eq!(cache.get_line(ThreadNumber(1), raw_query, &symbols), None);
    }
}
