//! A call in progress, and the interfaces through which the recorder and the model use it.

use std::{io, path::PathBuf, sync::Arc};

use cutape_api::{Call, Function, HandleKind, Include, Len, ParamType, Returns, Semantics, Status, Value};
use cutape_args::{CallView, ProgramDestruction};
use cutape_recorder::{ForwardCall, HostFunction, RawQuery};
use cutape_replay::{EmulateCall, Model, graphics::OpenGl};
use cutape_trace::describe_includes;
use cutape_tracker::{DecodeCall, PlanError, SymbolTable, Tracker};

use super::{
    ArgPtr, Frame, ParamSelector,
    decode::Decoder,
    encode::encode_outputs,
    frame,
    handle::write_handle,
    host_function, intern_bytes,
    output_ids::{assign_context_id, assign_output_ids},
    proc_address::Lookup,
};
use crate::{
    dispatch::{get_current_thread, run_nested},
    loader::{definitions, interpose::capture_opened_paths},
    native::{nvrtc, opengl::CurrentContext},
    padding::{self, DriverCall},
    session::Session,
    settings::SETTINGS,
};

/// The implementation that handles a call.
#[derive(Clone, Copy)]
pub enum Callee {
    /// The address of the real definition.
    Real(usize),
    Model(&'static Model),
}

/// The origin of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Program,
    /// One of NVIDIA's libraries, inside a call that the program made.
    Library,
    Cutape,
}

/// The state that a callee returns to its caller.
#[derive(Clone, Copy)]
pub struct CallResult {
    /// The value of `rax`.
    pub value: u64,
    pub errno: i32,
}

pub struct InterceptedCall<'a> {
    function: &'static Function,
    frame: &'a mut Frame,
    callee: Callee,
    caller: Caller,
    /// `None` until [`Self::invoke`] returns.
    pub result: Option<CallResult>,
    /// Whether the status comes from fault injection, and not from the callee.
    pub is_injected: bool,
    /// The address of the string that the model returned, for a function that returns one.
    returned_text: Option<u64>,
    /// The value of a [`Len::Queried`] output length.
    queried_len: u64,
    /// The files that the real NVRTC tried to open.
    opened_paths: Vec<PathBuf>,
    /// The files that a replayed compilation had read.
    replayed_includes: Vec<Include>,
    overruns_padded_allocation: bool,
    /// The number that the model has given to the call, or 0.
    model_call_number: u64,
}

impl<'a> InterceptedCall<'a> {
    /// # Safety
    /// - `frame` must hold a valid call of `function`, and a real `callee` must be a definition of `function`.
    /// - The methods of [`DecodeCall`], [`ForwardCall`] and [`EmulateCall`] are not `unsafe`, so the caller must
    ///   pass the result only to the recorder or the model. Those pass each method the `Call` that `decode`
    ///   returned, with outputs that fit their declarations, and only handles from `create_native_program`.
    pub unsafe fn new(
        function: &'static Function,
        frame: &'a mut Frame,
        callee: Callee,
        caller: Caller,
    ) -> Self {
        Self {
            function,
            frame,
            callee,
            caller,
            result: None,
            is_injected: false,
            returned_text: None,
            queried_len: 0,
            opened_paths: Vec::new(),
            replayed_includes: Vec::new(),
            overruns_padded_allocation: false,
            model_call_number: 0,
        }
    }

    pub fn function(&self) -> &'static Function {
        self.function
    }

    /// Returns a pointer to the selected argument, if the function declares that parameter.
    pub fn find_argument<V: CallView>(&self, selector: impl ParamSelector<V>) -> Option<ArgPtr<'_>> {
        self.frame.find_argument(self.function, selector)
    }

    /// Returns the status, for a function that returns one. Before `invoke`, it is the library's internal error.
    pub fn get_status(&self) -> Status {
        self.result.map_or(self.function.library.internal_error(), |result| Status(result.value as i32))
    }

    pub fn replace_status(&mut self, status: Status) {
        self.result = self.result.map(|result| CallResult { value: status.0 as u64, ..result });
    }

    fn create_decoder<'t>(&self, tracker: &'t Tracker) -> Decoder<'t> {
        let is_nested = self.caller == Caller::Library;
        Decoder { function: self.function, tracker, is_nested, queried_len: self.queried_len }
    }

    /// Makes the call, unless a fault is injected, and stores its [`CallResult`].
    pub fn invoke(&mut self) -> Status {
        let injected_status = (self.caller == Caller::Program)
            .then(|| Session::get().injector.inject_failure(self.function))
            .flatten();
        self.is_injected = injected_status.is_some();
        let value = match self.callee {
            Callee::Real(_) if let Some(status) = injected_status => status.0 as u64,
            Callee::Real(_) if self.overruns_padded_allocation => Status::INVALID_VALUE.0 as u64,
            Callee::Real(definition) if padding::affects_function(self.function) => {
                // SAFETY: by the contract of `new`.
                let mut call = unsafe { DriverCall::new(self.function, self.frame, definition, self.caller) };
                run_nested(|| Session::get().padding.forward_call(&mut call)).0 as u64
            }
            // SAFETY: by the contract of `new`.
            Callee::Real(definition) => run_nested(|| unsafe { self.frame.call(self.function, definition) }),
            Callee::Model(model) => match (model.handle_call(self, injected_status), self.function.returns) {
                (_, Returns::Text) => self.returned_text.unwrap_or_else(|| intern_bytes(b"")),
                (status, _) if self.is_injected => status.0 as u64,
                (status, _) => self.complete_undeclared_lookup(status).0 as u64,
            },
        };
        self.result =
            Some(CallResult { value, errno: io::Error::last_os_error().raw_os_error().unwrap_or(0) });
        let returns_integer = matches!(self.function.returns, Returns::Status | Returns::Number);
        if returns_integer { Status(value as i32) } else { Status::SUCCESS }
    }

    /// Returns the length of a [`Len::Queried`] output, by calling the function that the declaration names. That
    /// function takes the arguments that precede the output, and a pointer to the length.
    fn query_output_len(&self) -> Option<u64> {
        let (output_index, query_name) =
            self.function.params().iter().enumerate().find_map(|(index, param)| match param.ty {
                ParamType::Out(
                    ParamType::PlainBytes(Len::Queried(name)) | ParamType::List(_, Len::Queried(name)),
                ) => Some((index, *name)),
                _ => None,
            })?;
        let query = cutape_api::find_function(query_name)?;
        let callee = match self.callee {
            Callee::Real(definition) => Callee::Real(definitions::find_in_same_library(definition, query)?),
            model => model,
        };
        let mut len = 0_u64;
        let arguments = [&self.frame.integer_registers[..output_index], &[&raw mut len as u64]].concat();
        // SAFETY: the leading arguments are those of this valid call, and `len` can hold any integer output.
        unsafe {
            InterceptedCall::new(query, &mut Frame::from_words(&arguments), callee, Caller::Cutape).invoke()
        };
        Some(len)
    }

    /// Returns the final status for the model's `status`. The model knows only the functions in the table, so a
    /// `cuGetProcAddress` for an undeclared function is completed here.
    fn complete_undeclared_lookup(&self, status: Status) -> Status {
        let is_completed = matches!(status, Status::SUCCESS | Status::NOT_FOUND)
            // SAFETY: by the contract of `new`, and the model has returned.
            && unsafe { Lookup::decode(self.function, self.frame) }.is_some_and(|lookup| lookup.write_undeclared_stub());
        if is_completed { Status::SUCCESS } else { status }
    }
}

impl DecodeCall for InterceptedCall<'_> {
    fn decode(&self, tracker: &Tracker, args_buffer: Vec<Value>) -> Call {
        let get_pointer = self.frame.locate_arguments(self.function);
        // SAFETY: by the contract of `new`.
        let args = unsafe {
            self.create_decoder(tracker).decode_inputs(self.function.params(), get_pointer, args_buffer)
        };
        Call {
            is_nested: self.caller == Caller::Library,
            ..Call::new(self.function, get_current_thread(), args)
        }
    }

    fn log_completed_call(&self, call: &Call) {
        // If the recorder forwards to the model, both report the call, and the model is first.
        if self.is_logged() && !(matches!(self.callee, Callee::Model(_)) && self.result.is_some()) {
            Session::get().journal.lock().append_call(call);
        }
    }

    fn get_host_function(&self) -> HostFunction {
        // SAFETY: by the contract of `new`; the recorder and the model first check for a null host function.
        unsafe { host_function::read_host_function(self.function, self.frame) }
    }
}

impl ForwardCall for InterceptedCall<'_> {
    fn replace_host_function(&mut self, replacement: HostFunction, is_called_once: bool) {
        // SAFETY: by the contract of `new`; the recorder clears `is_called_once` for a host function in a graph.
        unsafe {
            host_function::replace_host_function(self.function, self.frame, replacement, is_called_once)
        }
    }

    fn forward(&mut self, plan_error: Option<&PlanError>) -> Status {
        self.overruns_padded_allocation =
            plan_error.is_some_and(|error| Session::get().padding.is_overrun(error));
        let status;
        if self.function.semantics == Semantics::Compile {
            (status, self.opened_paths) = capture_opened_paths(|| self.invoke());
        } else {
            status = self.invoke();
        }
        if status == Status::SUCCESS && self.function.semantics == Semantics::RecordedQuery {
            self.queried_len = self.query_output_len().unwrap_or(0);
        } else if status == Status::SUCCESS && matches!(self.callee, Callee::Real(_)) {
            // SAFETY: by the contract of `new`, and the real driver has returned success.
            unsafe { Lookup::decode(self.function, self.frame).inspect(|lookup| lookup.wrap_result()) };
        }
        status
    }

    fn get_model_call_number(&self) -> u64 {
        self.model_call_number
    }

    fn is_simple_query(&self) -> bool {
        // Under the test harness, every call must reach the journal. The model logs a query itself.
        frame::is_simple_query(self.function)
            && (!SETTINGS.is_test || matches!(self.callee, Callee::Model(_)))
    }

    fn to_raw_query(&self, status: Status) -> RawQuery {
        let (mut words, get_pointer) = ([0; 6], self.frame.locate_arguments(self.function));
        for (index, (word, param)) in words.iter_mut().zip(self.function.params()).enumerate() {
            // SAFETY: by the contract of `new`; each value is read with its declared size, and an output only
            // after success.
            *word = unsafe {
                match param.ty {
                    ParamType::Out(target_type) => {
                        get_pointer(index).read_pointer().map_or(u64::MAX, |output| {
                            if status == Status::SUCCESS {
                                output.read_uint(target_type.get_layout().0)
                            } else {
                                0
                            }
                        })
                    }
                    ty => get_pointer(index).read_uint(ty.get_layout().0),
                }
            };
        }
        RawQuery {
            function_index: self.function.index,
            is_nested: self.caller == Caller::Library,
            words,
            status,
        }
    }

    fn decode_outputs(&self, call: &mut Call, tracker: &mut Tracker) {
        if frame::has_outputs(self.function) {
            // SAFETY: by the contract of `new`, `call` was decoded from this frame, and the callee has returned.
            unsafe {
                self.create_decoder(tracker).decode_outputs(call, self.frame.locate_arguments(self.function));
                assign_output_ids(call, tracker);
            }
        }
        assign_context_id(call, &mut tracker.symbols);
        if self.function.semantics == Semantics::Compile {
            call.includes =
                [describe_includes(call, &self.opened_paths), self.replayed_includes.clone()].concat();
        }
    }
}

impl EmulateCall for InterceptedCall<'_> {
    fn encode(&mut self, call: &Call, symbols: &SymbolTable) {
        if frame::has_outputs(self.function) {
            // SAFETY: by the contract of `new`.
            unsafe { encode_outputs(call, self.frame.locate_arguments(self.function), symbols) };
        }
        // The model appends a returned string to the arguments.
        let returned_text = call.args.get(self.function.params().len()).and_then(Value::text);
        self.returned_text = returned_text.map(|text| intern_bytes(text.as_bytes()));
        if self.function.semantics == Semantics::Destroy
            && call.succeeded()
            && let Some(argument) = self.find_argument(ProgramDestruction::program_type)
        {
            // SAFETY: `nvrtcDestroyProgram` takes a pointer to the handle, and sets the handle to null.
            unsafe {
                argument
                    .read_pointer()
                    .inspect(|handle| write_handle(*handle, HandleKind::Program.repr(), None))
            };
        }
    }

    fn set_call_number(&mut self, number: u64) {
        self.model_call_number = number;
    }

    fn is_from_program(&self) -> bool {
        self.caller != Caller::Cutape
    }

    fn is_logged(&self) -> bool {
        SETTINGS.is_test && self.caller == Caller::Program
    }

    fn get_opengl_context(&self) -> Option<Box<dyn OpenGl>> {
        Some(Box::new(CurrentContext::find()?))
    }

    fn create_native_program(&self, creation: &Call, name_expressions: &[Arc<str>]) -> Option<u64> {
        nvrtc::create_program(creation, name_expressions)
    }

    fn compile_for_ptx(&self, creation: &Call, name_expressions: &[Arc<str>], compilation: &Call) {
        nvrtc::compile_for_ptx(creation, name_expressions, compilation);
    }

    fn destroy_native_program(&self, program: u64) {
        // SAFETY: by the contract of `new`; the model destroys each program once.
        unsafe { nvrtc::destroy_program(program) }
    }

    fn forward_to_compiler(&mut self, program: Option<u64>) -> Option<Status> {
        // SAFETY: by the contract of `new`.
        unsafe { nvrtc::forward_call(self.function, self.frame, program) }
    }

    fn record_includes(&mut self, includes: &[Include]) {
        self.replayed_includes = includes.to_vec();
    }
}
