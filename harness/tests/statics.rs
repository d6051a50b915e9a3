//! Tests that what a static or a thread-local can reach is not a leak, and that everything else is.

mod support;

use std::{
    cell::RefCell,
    collections::HashMap,
    hint::black_box,
    mem,
    sync::{Arc, LazyLock, Mutex, OnceLock, mpsc},
    thread,
};

use cudarc::{
    curand::CudaRng,
    driver::{CudaContext, CudaSlice, CudaStream, LaunchConfig},
};
use cutape::{
    Finding,
    proptest::test_runner::{Config, RngSeed, TestError, TestRunner},
};

static STREAM: LazyLock<Arc<CudaStream>> =
    LazyLock::new(|| CudaContext::new(0).unwrap().new_stream().unwrap());

fn allocate_bytes(size: usize) -> CudaSlice<u8> {
    STREAM.alloc_zeros(size).unwrap()
}

/// Asserts that the only allocation that `body` leaks has `size` bytes.
#[track_caller]
fn assert_leaks_allocation(size: usize, body: impl FnOnce()) {
    let findings = cutape::check(body).expect_err("no leak was found").0;
    let allocations =
        Vec::from_iter(findings.iter().filter(|finding| finding.to_string().starts_with("leak: mem#")));
    assert!(
        matches!(&allocations[..], [Finding::Leak(text)] if text.contains(&format!("({size} bytes)"))),
        "{findings:?}"
    );
}

#[cutape::test]
fn a_pool_behind_several_heap_blocks_is_reachable() {
    type Bucket = Vec<Box<dyn Send>>;
    static POOL: LazyLock<Mutex<HashMap<usize, Bucket>>> = LazyLock::new(Mutex::default);
    for size in 1..=600 {
        POOL.lock().unwrap().entry(size % 2).or_default().push(Box::new(allocate_bytes(size)));
    }
    // The pool does not hide a leak, and stays allocated after the check.
    assert_leaks_allocation(1000, || mem::forget(allocate_bytes(1000)));
    assert_eq!(cutape::state().allocated_bytes(), 600 * 601 / 2);
}

#[cutape::test]
fn interior_pointers_and_aligned_blocks_are_followed() {
    #[repr(align(256))]
    struct Arena([u64; 4]);
    static CURSOR: OnceLock<&u64> = OnceLock::new();
    let arena = Box::leak(Box::new(Arena([allocate_bytes(512).leak() + 500, 0, 0, 0])));
    CURSOR.set(&arena.0[3]).unwrap();
}

#[cutape::test]
fn thread_locals_of_live_threads_are_roots() {
    thread_local!(static CACHE: RefCell<Vec<CudaSlice<u8>>> = const { RefCell::new(Vec::new()) });
    let fill_cache = || CACHE.with_borrow_mut(|cache| cache.push(allocate_bytes(8)));
    fill_cache();
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        fill_cache();
        sender.send(()).unwrap();
        loop {
            thread::park();
        }
    });
    receiver.recv().unwrap();
}

#[cutape::test]
fn a_library_handle_can_be_reachable() {
    thread_local!(static GENERATOR: CudaRng = CudaRng::new(1, STREAM.clone()).unwrap());
    GENERATOR
        .with(|generator| generator.fill_with_uniform(&mut STREAM.alloc_zeros::<f32>(4).unwrap()))
        .unwrap();
    assert!(cutape::check(|| mem::forget(CudaRng::new(2, STREAM.clone()))).is_err());
}

#[cutape::test]
fn stale_stack_words_do_not_hide_a_leak() {
    assert_leaks_allocation(1, || _ = black_box([allocate_bytes(1).leak(); 512]));
    assert_leaks_allocation(2, || thread::spawn(|| mem::forget(allocate_bytes(2))).join().unwrap());
}

#[cutape::test]
fn a_lost_heap_block_does_not_hide_a_leak() {
    assert_leaks_allocation(3, || _ = black_box(Box::leak(Box::new(vec![allocate_bytes(3)]))));
}

#[cutape::test]
fn freed_heap_words_do_not_hide_a_leak() {
    static DANGLING: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    static RECYCLED: Mutex<Vec<Vec<u64>>> = Mutex::new(Vec::new());
    for word_count in [5, 100, 3000] {
        let fill_block = || black_box(vec![allocate_bytes(word_count).leak(); word_count]);
        assert_leaks_allocation(word_count, || {
            let block = fill_block();
            DANGLING.lock().unwrap().push(block.as_ptr().addr());
        });
        // The allocator returns the block that was just freed, and the program writes nothing to it.
        assert_leaks_allocation(word_count, || {
            drop(fill_block());
            let uninitialized = Vec::with_capacity(word_count);
            RECYCLED.lock().unwrap().push(uninitialized);
        });
        assert_leaks_allocation(word_count, || {
            let mut growing = Vec::with_capacity(1);
            drop(fill_block());
            growing.reserve_exact(word_count);
            RECYCLED.lock().unwrap().push(growing);
        });
    }
}

#[cutape::test]
fn a_property_with_a_static_context_shrinks_to_the_minimum() {
    let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&(1..=3000_u32), |n| {
        cutape::case(|| {
            let mut data = STREAM.clone_htod(&vec![1; n.min(1000) as usize])?;
            support::launch_double(&mut data, n, LaunchConfig::for_num_elems(n))?;
            Ok(())
        })
    });
    assert!(matches!(outcome, Err(TestError::Fail(_, 1001))), "{outcome:?}");
}
