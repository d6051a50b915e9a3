//! Plans a kernel launch as a compute operation. The order of the key fields is part of every cache key.

use std::sync::Arc;

use cutape_api::{AttributeLookup, HandleId, Hash, Status, Value, constants::FUNCTION_ATTRIBUTE};
use cutape_ptx::{Image, Kernel, PointerUse, VariableUse};

use super::{Op, Plan, PlanError, Planner};
use crate::{
    Launch, LaunchConfig, Rejection,
    command::LaunchCommand,
    lineage::{
        addresses,
        compute_op::ComputeOp,
        key::{KeyComponent, KeyField, Label},
    },
    reject,
};

/// The maximum number of variables that are separate inputs of a kernel with no PTX.
const MAX_UNGROUPED_VARIABLES: usize = 16;

impl Planner<'_> {
    pub(super) fn plan_launch(&mut self, launch: &LaunchCommand) -> Result<Plan, PlanError> {
        let queue = self.resolve_stream(launch.stream)?;
        let reject_kernel = || Rejection::from_handle("kernel", launch.function);
        let function = launch.function.ok_or_else(reject_kernel)?;
        let module_handle = self.modules.get_kernel_handle(function).ok_or_else(reject_kernel)?.module;
        let module = module_handle.and_then(|handle| self.modules.get_module(handle));
        let (Some(module_handle), Some(module), Some(image)) =
            (module_handle, module, module.and_then(|module| module.image.clone()))
        else {
            return Err(PlanError::Unsupported("a kernel from an image that it cannot parse"));
        };
        let kernel = self.modules.get_kernel(function).ok_or_else(reject_kernel)?.clone();
        let (Some(params), Value::List(arguments)) = (&kernel.params, launch.arguments) else {
            let size = kernel.params.iter().flatten().last().map_or(0, |last| last.offset + last.size);
            match launch.arguments {
                Value::Unset => reject!(
                    Status::LAUNCH_OUT_OF_RESOURCES,
                    "the argument buffer in `extra` is larger than the kernel's {size} parameter bytes"
                ),
                _ => reject!(
                    Status::INVALID_VALUE,
                    "exactly one of `params` and `extra` must supply the kernel's {size} parameter bytes"
                ),
            }
        };
        let is_null = matches!(arguments.last(), Some(Value::Null));
        if is_null || arguments.len() < params.len() {
            return Err(PlanError::MissingArgument {
                index: arguments.len() - usize::from(is_null),
                is_null,
                kernel,
            });
        }
        if kernel.literal_addresses.iter().any(|raw| self.symbols.resolve_address(*raw).is_some()) {
            return Err(PlanError::Unsupported("a kernel that has a literal address in its code"));
        }

        // The operation is built in its final heap location, because it is large.
        let mut shared_op = Arc::new(ComputeOp::default());
        let op = Arc::get_mut(&mut shared_op).expect("`shared_op` has not been cloned");
        (op.writes_through_loaded_pointer, op.stores_loaded_value) =
            (kernel.writes_through_loaded_pointer, kernel.stores_loaded_value);
        op.context = Some(self.streams.get_context(queue));
        op.fields = Vec::with_capacity(5 + arguments.len());
        let mut add_field =
            |label, component| op.fields.push(KeyField { label: Label::Param(label), component });
        add_field("the kernel's code", KeyComponent::Digest(Hash(kernel.fingerprint)));
        add_field("the grid", KeyComponent::Extent(launch.config.grid));
        add_field("the block", KeyComponent::Extent(launch.config.block));
        add_field("the dynamic shared memory", KeyComponent::untyped(launch.config.shared_size.into()));
        let pointer_free_count = op.fields.len();
        op.fields.extend(module.jit_options.clone());
        let function = self.modules.canonicalize(function);
        self.add_attributes(op, launch, function)?;
        for (index, (argument, param)) in arguments.iter().zip(params).enumerate() {
            let field = KeyField {
                label: Label::Argument(index),
                component: KeyComponent::untyped(argument.clone()),
            };
            // An unaligned pointer spans two of the analyzed words, so its usage is unknown.
            op.add_input(field, |offset| {
                param
                    .word_uses
                    .get(offset as usize / 8)
                    .filter(|_| offset % 8 == 0)
                    .map_or(PointerUse::ANY, |usage| *usage)
            });
        }
        self.add_variables(op, module_handle, &image, &kernel)?;
        self.add_samplers(op);
        if kernel.has_hidden_state {
            let heap = self.modules.get_or_create_heap(op.context, self.memory);
            op.add_input(KeyField::untyped("the device heap", heap.with_offset(0).into()), |_| {
                PointerUse::ANY
            });
        }
        addresses::refine_stored_addresses(op, &image, &kernel, self.memory);
        self.kernel_addresses.add_returned_inputs(op, &kernel, image.has_ptx(), self.memory);
        op.fields[pointer_free_count..].iter().try_for_each(KeyField::check_known)?;
        let required_cluster = LaunchConfig::get_required_cluster(&kernel, self.descriptors, function);
        let config = launch.config.resolve_cluster(&kernel, required_cluster);
        op.launch = Some(Launch { image, kernel, config, is_cooperative: launch.attributes.is_cooperative });
        self.streams.check_usable(queue)?;
        self.plan_op(queue, Op::Compute(shared_op), false)
    }

    /// Adds the attributes of `launch` and of `function` that the kernel can observe.
    #[inline]
    fn add_attributes(
        &self,
        op: &mut ComputeOp,
        launch: &LaunchCommand,
        function: HandleId,
    ) -> Result<(), PlanError> {
        launch.attributes.check_supported()?;
        for &(name, value) in &launch.attributes.cluster_dimensions {
            op.fields.push(KeyField::untyped(name, value.clone()));
        }
        op.fields
            .extend(launch.attributes.is_cooperative.then(|| KeyField::untyped("cooperative", true.into())));
        if self.descriptors.contains(function) {
            for (_, name) in
                FUNCTION_ATTRIBUTE.members.iter().filter(|(_, name)| name.contains("REQUIRED_CLUSTER"))
            {
                let value =
                    self.descriptors.get_attribute(function, name).filter(|value| **value != Value::Unset);
                op.fields.extend(value.map(|value| KeyField::untyped(name, value.clone())));
            }
        }
        Ok(())
    }

    /// Adds the variables of `module` that `kernel` may access.
    #[inline]
    fn add_variables(
        &mut self,
        op: &mut ComputeOp,
        module: HandleId,
        image: &Image,
        kernel: &Kernel,
    ) -> Result<(), PlanError> {
        // A kernel with no PTX may write every variable, and C++ libraries declare hundreds.
        let can_be_grouped = |variable_use: &&VariableUse| {
            let variable = &image.variables()[variable_use.index];
            kernel.static_shared_size.is_none() && !variable.is_constant && !variable.is_managed
        };
        let is_grouped =
            kernel.variables.iter().filter(can_be_grouped).nth(MAX_UNGROUPED_VARIABLES).is_some();
        if is_grouped {
            let indices =
                kernel.variables.iter().filter(can_be_grouped).map(|variable_use| variable_use.index);
            let group = self.modules.get_or_create_variable_group(
                module,
                indices,
                op.context,
                self.memory,
                self.call.site,
            );
            let address = group.ok_or_else(|| Rejection::from_handle("module", Some(module)))?.with_offset(0);
            op.add_input(KeyField::untyped("the module's variables", address.into()), |_| PointerUse::ANY);
        }
        for VariableUse { index, usage } in
            kernel.variables.iter().filter(|variable_use| !(is_grouped && can_be_grouped(variable_use)))
        {
            let variable = &image.variables()[*index];
            let allocation =
                self.modules.get_or_create_variable(module, *index, op.context, self.memory, self.call.site);
            let allocation = allocation.ok_or_else(|| match variable.is_managed {
                true => {
                    PlanError::Unsupported("a managed variable whose address the program has not requested")
                }
                false => Rejection::from_handle("module", Some(module)).into(),
            })?;
            let (label, component) = (
                Label::Variable(variable.name.as_str().into()),
                KeyComponent::untyped(allocation.with_offset(0).into()),
            );
            let usage = PointerUse {
                is_written_through: usage.is_written_through && !variable.is_constant,
                ..*usage
            };
            op.add_input(KeyField { label, component }, |_| usage);
        }
        Ok(())
    }

    /// Adds every texture object and surface object of the context, because a kernel receives them as plain numbers.
    #[inline]
    fn add_samplers(&self, op: &mut ComputeOp) {
        for (&(_, is_surface, number), sampler) in
            self.arrays.samplers.range((op.context, false, 0)..=(op.context, true, u64::MAX))
        {
            let shape = sampler.array_shape.map(|shape| Value::from_iter(shape.to_fields()));
            let description = [number.into(), is_surface.into(), shape.into()]
                .into_iter()
                .chain(sampler.descriptors.clone());
            op.fields.push(KeyField::untyped("a texture or surface", Value::List(description.collect())));
            for allocation in sampler.iter_allocations().filter(|id| self.memory.get(*id).is_some()) {
                let field =
                    KeyField::untyped("a texture's or surface's memory", allocation.with_offset(0).into());
                op.add_input(field, |_| PointerUse { is_written_through: is_surface, is_stored: false });
            }
        }
    }
}
