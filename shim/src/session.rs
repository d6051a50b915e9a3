//! The process-wide state, and the hooks that run at load, fork and exit.

use std::{
    ffi::{c_int, c_void},
    ptr,
    sync::{
        LazyLock, Once, OnceLock,
        atomic::{AtomicBool, AtomicI32, AtomicPtr, Ordering},
    },
};

use cutape_diagnostics::{self as diagnostics, Severity, report};
use cutape_recorder::Recorder;
use cutape_replay::Model;
use cutape_tracker::{LiveResource, Tracker};
use parking_lot::Mutex;

use crate::{
    abi::ImageCache,
    cudart::RuntimeState,
    jit::LinkTable,
    loader::{device_output, imports, isolated::IsolatedPlugins, static_link, threads},
    native::{curand, driver_queries::DriverQueries},
    padding::Padding,
    settings::SETTINGS,
    test_control::{injector::Injector, journal::Journal, reachability},
};

#[derive(Default)]
pub struct Session {
    recorder: OnceLock<Recorder>,
    model: OnceLock<Option<Model>>,
    pub images: ImageCache,
    pub injector: Injector,
    pub journal: Mutex<Journal>,
    pub padding: Padding,
    pub links: LinkTable,
    pub isolated_plugins: IsolatedPlugins,
    /// The text of device `printf` that the real driver has printed and the recorder has not yet taken.
    pub device_output: Mutex<Vec<u8>>,
    pub runtime: Mutex<RuntimeState>,
}

/// Null until the first call, and again in a forked child, which starts a new session with its own trace file.
static CURRENT_SESSION: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
/// The argument of `exit`, or -1 before that call.
static EXIT_STATUS: AtomicI32 = AtomicI32::new(-1);
/// Whether `Session::finish` has run.
static IS_FINISHED: AtomicBool = AtomicBool::new(false);

impl Session {
    /// Returns the session, if this process has created one.
    pub fn try_get() -> Option<&'static Self> {
        // SAFETY: the pointer is null or a leaked box.
        unsafe { CURRENT_SESSION.load(Ordering::Acquire).as_ref() }
    }

    /// Returns the session, which the first call creates.
    pub fn get() -> &'static Self {
        Self::try_get().unwrap_or_else(|| {
            register_fork_and_exit_handlers();
            let session = Box::into_raw(Box::default());
            _ = CURRENT_SESSION.compare_exchange(
                ptr::null_mut(),
                session,
                Ordering::AcqRel,
                Ordering::Acquire,
            );
            if SETTINGS.forwards_to_driver() {
                imports::redirect_undeclared_imports();
            }
            Self::try_get().expect("this thread or another has set CURRENT_SESSION")
        })
    }

    /// Returns the recorder, which the first call creates. `None` if this process has none.
    pub fn get_recorder(&'static self) -> Option<&'static Recorder> {
        // SAFETY: only the recorder receives this value.
        static QUERIES: DriverQueries = unsafe { DriverQueries::new() };
        let create_recorder = || {
            Recorder::new(SETTINGS.record_directory.as_deref(), &QUERIES, SETTINGS.keep_inputs, SETTINGS.seed)
                .with_leak_numbers(SETTINGS.is_test && SETTINGS.model_config.is_none())
        };
        SETTINGS.has_recorder().then(|| self.recorder.get_or_init(create_recorder))
    }

    /// Returns the model, which the first call creates. `None` if this process has none, or if creating it failed,
    /// which is reported once.
    pub fn get_model(&'static self) -> Option<&'static Model> {
        let create_model = || {
            _ = cutape_replay::INSTALLED_TABLE.set(curand::read_table);
            let model = SETTINGS
                .model_config
                .clone()?
                .and_then(|config| Model::new(&config).map_err(|error| error.to_string()));
            let injections =
                SETTINGS.get_valid_model_config().into_iter().flat_map(|config| &config.device_config.faults);
            injections.for_each(|injection| self.injector.push_wrapper_injection(injection.clone()));
            model.map_err(|message| report(Severity::Error, message)).ok()
        };
        self.model.get_or_init(create_model).as_ref()
    }

    /// Returns the model, if it has been created.
    fn try_get_model(&self) -> Option<&Model> {
        self.model.get()?.as_ref()
    }

    /// Calls `action` with the model's tracker, or else the recorder's. `None` if neither has been created.
    pub fn with_tracker<T>(&self, action: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
        match self.try_get_model() {
            Some(model) => Some(model.with_tracker(action)),
            None => self.recorder.get().map(|recorder| recorder.with_tracker(action)),
        }
    }

    /// Removes and returns the live resources that calls after `since_call` have created, and that the program cannot
    /// reach.
    pub fn take_leaks(&self, since_call: u64) -> Vec<LiveResource> {
        let targets = self.with_tracker(|tracker| reachability::list_targets(tracker, since_call));
        let reachable = reachability::find_reachable(targets.unwrap_or_default());
        self.with_tracker(|tracker| tracker.live_resources.reachable = reachable);
        match self.try_get_model() {
            Some(model) => model.take_leaks_and_reset(since_call),
            None => self.recorder.get().map_or_default(|recorder| recorder.take_leaks(since_call)),
        }
    }

    /// Ends the trace, reports leaks, and makes the process fail if it has an error that nothing else reports.
    fn finish(&self) {
        self.isolated_plugins.check_before_unload();
        self.recorder.get().inspect(|recorder| recorder.finish_trace());
        self.injector.report_call_counts();
        let is_successful_exit = EXIT_STATUS.load(Ordering::Relaxed) == 0;
        // The harness checks for leaks after each test itself.
        if let Some(model) = self.try_get_model().filter(|_| !SETTINGS.is_test) {
            model.report_exit_leaks(is_successful_exit);
            diagnostics::report_repeat_counts();
        }
        IS_FINISHED.store(true, Ordering::Relaxed);
        fail_exit_for_undelivered_error();
    }
}

/// If no `cutape` command receives the errors, the process itself must fail. This needs both the exit status and the
/// finished session. The status comes last if the session was created before `main`, by a shared object's constructor.
fn fail_exit_for_undelivered_error() {
    let is_successful_exit = EXIT_STATUS.load(Ordering::Relaxed) == 0;
    if is_successful_exit && IS_FINISHED.load(Ordering::Relaxed) && diagnostics::has_undelivered_error() {
        // SAFETY: a null argument makes `fflush` flush all streams, and the process is already exiting.
        unsafe {
            libc::fflush(ptr::null_mut());
            libc::_exit(diagnostics::FAILURE_EXIT_CODE.into());
        }
    }
}

fn register_fork_and_exit_handlers() {
    unsafe extern "C" {
        fn on_exit(function: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
    }

    extern "C" fn record_exit_status(status: c_int, _: *mut c_void) {
        EXIT_STATUS.store(status, Ordering::Relaxed);
        fail_exit_for_undelivered_error();
    }

    extern "C" fn discard_parent_session() {
        CURRENT_SESSION.store(ptr::null_mut(), Ordering::Release);
    }

    static REGISTRATION: Once = Once::new();
    // SAFETY: the fork handler only stores to an atomic, and a preloaded library is never unloaded.
    REGISTRATION.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(discard_parent_session));
        on_exit(record_exit_status, ptr::null_mut());
    });
}

/// Reads the settings before the program can change its environment or its working directory, and
/// redirects the executable before its own constructors run.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn initialize_shim() {
        LazyLock::force(&SETTINGS);
        device_output::LIBC_VFPRINTF.get_address();
        threads::LIBC_PTHREAD_CREATE.get_address();
        static_link::redirect_executable();
    }
    initialize_shim
};

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn finalize_shim() {
        Session::try_get().inspect(|session| session.finish());
    }
    finalize_shim
};
