//! Presents a recorded call to the model as if a live program had made it.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use cutape_api::{Call, Include, Status, Value};
use cutape_tracker::{DecodeCall, SymbolTable, Tracker};

use crate::{graphics::OpenGl, model::EmulateCall};

pub struct ReissuedCall {
    /// The call with its inputs, until the model decodes it.
    input: Cell<Option<Call>>,
    /// The call with the model's status and outputs, once the model has handled it.
    completed: RefCell<Option<Call>>,
}

impl ReissuedCall {
    pub fn new(call: Call) -> Self {
        Self { input: Cell::new(Some(call)), completed: RefCell::default() }
    }

    pub fn into_completed_call(self) -> Call {
        self.completed.into_inner().expect("completed is Some: the model logs each call that it handles")
    }
}

impl DecodeCall for ReissuedCall {
    fn decode(&self, _: &Tracker, _: Vec<Value>) -> Call {
        self.input
            .take()
            .expect("input is Some: only a launch of machine code is decoded twice, and check skips those")
    }

    fn log_completed_call(&self, call: &Call) {
        self.completed.replace(Some(call.clone()));
    }

    fn get_host_function(&self) -> Box<dyn Fn(Status) + Send + Sync> {
        Box::new(drop)
    }
}

/// No program is running, so there is no caller memory, OpenGL context or compiler.
impl EmulateCall for ReissuedCall {
    fn is_from_program(&self) -> bool {
        false
    }

    fn is_logged(&self) -> bool {
        true
    }

    fn encode(&mut self, _: &Call, _: &SymbolTable) {}

    fn get_opengl_context(&self) -> Option<Box<dyn OpenGl>> {
        None
    }

    fn create_native_program(&self, _: &Call, _: &[Arc<str>]) -> Option<u64> {
        None
    }

    fn destroy_native_program(&self, _: u64) {}

    fn forward_to_compiler(&mut self, _: Option<u64>) -> Option<Status> {
        None
    }

    fn record_includes(&mut self, _: &[Include]) {}
}
