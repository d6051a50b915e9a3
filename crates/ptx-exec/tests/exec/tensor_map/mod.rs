//! Compares tensor copies with those that `gpu/record.py` recorded on an H100 and an H200.

use std::collections::HashMap;
use std::str::FromStr;

use cutape_ptx::Image;
use cutape_ptx::tensor_map::{
    ElementType, Interleave, L2Promotion, MapKind, OutOfBoundsFill, Swizzle, TensorMap,
};
use cutape_ptx_exec::{Bytes, Fault, FaultKind, Launch, Program, Region};

use super::make_launch;

const TEMPLATE: &str = include_str!("gpu/copy.ptx");
const TENSOR_ADDRESS: u64 = 0x1000_0000_0000;
const IMAGE_ADDRESS: u64 = 0x1001_0000_0000;
const MAP_ADDRESS: u64 = 0x1002_0000_0000;

/// One line of a recording: tab-separated `name=value` fields.
struct Case<'a>(HashMap<&'a str, &'a str>);

impl<'a> Case<'a> {
    fn parse(line: &'a str) -> Self {
        Self(line.split('\t').map(|field| field.split_once('=').unwrap()).collect())
    }

    fn get_number(&self, name: &str) -> u64 {
        self.0[name].parse().unwrap()
    }

    /// Returns the list `name`, followed by copies of `padding`.
    fn get_array<T: FromStr + Copy, const N: usize>(&self, name: &str, padding: T) -> [T; N] {
        let mut elements = self.0[name].split(',');
        std::array::from_fn(|_| elements.next().and_then(|text| text.parse().ok()).unwrap_or(padding))
    }

    fn get_map(&self) -> TensorMap {
        TensorMap {
            kind: if self.0["lower"].is_empty() { MapKind::Tiled } else { MapKind::Im2col },
            element_type: ElementType::from_value(self.get_number("element")).unwrap(),
            rank: self.0["dimensions"].split(',').count(),
            address: TENSOR_ADDRESS + self.get_number("offset"),
            dimensions: self.get_array("dimensions", 1),
            strides: self.get_array("strides", 0),
            box_dimensions: self.get_array("box", 1),
            element_strides: self.get_array("element_strides", 1),
            lower_corner: self.get_array("lower", 0),
            upper_corner: self.get_array("upper", 0),
            interleave: Interleave::from_value(self.get_number("interleave")).unwrap(),
            swizzle: Swizzle::from_value(self.get_number("swizzle")).unwrap(),
            l2_promotion: L2Promotion::from_value(self.get_number("promotion")).unwrap(),
            fill: OutOfBoundsFill::from_value(self.get_number("fill")).unwrap(),
        }
    }

    /// Returns the checksum of the tensor and the shared buffers, as `record.py` computes it.
    fn run(&self, inputs: &[Input; 2]) -> Result<u32, Box<Fault>> {
        let block_count = self.get_number("block_count") as u32;
        let synchronize =
            if block_count > 1 { "barrier.cluster.arrive; barrier.cluster.wait;" } else { "bar.sync 0;" };
        let text = TEMPLATE
            .replace("SETUP", self.0["setup"])
            .replace("BODY", self.0["body"])
            .replace("SYNCHRONIZE", synchronize);
        let module = Image::parse(text.as_bytes().into(), 90).unwrap();
        let (kernel, map) = (module.get_kernel("copy").unwrap(), self.get_map().to_bytes());
        let operands = [
            &self.get_array::<i32, 5>("coordinates", 0)[..],
            &self.get_array::<_, 3>("offsets", 0),
            &["shared_offset", "byte_count", "mask"].map(|name| self.get_number(name) as i32),
        ];
        let mut params = vec![0; kernel.params.as_ref().unwrap()[0].offset as usize];
        params.extend(map);
        params.extend(
            [IMAGE_ADDRESS, MAP_ADDRESS, TENSOR_ADDRESS].iter().flat_map(|address| address.to_le_bytes()),
        );
        params.extend(operands.concat().iter().flat_map(|operand| operand.to_le_bytes()));

        let input = &inputs[self.get_number("has_values") as usize];
        let (mut tensor, mut image, mut maps) =
            (input.tensor.clone(), input.image.repeat(block_count as usize), map.repeat(2));
        let mut memory =
            [(TENSOR_ADDRESS, &mut tensor), (IMAGE_ADDRESS, &mut image), (MAP_ADDRESS, &mut maps)]
                .map(|(base, bytes)| Region { base, bytes: Bytes::Writable(bytes) });
        let launch = Launch {
            params: &params,
            variables: &[MAP_ADDRESS + TensorMap::SIZE as u64][..kernel.variables.len()],
            cluster: (block_count > 1).then_some([block_count, 1, 1]),
            ..make_launch(block_count, 32)
        };
        let result = Program::compile(&module, "copy").unwrap().run(&launch, &mut memory);
        result
            .fault
            .map_or_else(|| Ok(compute_checksum(&[tensor, image].concat())), |fault| Err(fault.into()))
    }
}

struct Input {
    tensor: Vec<u8>,
    image: Vec<u8>,
}

/// Generates the same data as `record.py`.
fn generate_input(has_values: bool) -> Input {
    const EDGE_HALVES: [u16; 16] = [
        0, 0, 0, 0x8000, 1, 0x0040, 0x1000, 0x3000, 0x3c00, 0x3f80, 0x7c00, 0x7f7f, 0x7f80, 0xff80, 0x7ff0,
        0xffff,
    ];
    let get_half = |index: u32| {
        let mixed = index.wrapping_mul(0x9e37_79b1);
        let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b);
        match (has_values, mixed >> 27 & 1) {
            (false, _) => index as u16,
            (true, 0) => (mixed >> 8) as u16,
            (true, _) => EDGE_HALVES[mixed as usize >> 28],
        }
    };
    let generate =
        |first: u32, count| (first..first + count).flat_map(move |index| get_half(index).to_le_bytes());
    Input { tensor: generate(1, 32768).collect(), image: generate(0xa000, 8192).chain([0; 16]).collect() }
}

/// Computes the CRC-32 of zlib.
fn compute_checksum(bytes: &[u8]) -> u32 {
    let table: [u32; 256] =
        std::array::from_fn(|byte| (0..8).fold(byte as u32, |crc, _| crc >> 1 ^ (0xedb8_8320 * (crc & 1))));
    !bytes.iter().fold(!0, |crc, byte| table[usize::from(crc as u8 ^ byte)] ^ crc >> 8)
}

/// The environment variable `TENSOR_MAP_ANSWERS` may name a recording to use instead of the checked-in one.
fn load_recording() -> String {
    let compressed = std::env::var_os("TENSOR_MAP_ANSWERS")
        .map_or_else(|| include_bytes!("gpu/answers.zst").to_vec(), |path| std::fs::read(path).unwrap());
    String::from_utf8(zstd::decode_all(&compressed[..]).unwrap()).unwrap()
}

fn get_status(fault: &Fault) -> u64 {
    match fault.kind {
        FaultKind::IllegalAddress { .. } | FaultKind::MisplacedTensorMap => 700,
        FaultKind::IllegalInstruction { .. } => 715,
        FaultKind::Misaligned { .. } => 716,
        _ => u64::MAX,
    }
}

#[test]
fn copies_and_faults_match_the_gpu() {
    let (recording, inputs) = (load_recording(), [false, true].map(generate_input));
    let find_difference = |line: &str| {
        let case = Case::parse(line);
        let result = case.run(&inputs);
        let is_match = match &result {
            Ok(checksum) => {
                case.get_number("status") == 0 && case.get_number("crc32") == u64::from(*checksum)
            }
            Err(fault) => case.get_number("status") == get_status(fault),
        };
        (!is_match).then(|| format!("{line}\n    gave {result:?}"))
    };
    let (differences, case_count) =
        (Vec::from_iter(recording.lines().filter_map(find_difference)), recording.lines().count());
    assert!(
        differences.is_empty(),
        "{} of {case_count} differ:\n{}",
        differences.len(),
        differences.join("\n")
    );
    assert!(case_count >= 100);
}
