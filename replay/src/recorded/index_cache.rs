//! An on-disk hash table through which the processes of one run share the index of a trace.
//!
//! A process reads only the entries that it looks up. The file holds the bucket count, the offset of each bucket,
//! and then the buckets. The `cutape` command creates a private directory for the file, and deletes it after the run.

use std::{
    env,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::PathBuf,
};

use cutape_api::Hash;
use cutape_control::environment;
use cutape_trace::Trace;
use serde::{Serialize, de::DeserializeOwned};

const WORD_SIZE: u64 = 8;
const ENTRIES_PER_BUCKET: usize = 4;

pub struct IndexCache {
    file: File,
    bucket_count: u64,
}

/// The keys and serialized values to write to an [`IndexCache`].
#[derive(Default)]
pub struct CacheEntries(Vec<(u128, Vec<u8>)>);

impl CacheEntries {
    pub fn insert(&mut self, key: Hash, value: &impl Serialize) {
        self.0
            .push((key.0, postcard::to_vec(value).expect("value serializes: writing to a Vec cannot fail")));
    }

    fn into_bytes(self) -> Vec<u8> {
        let bucket_count = self.0.len() / ENTRIES_PER_BUCKET + 1;
        let mut buckets = vec![Vec::new(); bucket_count];
        self.0.iter().for_each(|entry @ (key, _)| buckets[*key as usize % bucket_count].push(entry));
        let (mut header, mut body) = (vec![bucket_count as u64, 0], Vec::new());
        for bucket in buckets {
            postcard::to_extend(&bucket, &mut body).expect("bucket serializes: writing to a Vec cannot fail");
            header.push(body.len() as u64);
        }
        header.into_iter().flat_map(u64::to_le_bytes).chain(body).collect()
    }
}

fn read_words<const N: usize>(file: &File, first_index: u64) -> io::Result<[u64; N]> {
    let mut words = [[0; WORD_SIZE as usize]; N];
    file.read_exact_at(words.as_flattened_mut(), first_index * WORD_SIZE)?;
    Ok(words.map(u64::from_le_bytes))
}

impl IndexCache {
    /// Returns `None` also for an entry that cannot be read, which therefore causes a miss.
    pub fn get<V: DeserializeOwned>(&self, key: Hash) -> Option<V> {
        let [start, end] = read_words(&self.file, 1 + key.0 as u64 % self.bucket_count).ok()?;
        let mut bytes = vec![0; end.checked_sub(start)? as usize];
        self.file.read_exact_at(&mut bytes, (self.bucket_count + 2) * WORD_SIZE + start).ok()?;
        let bucket: Vec<(u128, &[u8])> = postcard::from_bytes(&bytes).ok()?;
        let (_, value) = bucket.into_iter().find(|(entry_key, _)| *entry_key == key.0)?;
        postcard::from_bytes(value).ok()
    }
}

pub enum CacheLookup {
    Hit(IndexCache),
    /// This process must build the index. The other processes wait until it drops the lock.
    Absent(BuildLock),
}

/// The exclusive right to write the cache file at `path`.
pub struct BuildLock {
    path: PathBuf,
    lock_file: File,
}

/// Returns `None` if the process must index `trace` without a cache.
pub fn find_cache(trace: &Trace) -> Option<CacheLookup> {
    let file_name = Hash::of(trace.path.as_os_str().as_encoded_bytes()).to_string();
    let path = PathBuf::from(env::var_os(environment::INDEX)?).join(file_name);
    let open_cache = || {
        let file = File::open(&path).ok()?;
        let [bucket_count] = read_words(&file, 0).ok()?;
        Some(CacheLookup::Hit(IndexCache { file, bucket_count }))
    };
    open_cache().or_else(|| {
        let lock_path = path.with_extension("lock");
        // A single-process trace is usually replayed by one process, so the first process writes no cache.
        if trace.files.len() == 1 && File::create_new(&lock_path).is_ok() {
            return None;
        }
        let lock = BuildLock { lock_file: File::create(lock_path).ok()?, path: path.clone() };
        lock.lock_file.lock().ok()?;
        open_cache().or(Some(CacheLookup::Absent(lock)))
    })
}

impl BuildLock {
    /// Ignores I/O errors: without the file, each process indexes the trace itself.
    pub fn write_cache(self, entries: CacheEntries) {
        let partial_path = self.path.with_extension("partial");
        _ = fs::write(&partial_path, entries.into_bytes())
            .and_then(|()| fs::rename(partial_path, &self.path));
    }
}

/// Closing `lock_file` would not release the lock if a child process has been forked in the meantime.
impl Drop for BuildLock {
    fn drop(&mut self) {
        _ = self.lock_file.unlock();
    }
}

/// Serializes an `Arc<T>` as a `T`.
pub mod arc_serde {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize, S: Serializer>(value: &Arc<T>, serializer: S) -> Result<S::Ok, S::Error> {
        value.as_ref().serialize(serializer)
    }

    pub fn deserialize<'a, T: Deserialize<'a>, D: Deserializer<'a>>(
        deserializer: D,
    ) -> Result<Arc<T>, D::Error> {
        T::deserialize(deserializer).map(Arc::new)
    }
}

/// Serializes only the fields of a `Blob` that are needed to load its bytes.
pub mod blob_serde {
    use std::sync::Arc;

    use cutape_api::{Blob, Hash};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(blob: &Arc<Blob>, serializer: S) -> Result<S::Ok, S::Error> {
        (blob.len, blob.hash.0, blob.bytes.as_deref()).serialize(serializer)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Arc<Blob>, D::Error> {
        let (len, hash, bytes) = <(u64, u128, Option<&[u8]>)>::deserialize(deserializer)?;
        let (is_stored, bytes) = (bytes.is_none(), bytes.map(Into::into));
        Ok(Arc::new(Blob {
            len,
            hash: Hash(hash),
            raw_hash: None,
            relocations: Vec::new(),
            bytes,
            is_stored,
        }))
    }
}
