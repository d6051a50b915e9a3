//! A pool of host threads that persists between launches. A new thread often shares its parent's core for
//! milliseconds.

use std::sync::{Arc, Mutex, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// The pool, and the ID of the process that started it. A forked child has none of its parent's threads.
static GLOBAL_POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

pub struct HostThreadPool(Arc<ThreadPool>);

impl HostThreadPool {
    /// Returns a pool of at least `thread_count` threads, or `None` if the system cannot start them.
    pub fn get_or_start(thread_count: usize) -> Option<Self> {
        let (mut global_pool, process_id) =
            (GLOBAL_POOL.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
        std::mem::forget(global_pool.take_if(|(owner_id, _)| *owner_id != process_id));
        if global_pool.as_ref().is_none_or(|(_, pool)| pool.current_num_threads() < thread_count) {
            let builder =
                ThreadPoolBuilder::new().num_threads(thread_count).thread_name(|_| "cutape-kernel".into());
            *global_pool = Some((process_id, Arc::new(builder.build().ok()?)));
        }
        global_pool.as_ref().map(|(_, pool)| Self(pool.clone()))
    }

    /// Runs `jobs[0]` on the calling thread, and `jobs[i]` on pool thread `i - 1`, whose cache may still be
    /// warm. The pool must have at least `jobs.len() - 1` threads.
    pub fn run_jobs<J: Send>(&self, jobs: &mut [J], run_job: impl Fn(&mut J) + Sync) {
        let Some((first_job, other_jobs)) = jobs.split_first_mut() else { return };
        assert!(other_jobs.len() <= self.0.current_num_threads());
        let other_jobs: Vec<_> = other_jobs.iter_mut().map(Mutex::new).collect();
        self.0.in_place_scope(|scope| {
            if !other_jobs.is_empty() {
                scope.spawn_broadcast(|_, context| {
                    if let Some(job) = other_jobs.get(context.index()) {
                        run_job(&mut job.lock().unwrap_or_else(PoisonError::into_inner));
                    }
                });
            }
            run_job(first_job);
        });
    }
}
