//! Formats the output of device `printf`. The CUDA driver does this on the host, so the rules are those of
//! the C library.

use super::Interpreter;
use crate::FaultKind;

/// The maximum field width or precision, either of which may come from an argument.
const MAX_FIELD_WIDTH: usize = 1 << 15;

struct ArgumentReader<'m, 'a> {
    interpreter: &'m mut Interpreter<'a>,
    thread: usize,
    next_address: u64,
    consumed_count: i32,
}

impl ArgumentReader<'_, '_> {
    fn read_argument(&mut self, size: u32) -> Result<u64, FaultKind> {
        let address = self.next_address.checked_next_multiple_of(size.into()).unwrap_or(self.next_address);
        (self.next_address, self.consumed_count) =
            (address.wrapping_add(size.into()), self.consumed_count + 1);
        self.interpreter.read_generic(self.thread, address, size)
    }

    /// Parses a width or a precision: decimal digits, or `*` for the next argument.
    fn parse_number(&mut self, format: &mut &[u8]) -> Result<i64, FaultKind> {
        if let Some(rest) = format.strip_prefix(b"*") {
            *format = rest;
            return Ok((self.read_argument(4)? as i32).into());
        }
        let digits = consume_prefix(format, b"0123456789").iter();
        Ok(digits
            .fold(0, |number, digit| (number * 10 + i64::from(digit - b'0')).min(MAX_FIELD_WIDTH as i64)))
    }
}

fn consume_prefix<'a>(format: &mut &'a [u8], allowed_bytes: &[u8]) -> &'a [u8] {
    let (prefix, rest) =
        format.split_at(format.iter().take_while(|byte| allowed_bytes.contains(byte)).count());
    *format = rest;
    prefix
}

/// Returns the formatted text and the number of arguments consumed.
pub fn format_printf(
    interpreter: &mut Interpreter<'_>,
    thread: usize,
    format: u64,
    next_address: u64,
) -> Result<(Vec<u8>, i32), FaultKind> {
    let format = interpreter.read_c_string(thread, format, usize::MAX)?;
    let mut arguments = ArgumentReader { interpreter, thread, next_address, consumed_count: 0 };
    let (mut format, mut text) = (&format[..], Vec::new());
    while let Some(&byte) = format.split_off_first() {
        if byte != b'%' {
            text.push(byte);
            continue;
        }
        let start = format;
        let flags = consume_prefix(&mut format, b"-+ #0");
        let width = arguments.parse_number(&mut format)?;
        let precision = if consume_prefix(&mut format, b".").is_empty() {
            -1
        } else {
            arguments.parse_number(&mut format)?
        };
        let precision = usize::try_from(precision).ok().map(|digits| digits.min(MAX_FIELD_WIDTH));
        let length = consume_prefix(&mut format, b"hlLjzt");
        let conversion = format.split_off_first().copied().unwrap_or(0);
        let spec = ConversionSpec { flags, width, precision, conversion };
        match conversion {
            b'%' => text.push(b'%'),
            b'c' => spec.write_padded(&mut text, "", &[arguments.read_argument(4)? as u8], false),
            b's' => match arguments.read_argument(8)? {
                0 => spec.write_padded(&mut text, "", b"(null)", false),
                address => spec.write_padded(
                    &mut text,
                    "",
                    &arguments.interpreter.read_c_string(thread, address, precision.unwrap_or(usize::MAX))?,
                    false,
                ),
            },
            b'p' => match arguments.read_argument(8)? {
                0 => spec.write_padded(&mut text, "", b"(nil)", false),
                address => spec.write_padded(&mut text, "0x", format!("{address:x}").as_bytes(), true),
            },
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
                let bits = [(&b""[..], 32), (b"h", 16), (b"hh", 8)]
                    .iter()
                    .find(|(name, _)| *name == length)
                    .map_or(64, |(_, bits)| *bits);
                spec.write_integer(&mut text, arguments.read_argument(bits.max(32) / 8)?, bits);
            }
            _ if b"fegaFEGA".contains(&conversion) => {
                spec.write_float(&mut text, f64::from_bits(arguments.read_argument(8)?))
            }
            _ => text.extend([b"%", &start[..start.len() - format.len()]].concat()),
        }
    }
    Ok((text, arguments.consumed_count))
}

struct ConversionSpec<'a> {
    flags: &'a [u8],
    /// A negative width aligns the field to the left.
    width: i64,
    precision: Option<usize>,
    conversion: u8,
}

impl ConversionSpec<'_> {
    fn has_flag(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn get_sign(&self, is_negative: bool) -> &'static str {
        let signs = [(is_negative, "-"), (self.has_flag(b'+'), "+"), (self.has_flag(b' '), " ")];
        signs.into_iter().find(|(is_selected, _)| *is_selected).map_or("", |(_, sign)| sign)
    }

    fn write_padded(&self, text: &mut Vec<u8>, prefix: &str, body: &[u8], may_add_zeros: bool) {
        let padding = (self.width.unsigned_abs() as usize)
            .min(MAX_FIELD_WIDTH)
            .saturating_sub(prefix.len() + body.len());
        let start = text.len();
        text.extend(if self.has_flag(b'-') || self.width < 0 {
            [prefix.as_bytes(), body, &b" ".repeat(padding)].concat()
        } else if may_add_zeros && self.has_flag(b'0') {
            [prefix.as_bytes(), &b"0".repeat(padding), body].concat()
        } else {
            [&b" ".repeat(padding), prefix.as_bytes(), body].concat()
        });
        if self.conversion.is_ascii_uppercase() {
            text[start..].make_ascii_uppercase();
        }
    }

    fn write_integer(&self, text: &mut Vec<u8>, value: u64, bits: u32) {
        let left_aligned = value << (64 - bits);
        let (signed, unsigned) = (left_aligned as i64 >> (64 - bits), left_aligned >> (64 - bits));
        let (prefix, digits) = match self.conversion {
            b'd' | b'i' => (self.get_sign(signed < 0), signed.unsigned_abs().to_string()),
            b'u' => ("", unsigned.to_string()),
            b'o' => ("", format!("{unsigned:o}")),
            _ => (if self.has_flag(b'#') && unsigned != 0 { "0x" } else { "" }, format!("{unsigned:x}")),
        };
        let digits = digits.trim_start_matches('0');
        let has_octal_prefix = self.conversion == b'o' && self.has_flag(b'#');
        let min_digits = self.precision.unwrap_or(1).max(digits.len() + usize::from(has_octal_prefix));
        self.write_padded(
            text,
            prefix,
            format!("{digits:0>min_digits$}").as_bytes(),
            self.precision.is_none(),
        );
    }

    fn write_float(&self, text: &mut Vec<u8>, value: f64) {
        let (sign, magnitude) = (self.get_sign(value.is_sign_negative()), value.abs());
        if !value.is_finite() {
            return self.write_padded(text, sign, if value.is_nan() { b"nan" } else { b"inf" }, false);
        }
        let (precision, conversion) = (self.precision.unwrap_or(6), self.conversion.to_ascii_lowercase());
        let format_scientific = |fraction_digits: usize| {
            let text = format!("{magnitude:.fraction_digits$e}");
            let (digits, exponent) = text.split_once('e').unwrap_or_default();
            (digits.to_owned(), exponent.parse::<i64>().unwrap_or_default())
        };
        let with_exponent = |(digits, exponent): (String, i64)| (digits, format!("e{exponent:+03}"));
        let (mut digits, suffix) = match conversion {
            b'f' => (format!("{magnitude:.precision$}"), String::new()),
            b'e' => with_exponent(format_scientific(precision)),
            b'a' => format_hex_float(magnitude, self.precision),
            _ => match format_scientific(precision.max(1) - 1) {
                (_, exponent) if (-4..precision.max(1) as i64).contains(&exponent) => {
                    let fraction_digits = (precision.max(1) as i64 - 1 - exponent) as usize;
                    (format!("{magnitude:.fraction_digits$}"), String::new())
                }
                parts => with_exponent(parts),
            },
        };
        if !digits.contains('.') {
            digits.push('.');
        }
        if !self.has_flag(b'#') {
            let trims_zeros = conversion == b'g' || (conversion == b'a' && self.precision.is_none());
            digits =
                digits.trim_end_matches(|digit| trims_zeros && digit == '0').trim_end_matches('.').into();
        }
        let prefix = [sign, if conversion == b'a' { "0x" } else { "" }].concat();
        self.write_padded(text, &prefix, (digits + &suffix).as_bytes(), true);
    }
}

fn format_hex_float(magnitude: f64, precision: Option<usize>) -> (String, String) {
    let (biased_exponent, fraction) = (magnitude.to_bits() >> 52, magnitude.to_bits() & ((1 << 52) - 1));
    let exponent = if magnitude == 0.0 { 0 } else { biased_exponent.max(1) as i64 - 1023 };
    let fraction_digits = precision.unwrap_or(13);
    let significant_digits = fraction_digits.min(13);
    let scaled = (fraction | u64::from(biased_exponent != 0) << 52) as f64
        / (1_u64 << (52 - 4 * significant_digits)) as f64;
    let digits = format!("{:0width$x}", scaled.round_ties_even() as u64, width = significant_digits + 1);
    (format!("{}.{:0<fraction_digits$}", &digits[..1], &digits[1..]), format!("p{exponent:+}"))
}
