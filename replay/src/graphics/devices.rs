//! The devices of a graphics API, and the contexts that are created for one. Device 0 drives the display.

use cutape_api::{Status, Value};
use cutape_args::DriverGraphicsDevicesQuery;
use cutape_control::graphics::{DIRECT3D_ADAPTER, DIRECT3D_DEVICE};
use cutape_tracker::{ensure, ensure_valid};

use crate::{
    driver::contexts::validate_creation,
    error::ModelResult,
    handler::{handlers, set_output},
};

const DISPLAY_ORDINAL: i32 = 0;

handlers! {
    with_opengl;
    CuGlInit, Context => |state, _, gl| state.graphics.check_opengl_context(gl);
    DriverGraphicsDevicesQuery, Driver => |state, call, gl| {
        // `which` is a `CUGLDeviceList` or its Direct3D equivalent.
        ensure_valid!((1..=3).contains(&call.which()), "`which` is {}; the range is 1..=3", call.which());
        call.direct3d().map_or_else(|| state.graphics.check_opengl_context(gl), validate_direct3d_device)?;
        write_device_list(call)
    };
    CuGlCtxCreateV2, Device => |state, call, gl| {
        let flags = call.flags();
        state.devices.get(call.device())?;
        state.graphics.check_opengl_context(gl)?;
        validate_creation(&state.devices, call.device(), flags)?;
        state.context_settings.create_context(&mut state.tracker.symbols, call.context_mut(), flags).map(drop)
    };
    DriverDirect3dDeviceQuery, Driver => |_, call, _| {
        let adapter = call.adapter();
        let is_valid = adapter.text().is_some() || *adapter == Value::Unknown(DIRECT3D_ADAPTER);
        ensure_valid!(is_valid, "`adapter` is neither a name nor the mock Direct3D adapter");
        set_output!(call.set_device(DISPLAY_ORDINAL))
    };
    DriverDirect3dContextCreation, Device => |state, call, _| {
        validate_direct3d_device(call.direct3d())?;
        // `device` is an input of the `CtxCreateOnDevice` functions, and an output of the others.
        if *call.raw_device() == Value::Unset {
            call.set_device(DISPLAY_ORDINAL);
        }
        let flags = call.flags();
        validate_creation(&state.devices, call.device(), flags)?;
        let context =
            state.context_settings.create_context(&mut state.tracker.symbols, call.context_mut(), flags)?;
        state.context_settings.enable_direct3d(context);
        Ok(())
    };
    DriverDirect3dDeviceGetter, Context => |state, call, _| {
        let context = state.tracker.contexts.get_usable(call.thread)?;
        let has_direct3d = state.context_settings.has_direct3d(context);
        ensure!(has_direct3d, Status::INVALID_GRAPHICS_CONTEXT, "{context} was not created for Direct3D");
        set_output!(call.set_direct3d(Value::Unknown(DIRECT3D_DEVICE)))
    };
}

fn validate_direct3d_device(pointer: &Value) -> ModelResult {
    ensure_valid!(*pointer == Value::Unknown(DIRECT3D_DEVICE), "`direct3d` is not the mock Direct3D device");
    Ok(())
}

fn write_device_list(call: &mut DriverGraphicsDevicesQuery) -> ModelResult {
    set_output!(call.set_count(1))?;
    if call.room() == 0 { Ok(()) } else { set_output!(call.set_devices(Value::from_iter([DISPLAY_ORDINAL]))) }
}
