//! Tests of the texture and surface instructions.

mod cases;
mod faults;
mod recorded;

use std::ops::Range;

use cutape_ptx::Image as Module;
use cutape_ptx_exec::texture::{Image, Object, Sampler, Storage, TexelFormat, TextureTable};
use cutape_ptx_exec::{AccessReport, Bytes, Fault, InstrumentationOptions, Launch, Program, Region};

use super::{INPUT_ADDRESS, OUTPUT_ADDRESS, make_launch};

const HANDLE: u64 = 1;
const TEXEL_ADDRESS: u64 = 0x1003_0000_0000;

/// The operands of one thread. `kernel.ptx` loads them into `%r0` to `%r11`.
type Row = [u32; 12];

/// One object, and instructions that use it.
#[derive(Clone)]
struct Case {
    code: String,
    rows: Vec<Row>,
    /// A `CUarray_format`.
    format: i32,
    channel_count: u32,
    /// The address of each level is an offset into `texels`.
    image: Image,
    /// `None` for a surface.
    sampler: Option<Sampler>,
    texels: Vec<u8>,
}

/// The effects of a launch.
struct Outcome {
    fault: Option<Fault>,
    results: Vec<u8>,
    texels: Vec<u8>,
    /// The footprints are those of the rows, the results and the texels.
    report: AccessReport,
}

impl Case {
    /// Creates a case with no rows, for a surface of zeros.
    fn new(code: &str, format: i32, channel_count: u32, extent: [u32; 3]) -> Self {
        let image = Image {
            format: TexelFormat::from_array_format(format, channel_count.into()).unwrap(),
            extent,
            layer_count: 0,
            is_cubemap: false,
            storage: Storage::Array,
            level_addresses: vec![0],
        };
        let size = extent.iter().fold(image.format.get_size(), |size, extent| size * extent.max(&1));
        let (code, texels) = (code.into(), vec![0; size as usize]);
        Self { code, rows: Vec::new(), format, channel_count, image, sampler: None, texels }
    }

    fn compile_kernel(&self) -> Program {
        let text = include_str!("kernel.ptx").replace("CODE", &self.code);
        Program::compile(&Module::parse(text.as_bytes().into(), 90).unwrap(), "run").unwrap()
    }

    fn build_object(&self) -> Object {
        let mut image = self.image.clone();
        image.level_addresses.iter_mut().for_each(|address| *address += TEXEL_ADDRESS);
        match self.sampler {
            Some(sampler) => Object::Texture(image, sampler),
            None => Object::Surface(image),
        }
    }

    /// Runs one thread for each of `rows`, whose number is below 32 or a multiple of 32.
    fn run_rows(&self, program: &Program, object: Object, rows: &[Row], unwritten: &[Range<u64>]) -> Outcome {
        let (input, mut results) = (encode_rows(rows), vec![0; 16 * rows.len()]);
        let mut texels = self.texels.clone();
        let mut memory = [
            Region { base: INPUT_ADDRESS, bytes: Bytes::ReadOnly(&input) },
            Region { base: OUTPUT_ADDRESS, bytes: Bytes::Writable(&mut results) },
            Region { base: TEXEL_ADDRESS, bytes: Bytes::Writable(&mut texels) },
        ];
        let params = [HANDLE, INPUT_ADDRESS, OUTPUT_ADDRESS].map(u64::to_le_bytes).concat();
        let (table, row_count) = (TextureTable::from_iter([(HANDLE, object)]), rows.len() as u32);
        let config = make_launch(row_count.div_ceil(32), row_count.min(32));
        let launch = Launch { params: &params, textures: Some(&table), ..config };
        let options = InstrumentationOptions { unwritten, footprints: true };
        let (result, report) = program.run_instrumented(&launch, &mut memory, &options);
        Outcome { fault: result.fault, results, texels, report }
    }
}

fn encode_rows(rows: &[Row]) -> Vec<u8> {
    rows.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect()
}
