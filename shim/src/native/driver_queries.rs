//! The calls that the recorder makes itself, to the real driver or to the model.

use std::{
    ffi::{CStr, c_char},
    ptr, thread,
    time::{Duration, Instant},
};

use cutape_api::{
    Function, Status, ThreadNumber,
    constants::{DEVICE_ATTRIBUTE, LIMIT},
};
use cutape_args::FunctionId::{self, *};
use cutape_host_memory::HostMemory;
use cutape_recorder::Driver;
use cutape_replay::DeviceSelection;
use cutape_trace::{ContextDefaults, Device, Profile, ResultSource};
use cutape_tracker::ArrayShape;

use crate::{
    abi::{Callee, Caller, Frame, InterceptedCall, IntoWord, words},
    dispatch::get_current_thread,
    loader::{definitions, device_output},
    session::Session,
    settings::{REPLAYED_TRACE, SETTINGS},
};

/// The highest device attribute that is queried. A newer driver has attributes that cutape has no name for.
const MAX_DEVICE_ATTRIBUTE: i32 = 255;
/// The time for which a stream is polled without sleeping.
const SPIN_DURATION: Duration = Duration::from_millis(1);
/// The timeout for work that should terminate by itself. A kernel can still poll with plain loads, although PTX
/// does not allow it.
const DEFAULT_WAIT_TIMEOUT: Duration = Duration::from_secs(60);

const CU_EVENT_DISABLE_TIMING: u32 = 2;
const CU_STREAM_CAPTURE_MODE_RELAXED: i32 = 2;
const CU_MEMHOSTREGISTER_PORTABLE: u32 = 1;
const CU_MEMORYTYPE_HOST: u64 = 1;
const CU_MEMORYTYPE_ARRAY: u64 = 3;

pub struct DriverQueries(());

impl DriverQueries {
    /// # Safety
    /// The methods of [`Driver`] take raw handles and are not `unsafe`. The caller must pass the result only to
    /// the recorder, which gives them only handles that the program has passed to the driver, or received from it.
    pub const unsafe fn new() -> Self {
        Self(())
    }
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Default)]
#[repr(C)]
struct ArrayDescriptor {
    extent: [u64; 3],
    format: u32,
    channel_count: u32,
    flags: u32,
}

/// The source or the destination fields of `CUDA_MEMCPY3D`.
#[derive(Default)]
#[repr(C)]
struct CopyOperand {
    origin: [u64; 3],
    level: u64,
    memory_type: u64,
    host: u64,
    device: u64,
    array: u64,
    reserved: u64,
    pitch: u64,
    height: u64,
}

/// `CUDA_MEMCPY3D`.
#[repr(C)]
struct Copy3D {
    source: CopyOperand,
    destination: CopyOperand,
    extent: [u64; 3],
}

fn find_callee(function: &'static Function) -> Option<Callee> {
    Some(match SETTINGS.model_config {
        Some(_) => Callee::Model(Session::get().get_model()?),
        None => Callee::Real(definitions::find_linked(function, 0)?),
    })
}

/// Makes a call that is not traced, and returns its status. `None` if the driver lacks the function.
///
/// # Safety
/// `words` must be valid arguments of the function `id`.
unsafe fn call_driver(id: FunctionId, words: &[u64]) -> Option<Status> {
    let function = id.function();
    assert_eq!(function.params().len(), words.len(), "argument count of {id:?}");
    let callee = find_callee(function)?;
    // SAFETY: by this function's contract, and a real callee was found under the function's name.
    Some(unsafe {
        InterceptedCall::new(function, &mut Frame::from_words(words), callee, Caller::Cutape).invoke()
    })
}

/// As [`call_driver`], but returns `None` unless the call succeeds.
///
/// # Safety
/// As for [`call_driver`].
unsafe fn query_driver(id: FunctionId, words: &[u64]) -> Option<()> {
    // SAFETY: by this function's contract.
    (unsafe { call_driver(id, words) }? == Status::SUCCESS).then_some(())
}

/// The result of [`wait_with_event`].
enum EventWait {
    Finished(Status),
    TimedOut,
}

/// Waits for the work that `stream` has now, and not for work that other threads add later. Returns `None` if the
/// driver cannot create or record an event.
///
/// # Safety
/// `stream` must be a valid stream handle.
unsafe fn wait_with_event(stream: u64, timeout: Duration) -> Option<EventWait> {
    let (start, mut event) = (Instant::now(), 0_u64);
    // SAFETY: by this function's contract, and `event` is live from its creation to the last call.
    unsafe {
        query_driver(cuEventCreate, words![&mut event, CU_EVENT_DISABLE_TIMING])?;
        let poll_event = || {
            query_driver(cuEventRecord, words![event, stream])?;
            while call_driver(cuEventQuery, words![event])? == Status::NOT_READY {
                match start.elapsed() {
                    elapsed if elapsed > timeout => return Some(EventWait::TimedOut),
                    elapsed if elapsed > SPIN_DURATION => thread::sleep(elapsed / 16),
                    _ => thread::yield_now(),
                }
            }
            // The driver flushes device `printf` output only in a synchronization call.
            call_driver(cuEventSynchronize, words![event]).map(EventWait::Finished)
        };
        let result = poll_event();
        query_driver(cuEventDestroy_v2, words![event]);
        result
    }
}

fn query_device(ordinal: i32) -> Option<Device> {
    const TEXT_CAPACITY: usize = 256;
    let (mut total_memory, mut uuid) = (0_u64, [0_u8; 16]);
    let [mut name, mut pci_bus_id] = [[0_u8; TEXT_CAPACITY]; 2];
    // SAFETY: each output has its declared size, and the driver validates `ordinal`.
    unsafe {
        query_driver(cuDeviceTotalMem_v2, words![&mut total_memory, ordinal])?;
        query_driver(cuDeviceGetUuid_v2, words![&mut uuid, ordinal])?;
        query_driver(cuDeviceGetName, words![&mut name, TEXT_CAPACITY as i32, ordinal])?;
        query_driver(cuDeviceGetPCIBusId, words![&mut pci_bus_id, TEXT_CAPACITY as i32, ordinal])?;
    }
    let decode_text =
        |buffer: &[u8]| Some(CStr::from_bytes_until_nul(buffer).ok()?.to_string_lossy().into_owned());
    let attributes = (1..=MAX_DEVICE_ATTRIBUTE).filter_map(|attribute| {
        let mut value = 0_i32;
        // SAFETY: each attribute is an `int`, and the driver validates `attribute` and `ordinal`.
        unsafe { query_driver(cuDeviceGetAttribute, words![&mut value, attribute, ordinal]) }?;
        Some((
            DEVICE_ATTRIBUTE.find_short_name(attribute).map_or_else(|| attribute.to_string(), str::to_owned),
            value,
        ))
    });
    let (name, pci_bus_id) = (decode_text(&name)?, decode_text(&pci_bus_id)?);
    let index = DeviceSelection::from_environment().get_index(ordinal as u32);
    Some(Device {
        name,
        total_memory,
        uuid,
        pci_bus_id,
        index,
        attributes: attributes.collect(),
        context: None,
    })
}

impl Driver for DriverQueries {
    fn get_result_source(&self) -> ResultSource {
        if SETTINGS.model_config.is_some() { REPLAYED_TRACE.result_source } else { ResultSource::Gpu }
    }

    fn query_profile(&self) -> Option<Profile> {
        let (mut driver_version, mut device_count) = (0_i32, 0_i32);
        // SAFETY: each output is an `int`.
        unsafe {
            query_driver(cuDriverGetVersion, words![&mut driver_version])?;
            query_driver(cuDeviceGetCount, words![&mut device_count])?;
        }
        Some(Profile { driver_version, devices: (0..device_count).map(query_device).collect::<Option<_>>()? })
    }

    fn query_context_defaults(&self) -> Option<(usize, ContextDefaults)> {
        let [mut ordinal, mut least_priority, mut greatest_priority] = [0_i32; 3];
        // SAFETY: each output is an `int`.
        unsafe {
            query_driver(cuCtxGetDevice, words![&mut ordinal])?;
            query_driver(cuCtxGetStreamPriorityRange, words![&mut least_priority, &mut greatest_priority])?;
        }
        let limits = LIMIT.members.iter().filter_map(|&(limit, _)| {
            let mut value = 0_u64;
            // SAFETY: the output is a `size_t`, and the driver validates `limit`.
            unsafe { query_driver(cuCtxGetLimit, words![&mut value, limit]) }?;
            Some((LIMIT.find_short_name(limit)?.to_owned(), value))
        });
        Some((
            ordinal as usize,
            ContextDefaults { limits: limits.collect(), least_priority, greatest_priority },
        ))
    }

    fn describe_kernel(&self, handle: u64) -> Option<(String, Vec<(u64, u64)>)> {
        // `handle` is either a `CUfunction` or a `CUkernel`.
        let query_pairs = [(cuFuncGetName, cuFuncGetParamInfo), (cuKernelGetName, cuKernelGetParamInfo)];
        // SAFETY: `handle` is valid by the contract of `new`, and each output has its declared size. The name is a
        // C string that lives as long as the kernel.
        query_pairs.into_iter().find_map(|(get_name, get_param_info)| unsafe {
            let mut name = ptr::null::<c_char>();
            query_driver(get_name, words![&mut name, handle]).filter(|()| !name.is_null())?;
            // If the driver lacked this function, every kernel would seem to have no parameters.
            find_callee(get_param_info.function())?;
            let params = (0_u64..).map_while(|index| {
                let (mut offset, mut size) = (0_u64, 0_u64);
                query_driver(get_param_info, words![handle, index, &mut offset, &mut size])?;
                Some((offset, size))
            });
            Some((CStr::from_ptr(name).to_string_lossy().into_owned(), params.collect()))
        })
    }

    fn get_current_thread(&self) -> ThreadNumber {
        get_current_thread()
    }

    fn query_mapped_buffer(&self, resource: u64) -> Option<(u64, u64)> {
        let (mut address, mut size) = (0_u64, 0_u64);
        // SAFETY: `resource` is valid by the contract of `new`, and each output has 8 bytes.
        unsafe {
            query_driver(cuGraphicsResourceGetMappedPointer_v2, words![&mut address, &mut size, resource])
        }?;
        Some((address, size))
    }

    fn query_array_shape(&self, array: u64) -> Option<ArrayShape> {
        let mut descriptor = ArrayDescriptor::default();
        // SAFETY: `array` is valid by the contract of `new`, and the output has the declared layout.
        unsafe { query_driver(cuArray3DGetDescriptor_v2, words![&mut descriptor, array]) }?;
        let ArrayDescriptor { extent, format, channel_count, flags } = descriptor;
        Some(ArrayShape {
            extent,
            format: format.into(),
            channels: channel_count.into(),
            flags: flags.into(),
        })
    }

    fn query_mipmap_level(&self, mipmap: u64, level: u32) -> Option<u64> {
        let mut array = 0_u64;
        // SAFETY: `mipmap` is valid by the contract of `new`, and the output is a handle.
        unsafe { query_driver(cuMipmappedArrayGetLevel, words![&mut array, mipmap, level]) }?;
        Some(array)
    }

    fn download(
        &self,
        source: u64,
        array_extent: Option<[u64; 3]>,
        stream: u64,
        output: &mut [u8],
    ) -> Option<()> {
        let size = output.len() as u64;
        // SAFETY: the handles are valid by the contract of `new`. Each copy writes exactly `size` bytes to
        // `output`, and the stream is synchronized before the borrow ends.
        unsafe {
            match array_extent {
                None => query_driver(cuMemcpyDtoHAsync_v2, words![output, source, size, stream])?,
                Some(extent @ [pitch, height, _]) => {
                    assert_eq!(
                        extent.into_iter().try_fold(1, u64::checked_mul),
                        Some(size),
                        "size of {extent:?}"
                    );
                    let (memory_type, host) = (CU_MEMORYTYPE_HOST, output.into_word());
                    let copy = Copy3D {
                        source: CopyOperand {
                            memory_type: CU_MEMORYTYPE_ARRAY,
                            array: source,
                            ..Default::default()
                        },
                        destination: CopyOperand { memory_type, host, pitch, height, ..Default::default() },
                        extent,
                    };
                    query_driver(cuMemcpy3DAsync_v2, words![&copy, stream])?;
                }
            }
            query_driver(cuStreamSynchronize, words![stream])
        }
    }

    fn enqueue_download(&self, source: u64, buffer: &HostMemory, len: u64, stream: u64) -> Option<()> {
        // The model would count the buffer among the program's allocations.
        (SETTINGS.model_config.is_none() && len <= buffer.size()).then_some(())?;
        let (address, size) = (buffer.address(), buffer.size());
        std::mem::forget(buffer.clone());
        // SAFETY: `source` and `stream` are valid by the contract of `new`, and the leaked clone keeps the `size` bytes
        // at `address` mapped.
        unsafe {
            let status =
                call_driver(cuMemHostRegister_v2, words![address, size, CU_MEMHOSTREGISTER_PORTABLE])?;
            matches!(status, Status::SUCCESS | Status::HOST_MEMORY_ALREADY_REGISTERED).then_some(())?;
            query_driver(cuMemcpyDtoHAsync_v2, words![address, source, len, stream])
        }
    }

    fn wait_for_stream(&self, stream: u64, timeout: Option<Duration>, is_capturing: bool) -> Option<Status> {
        let max_duration = timeout.unwrap_or(DEFAULT_WAIT_TIMEOUT);
        if SETTINGS.model_config.is_some() {
            return Session::get().get_model()?.wait_until_executed(
                stream,
                get_current_thread(),
                max_duration,
            );
        }
        let mut capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: `stream` is valid by the contract of `new`, and the capture mode is an `int`.
        unsafe {
            let mut exchange_capture_mode = || {
                is_capturing
                    .then(|| query_driver(cuThreadExchangeStreamCaptureMode, words![&mut capture_mode]))
            };
            let synchronize_stream = || {
                let may_synchronize =
                    timeout.is_none() || call_driver(cuStreamQuery, words![stream])? != Status::NOT_READY;
                may_synchronize.then(|| call_driver(cuStreamSynchronize, words![stream]))?
            };
            exchange_capture_mode();
            let status = match wait_with_event(stream, max_duration) {
                Some(EventWait::Finished(status)) => Some(status),
                Some(EventWait::TimedOut) => None,
                // No event can be recorded after a device fault, or in another context's stream.
                None => synchronize_stream(),
            };
            exchange_capture_mode();
            status
        }
    }

    fn read_completed_writes(&self, memory: &HostMemory, reader: &mut dyn FnMut(&[u8])) {
        match SETTINGS.model_config.as_ref().and_then(|_| Session::get().get_model()) {
            Some(model) => model.read_completed_writes(memory).into_iter().for_each(|bytes| reader(&bytes)),
            None => memory.read(reader),
        }
    }

    fn take_device_output(&self) -> Vec<u8> {
        match SETTINGS.model_config.as_ref().and_then(|_| Session::get().get_model()) {
            Some(model) => model.take_device_output(),
            None => device_output::take_device_output(),
        }
    }

    fn enqueue_stream_marker(&self, stream: u64) {
        extern "C" fn do_nothing(_user_data: u64) {}
        let function = cuLaunchHostFunc.function();
        if let Some((callee, recorder)) = find_callee(function).zip(Session::get().get_recorder()) {
            let arguments = [stream, do_nothing as *const () as u64, 0];
            // SAFETY: `stream` is valid by the contract of `new`, and `do_nothing` ignores its user data.
            unsafe {
                let mut frame = Frame::from_words(&arguments);
                recorder.record_call(&mut InterceptedCall::new(function, &mut frame, callee, Caller::Cutape));
            }
        }
    }
}
