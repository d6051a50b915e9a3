//! A single pass over a function, in program order, that tracks products to their uses.

use foldhash::{HashMap, HashSet};

use super::ProductTerm;
use super::flow::{BlockBoundary, get_register_index, is_constant_foldable};
use cutape_ptx::syntax::{Function, Instruction, InstructionForm, Opcode, Operand, Space, Symbol};

#[derive(Clone, Copy)]
struct Product {
    instruction_index: usize,
    negated: bool,
    /// Whether a factor needs no register, which lets `ptxas` fuse the product into a sum in another basic
    /// block.
    can_cross_blocks: bool,
    is_square: bool,
    /// Whether every value from the multiplication to this one is read exactly once.
    is_single_use: bool,
    is_duplicated: bool,
}

/// The abstract value of a register, as `ptxas` can determine it.
#[derive(Clone, Copy)]
enum AbstractValue {
    Product(Product),
    /// A compile-time constant. The number is `None` if it is an integer or was folded from other constants.
    Literal(Option<f64>),
    /// A value at a constant address in constant memory, such as a kernel parameter.
    ConstantMemory,
    /// The value of the register with this index, which is written only once.
    SingleAssignment(usize),
    Unknown,
}

impl AbstractValue {
    fn is_constant(self) -> bool {
        matches!(self, Self::Literal(_) | Self::ConstantMemory)
    }

    fn negate_if(self, negates: bool) -> Self {
        match self {
            Self::Product(product) => {
                Self::Product(Product { negated: product.negated != negates, ..product })
            }
            Self::Literal(number) if negates => Self::Literal(number.map(|number| -number)),
            Self::SingleAssignment(_) if negates => Self::Unknown,
            _ => self,
        }
    }

    /// Returns `Some(true)` for the literal -1, `Some(false)` for 1, and otherwise `None`.
    fn get_unit_sign(self) -> Option<bool> {
        if let Self::Literal(Some(number @ (1.0 | -1.0))) = self { Some(number < 0.0) } else { None }
    }
}

/// The result of a scan. Every `usize` is an instruction index.
#[derive(Default)]
pub struct ScanResult {
    pub sums: Vec<(usize, [Option<ProductTerm>; 2])>,
    /// The products that have a use other than a fusible sum, and so must be rounded.
    pub rounded_products: HashSet<usize>,
    pub constant_folded: HashSet<usize>,
}

/// The state of a scan. The maps and sets are keyed by register index.
pub struct ProductScan<'f> {
    function: &'f Function,
    is_kernel: bool,
    write_counts: Vec<usize>,
    /// The values that were written in the current basic block, or carried into it by fallthrough.
    block_values: HashMap<usize, AbstractValue>,
    /// The values that are valid in every later basic block, because their registers are written only once.
    global_values: HashMap<usize, AbstractValue>,
    /// The registers that are read where their defining instruction is unknown.
    live_in_registers: HashSet<usize>,
    /// The `(register, instruction index)` of each product that a register held at the end of a basic block.
    live_out_products: Vec<(usize, usize)>,
    result: ScanResult,
}

fn get_float_type(form: &InstructionForm) -> Option<&str> {
    form.modifiers.last().map(|ty| &**ty).filter(|ty| ty.starts_with(".f") || ty.starts_with(".bf"))
}

fn has_only_modifiers(form: &InstructionForm, allowed: &[&str]) -> bool {
    get_float_type(form).is_some_and(|ty| {
        form.modifiers.iter().all(|modifier| **modifier == *ty || allowed.contains(&&**modifier))
    })
}

impl<'f> ProductScan<'f> {
    pub fn new(
        function: &'f Function,
        is_kernel: bool,
        write_counts: Vec<usize>,
        result_registers: impl Iterator<Item = usize>,
    ) -> Self {
        let (block_values, global_values, live_out_products, result) = Default::default();
        Self {
            function,
            is_kernel,
            write_counts,
            block_values,
            global_values,
            live_in_registers: result_registers.collect(),
            live_out_products,
            result,
        }
    }

    fn get_form(&self, instruction_index: usize) -> &'f InstructionForm {
        &self.function.forms[self.function.instructions[instruction_index].form]
    }

    fn get_register_value(&self, register: usize) -> Option<AbstractValue> {
        self.block_values.get(&register).or(self.global_values.get(&register)).copied()
    }

    fn evaluate_operand(&self, operand: &Operand) -> AbstractValue {
        match *operand {
            Operand::Constant(constant) => {
                AbstractValue::Literal(constant.as_integer().is_none().then(|| constant.to_f64()))
            }
            Operand::Symbol(Symbol::Register(index)) => match self.get_register_value(index) {
                None | Some(AbstractValue::Unknown) if self.write_counts[index] == 1 => {
                    AbstractValue::SingleAssignment(index)
                }
                known => known.unwrap_or(AbstractValue::Unknown),
            },
            _ => AbstractValue::Unknown,
        }
    }

    pub fn end_block(&mut self, boundary: BlockBoundary) {
        for (register, value) in std::mem::take(&mut self.block_values) {
            let AbstractValue::Product(product) = value else { continue };
            self.live_out_products
                .extend((!product.is_duplicated).then_some((register, product.instruction_index)));
            let is_carried = product.can_cross_blocks && self.write_counts[register] > 1;
            self.block_values
                .extend((is_carried && boundary == BlockBoundary::Fallthrough).then_some((register, value)));
        }
    }

    /// If `form` only forwards one operand, returns that operand's index and whether it is negated.
    fn get_forwarded_operand(
        &self,
        form: &InstructionForm,
        values: &[AbstractValue],
    ) -> Option<(usize, bool)> {
        let is_exact = has_only_modifiers(form, &[".ftz", ".rn", ".approx", ".full"]);
        let (operand, negates) = match (form.opcode, values) {
            (Opcode::Mov, [_]) => (0, false),
            (Opcode::Cvt, [_]) if has_only_modifiers(form, &[".ftz"]) => (0, false),
            (Opcode::Neg, [_]) if is_exact => (0, true),
            (Opcode::Abs, [AbstractValue::ConstantMemory]) => (0, false),
            (Opcode::Abs, [AbstractValue::Product(product)])
                if product.is_square && form.has_modifier(".f32") =>
            {
                (0, product.negated)
            }
            (Opcode::Mul, [a, b]) if is_exact => {
                b.get_unit_sign().map(|sign| (0, sign)).or(a.get_unit_sign().map(|sign| (1, sign)))?
            }
            (Opcode::Div, [_, b]) if is_exact && !form.has_modifier(".rn") => (0, b.get_unit_sign()?),
            _ => return None,
        };
        if negates && form.has_modifier(".rn") {
            return None;
        }
        let adds_flush = |product: Product| {
            form.has_modifier(".ftz") && !self.get_form(product.instruction_index).has_modifier(".ftz")
        };
        (!matches!(values[operand], AbstractValue::Product(product) if adds_flush(product)))
            .then_some((operand, negates))
    }

    /// Returns the abstract result of an instruction that does not forward an operand.
    fn evaluate_instruction(&self, instruction_index: usize, values: &[AbstractValue]) -> AbstractValue {
        let (form, operands) =
            (self.get_form(instruction_index), &self.function.instructions[instruction_index].operands);
        let make_product = |can_cross_blocks, is_square| {
            AbstractValue::Product(Product {
                instruction_index,
                negated: false,
                can_cross_blocks,
                is_square,
                is_single_use: true,
                is_duplicated: false,
            })
        };
        let is_approximate =
            form.has_modifier(".f32") && (form.has_modifier(".approx") || form.has_modifier(".full"));
        match (form.opcode, values, &operands[1..]) {
            (Opcode::Ld, _, [Operand::Address { base: Some(base), .. }]) => {
                let is_param = self.is_kernel && self.function.params.contains(base);
                let is_variable = !matches!(base, Symbol::Register(_));
                if is_param || is_variable && form.spaces().eq([Space::Const]) {
                    AbstractValue::ConstantMemory
                } else {
                    AbstractValue::Unknown
                }
            }
            _ if is_constant_foldable(form)
                && values.iter().all(|value| matches!(value, AbstractValue::Literal(_))) =>
            {
                AbstractValue::Literal(None)
            }
            (Opcode::Mul, [a, b], [left, right]) if has_only_modifiers(form, &[".ftz"]) => {
                use AbstractValue::SingleAssignment;
                let is_square =
                    left == right || matches!((a, b), (SingleAssignment(a), SingleAssignment(b)) if a == b);
                make_product(a.is_constant() || b.is_constant(), is_square)
            }
            // `div.approx.ftz` is the only division that does not scale its dividend.
            (Opcode::Div, [a, b], _) if form.has_modifier(".approx") && form.has_modifier(".ftz") => {
                match a.get_unit_sign() {
                    Some(_) => AbstractValue::Unknown,
                    None => make_product(a.is_constant() || matches!(b, AbstractValue::Literal(_)), false),
                }
            }
            (Opcode::Div, [_, b], _) if is_approximate => {
                make_product(matches!(b, AbstractValue::Literal(_)), false)
            }
            (Opcode::Rcp, ..) if is_approximate && !form.has_modifier(".ftz") => make_product(false, false),
            _ => AbstractValue::Unknown,
        }
    }

    pub fn visit_instruction(
        &mut self,
        instruction_index: usize,
        reads: &[usize],
        writes: &[usize],
        use_count: usize,
    ) {
        let (Instruction { guard, operands, .. }, form) =
            (&self.function.instructions[instruction_index], self.get_form(instruction_index));
        let values: Vec<_> = operands.iter().skip(1).map(|operand| self.evaluate_operand(operand)).collect();
        if matches!(values.last(), Some(AbstractValue::Literal(_)))
            && (form.has_modifier(".approx") || form.has_modifier(".full"))
        {
            self.result.constant_folded.insert(instruction_index);
        }
        let (mut result, mut fused_operands) = (AbstractValue::Unknown, Vec::new());
        match (guard, operands.first()) {
            (None, Some(Operand::Symbol(_))) => match self.get_forwarded_operand(form, &values) {
                Some((operand, negates)) => {
                    result = values[operand].negate_if(negates);
                    fused_operands.push(operand);
                }
                None => result = self.evaluate_instruction(instruction_index, &values),
            },
            (None, Some(Operand::Vector(_))) if form.opcode == Opcode::Ld => {
                result = self.evaluate_instruction(instruction_index, &values)
            }
            _ => {}
        }
        if let AbstractValue::Product(product) = &mut result {
            if product.is_single_use
                && matches!(form.opcode, Opcode::Neg | Opcode::Abs)
                && form.has_modifier(".ftz")
            {
                (product.can_cross_blocks, product.is_duplicated) = (true, true);
            }
            product.is_single_use &= use_count == 1;
        }
        if matches!(form.opcode, Opcode::Add | Opcode::Sub) && has_only_modifiers(form, &[".ftz", ".sat"]) {
            let get_fusion_class = |form| (get_float_type(form), form.has_modifier(".ftz"));
            let terms = [0, 1].map(|operand| match values.get(operand) {
                Some(&AbstractValue::Product(Product {
                    instruction_index: product,
                    negated,
                    is_duplicated,
                    ..
                })) if get_fusion_class(self.get_form(product)) == get_fusion_class(form) => {
                    Some(ProductTerm { product, negated, operand, is_duplicated })
                }
                _ => None,
            });
            fused_operands.extend(terms.iter().flatten().map(|term| term.operand));
            self.result.sums.push((instruction_index, terms));
        }

        let mut fused_operands: Vec<_> = fused_operands
            .into_iter()
            .filter_map(|operand| get_register_index(&operands[operand + 1]))
            .collect();
        for index in reads {
            match (
                self.get_register_value(*index),
                fused_operands.iter().position(|register| register == index),
            ) {
                (None, _) => _ = self.live_in_registers.insert(*index),
                (_, Some(position)) => _ = fused_operands.swap_remove(position),
                (Some(AbstractValue::Product(product)), _) if !product.is_duplicated => {
                    _ = self.result.rounded_products.insert(product.instruction_index)
                }
                _ => {}
            }
        }
        for &index in writes {
            let is_global = match result {
                AbstractValue::Product(product) => product.can_cross_blocks,
                other => !matches!(other, AbstractValue::Unknown),
            };
            if is_global && self.write_counts[index] == 1 {
                self.global_values.insert(index, result);
            }
            self.block_values.insert(index, result);
        }
    }

    pub fn finish(mut self) -> ScanResult {
        let escaping =
            self.live_out_products.into_iter().filter(|(index, _)| self.live_in_registers.contains(index));
        self.result.rounded_products.extend(escaping.map(|(_, product)| product));
        self.result
    }
}
