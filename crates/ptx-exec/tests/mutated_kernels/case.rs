//! Turns arbitrary bytes into a kernel with its memory, tensor map and textures, and runs it.
//!
//! The instructions come from the sample of ptxas's verdicts, which has valid and mutated instances of every form.
//! Most operands are plausible, so that execution gets past the first bounds check.

use std::sync::LazyLock;

use cutape_ptx::Image;
use cutape_ptx::tensor_map::{ElementType, Interleave, MapKind, OutOfBoundsFill, Swizzle, TensorMap};
use cutape_ptx_exec::texture::{
    self, AddressMode, Filter, Object, Sampler, Storage, TexelFormat, TextureTable,
};
use cutape_ptx_exec::{Bytes, InstrumentationOptions, Launch, LaunchResult, Program, Region};

const BASE_ADDRESS: u64 = 0x1000_0000_0000;
const MEMORY_SIZE: usize = 1 << 16;
/// The offset in memory of the data. The tensor map is at offset 0.
const DATA_OFFSET: u64 = 1024;
const TEXTURE_HANDLE: u64 = 1;
const SURFACE_HANDLE: u64 = 2;
const REGISTER_COUNT: usize = 4;

/// The first line is at module scope, and the second in the kernel.
const DECLARATIONS: &str = include_str!("../../../ptx/tests/fixtures/declarations.txt");
const VERDICTS: &[u8] = include_bytes!("../../../ptx/tests/fixtures/verdicts.tsv.zst");

/// Each case draws most instructions from those that contain one of these.
const FAMILIES: [&str; 16] = [
    "", "", "mma.s", "wmma.", "wgmma.", "matrix.", "mbarrier", "cp.", ".bulk", ".tensor.", ".tensor.",
    "cluster", "tex.", "tld4.", "su", "tx",
];

const PROLOGUE: &str = ".shared .align 1024 .b8 tile[32768]; .shared .align 8 .b64 barrier; .reg .pred %first;
    .reg .b64 %map, %global, %shared, %generic, %barrier, %generic_barrier, %remote, %x<4>; .reg .b32 %r<4>, %offset;
    ld.param.u64 %map, [memory]; add.u64 %global, %map, 1024;
    mov.u64 %shared, tile; cvta.shared.u64 %generic, %shared; mapa.shared::cluster.u64 %remote, %shared, 0;
    mov.u64 %barrier, barrier; cvta.shared.u64 %generic_barrier, %barrier;
    mov.u32 %offset, %tid.x; setp.eq.u32 %first, %offset, 0; setp.lt.u32 %pred, %offset, 32; shl.b32 %offset, %offset, 4;
    @%first mbarrier.init.shared.b64 [barrier], 1; barrier.cluster.arrive; barrier.cluster.wait; wgmma.fence.sync.aligned;";

/// Completes every asynchronous operation, and reads a result.
const EPILOGUE: &str = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
    cp.async.wait_all; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
    mbarrier.try_wait.parity.shared.b64 %pred, [barrier], 0; barrier.cluster.arrive; barrier.cluster.wait;
    ld.shared.b32 %b32, [tile]; st.global.v4.b32 [%global], {%r0, %r1, %r2, %r3}; st.global.v2.b64 [%global+16], {%x0, %x1};";

/// The instructions of each of [`FAMILIES`]. A valid one is listed several times, to make it more likely.
static INSTRUCTIONS: LazyLock<[Vec<String>; FAMILIES.len()]> = LazyLock::new(|| {
    let verdicts = String::from_utf8(zstd::decode_all(VERDICTS).unwrap()).unwrap();
    FAMILIES.map(|family| {
        let lines =
            verdicts.lines().map(|line| (line.contains("\taccepted\t"), line.rsplit('\t').next().unwrap()));
        let lines = lines.filter(|(_, instruction)| instruction.split(' ').next().unwrap().contains(family));
        lines
            .flat_map(|(is_valid, instruction)| vec![instruction.to_owned(); if is_valid { 6 } else { 1 }])
            .collect()
    })
});

/// A source of decisions. Past the end of the bytes, every decision is the first option.
struct Choices<'a>(std::slice::Iter<'a, u8>);

impl Choices<'_> {
    fn read_integer(&mut self, byte_count: usize) -> u64 {
        self.0.by_ref().take(byte_count).fold(0, |value, byte| value << 8 | u64::from(*byte))
    }

    fn choose_index(&mut self, count: usize) -> usize {
        self.read_integer(if count > 256 { 2 } else { 1 }) as usize % count
    }

    fn choose_item<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.choose_index(items.len())].clone()
    }

    fn is_unusual(&mut self) -> bool {
        self.choose_index(16) == 15
    }

    /// Returns one of `usual_values`, or now and then an extreme or arbitrary value.
    fn choose_value(&mut self, usual_values: &[u64]) -> u64 {
        if !self.is_unusual() {
            return self.choose_item(usual_values);
        }
        let arbitrary = self.read_integer(8);
        self.choose_item(&[
            arbitrary,
            arbitrary >> 56,
            0,
            u64::MAX,
            1 << 31,
            (1 << 31) - 1,
            1 << 63,
            0x7fc0_0000,
            0x7f80_0000,
        ])
    }
}

/// Returns a plausible base for the address operand `index` of the instruction `form`.
fn get_address_base(form: &str, index: usize, has_coordinates: bool) -> &'static str {
    let mut spaces =
        form.split('.').filter(|modifier| modifier.starts_with("shared") || *modifier == "global");
    let is_barrier = form.starts_with("mbarrier")
        || form.contains(".mbarrier.")
        || form.contains("complete_tx") && index == 1 + usize::from(form.starts_with("cp"));
    match spaces.nth(index) {
        _ if has_coordinates && form.starts_with("cp") || form.contains("tensormap") => "%map",
        _ if form.starts_with("su") => "%surface",
        _ if form.starts_with('t') => "%texture",
        _ if is_barrier && form.contains("shared") => "%barrier",
        _ if is_barrier => "%generic_barrier",
        Some("global") => "%global",
        Some(_) => "%shared",
        None if form.contains("matrix") || form.contains(".async") => "%generic",
        None => "%global",
    }
}

/// Replaces the sample's placeholder registers with initialized ones.
fn assign_registers(instruction: &str, choices: &mut Choices) -> String {
    let form = instruction.split(' ').next().unwrap();
    let mut parts = instruction.split("[%b64");
    let mut text = parts.next().unwrap().to_owned();
    for (index, part) in parts.enumerate() {
        let base = match choices.is_unusual() {
            true => choices.choose_item(&[
                "%x0",
                "%r0",
                "%remote",
                "%map",
                "%shared+32752",
                "%global+1",
                "%barrier",
                "%texture",
                "%surface",
            ]),
            false => get_address_base(form, index, part.starts_with(',')),
        };
        text.extend(["[", base, part]);
    }
    for (placeholder, prefix) in [("%b32", "%r"), ("%b64", "%x")] {
        while text.contains(placeholder) {
            text =
                text.replacen(placeholder, &format!("{prefix}{}", choices.choose_index(REGISTER_COUNT)), 1);
        }
    }
    if choices.is_unusual() {
        text = text.replacen(
            choices.choose_item(&[" 128", " 16", " 1", " 0"]),
            &format!(" {}", choices.choose_value(&[0, 2, 4, 7])),
            1,
        );
    }
    let is_copy = form.contains(".bulk") || form.starts_with("mbarrier");
    format!("{}{text};\n", if is_copy != choices.is_unusual() { "@%first " } else { "" })
}

fn generate_ptx(choices: &mut Choices) -> String {
    let (module_declarations, kernel_declarations) = DECLARATIONS.trim_end().split_once('\n').unwrap();
    let mut body = format!(
        ".reg .b64 %texture, %surface; mov.b64 %texture, {TEXTURE_HANDLE}; mov.b64 %surface, {SURFACE_HANDLE};\n"
    );
    for index in 0..REGISTER_COUNT {
        let word = choices.choose_value(&[0, 0, 1, 16, 16, 32, 128, 0x4444_4444, 0x3f00_0000]) as u32;
        // These are also matrix descriptors, with each swizzle mode.
        let descriptor = choices.choose_value(&[0, 0x8_0010_0040]) ^ (choices.choose_index(4) as u64) << 62;
        let source = if choices.is_unusual() { "%offset".into() } else { word.to_string() };
        body += &format!("mov.b32 %r{index}, {source}; mov.b64 %x{index}, {descriptor};\n");
    }
    let family = choices.choose_index(FAMILIES.len());
    for _ in 0..=choices.choose_index(3) {
        let instructions = &INSTRUCTIONS[if choices.is_unusual() { 0 } else { family }];
        body += &assign_registers(&choices.choose_item(instructions), choices);
    }
    format!(
        ".version 9.0 .target sm_90a .address_size 64 {module_declarations}
        .entry k(.param .u64 memory, .param .u32 p) {{ {kernel_declarations}\n{PROLOGUE}\n{body}{EPILOGUE} }}"
    )
}

fn generate_tensor_map(ptx: &str, choices: &mut Choices) -> [u8; TensorMap::SIZE] {
    let rank = (1..=5).find(|rank| ptx.contains(&format!("tensor.{rank}d"))).unwrap_or(1);
    let mut choose_value = |usual_values: &[u64]| choices.choose_value(usual_values);
    let map = TensorMap {
        kind: MapKind::from_value(choose_value(&[ptx.contains("im2col").into()]) % 4).unwrap(),
        element_type: ElementType::from_value(choose_value(&[0, 1, 2, 4, 6, 7, 9, 11]) % 16).unwrap(),
        rank: choose_value(&[rank]) as usize,
        address: choose_value(&[BASE_ADDRESS + DATA_OFFSET]),
        dimensions: [(); _].map(|()| choose_value(&[1, 4, 16])),
        strides: [(); _].map(|()| choose_value(&[128, 256])),
        box_dimensions: [16, 2, 2, 1, 1].map(|size| choose_value(&[size, 2 * size]) as u32),
        element_strides: [(); _].map(|()| choose_value(&[1, 1, 2]) as u32),
        lower_corner: [(); _].map(|()| choose_value(&[0, u64::MAX]) as i32),
        upper_corner: [(); _].map(|()| choose_value(&[0, u64::MAX]) as i32),
        interleave: Interleave::from_value(choose_value(&[0, 0, 0, 1, 2]) % 3).unwrap(),
        swizzle: Swizzle::from_value(choose_value(&[0, 0, 1, 2, 3]) % 7).unwrap(),
        l2_promotion: Default::default(),
        fill: OutOfBoundsFill::from_value(choose_value(&[0, 1]) % 2).unwrap(),
    };
    let mut bytes = map.to_bytes();
    if choices.is_unusual() {
        bytes
            .iter_mut()
            .skip(choices.choose_index(TensorMap::SIZE))
            .for_each(|byte| *byte = choices.read_integer(1) as u8);
    }
    bytes
}

/// The driver validates these objects when it creates them, so only the instruction may disagree with them.
fn generate_textures(choices: &mut Choices) -> TextureTable {
    let array_format = choices.choose_item(&[0x01, 0x02, 0x03, 0x08, 0x09, 0x0a, 0x10, 0x20]);
    let (extent, layer_count, is_cubemap, storage) = choices.choose_item(&[
        ([8, 0, 0], 0, false, Storage::Array),
        ([5, 3, 0], 0, false, Storage::Array),
        ([4, 3, 2], 0, false, Storage::MipmappedArray),
        ([4, 4, 0], 3, false, Storage::MipmappedArray),
        ([4, 4, 0], 0, true, Storage::MipmappedArray),
        ([4, 4, 0], 2, true, Storage::Array),
        ([64, 0, 0], 0, false, Storage::Linear),
        ([5, 3, 0], 0, false, Storage::Pitched(512)),
    ]);
    let level_count = if storage == Storage::MipmappedArray { 3 } else { 1 };
    let image = texture::Image {
        format: TexelFormat::from_array_format(array_format, choices.choose_item(&[1, 2, 4])).unwrap(),
        extent,
        layer_count,
        is_cubemap,
        storage,
        level_addresses: (0..level_count).map(|level| BASE_ADDRESS + DATA_OFFSET + 8192 * level).collect(),
    };
    let [level_bias, min_level, max_level] = [0.0_f32, 0.0, 2.0]
        .map(|usual| f32::from_bits(choices.choose_value(&[usual.to_bits().into()]) as u32));
    let sampler = Sampler {
        address_modes: [(); _].map(|()| choices.choose_item(&AddressMode::ALL)),
        filter: choices.choose_item(&Filter::ALL),
        flags: choices.choose_item(&[0, 1, 2, 3, 0x12, 0x22, 0x42]),
        max_anisotropy: choices.choose_value(&[0]) as u32,
        level_filter: choices.choose_item(&Filter::ALL),
        level_bias,
        min_level,
        max_level,
        border: [(); _].map(|()| choices.choose_value(&[0]) as u32),
    };
    [(TEXTURE_HANDLE, Object::Texture(image.clone(), sampler)), (SURFACE_HANDLE, Object::Surface(image))]
        .into_iter()
        .collect()
}

pub struct Case {
    pub ptx: String,
    tensor_map: [u8; TensorMap::SIZE],
    textures: TextureTable,
    block_size: u32,
    cluster_size: u32,
    is_instrumented: bool,
}

impl Case {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let choices = &mut Choices(bytes.iter());
        let block_size = if choices.is_unusual() { choices.choose_item(&[1, 32, 40, 160]) } else { 128 };
        let (cluster_size, is_instrumented) =
            (choices.choose_item(&[1, 2]), choices.choose_item(&[true, true, false]));
        let textures = generate_textures(choices);
        let ptx = generate_ptx(choices);
        Self {
            tensor_map: generate_tensor_map(&ptx, choices),
            ptx,
            textures,
            block_size,
            cluster_size,
            is_instrumented,
        }
    }

    /// Returns `None` if the kernel does not compile.
    pub fn run_kernel(&self) -> Option<LaunchResult> {
        let image = Image::parse(self.ptx.as_bytes().into(), 90).ok()?;
        let program = Program::compile(&image, "k").ok()?;
        let mut memory = Vec::from_iter((0..MEMORY_SIZE).map(|index| (index * 37) as u8));
        memory[..TensorMap::SIZE].copy_from_slice(&self.tensor_map);
        let launch = Launch {
            grid: [2, 1, 1],
            block: [self.block_size, 1, 1],
            cluster: Some([self.cluster_size, 1, 1]),
            params: &[BASE_ADDRESS.to_le_bytes(), [0; 8]].concat()[..12],
            variables: &vec![BASE_ADDRESS + DATA_OFFSET; image.get_kernel("k").ok()?.variables.len()],
            textures: Some(&self.textures),
            budget: 4000,
            ..Launch::default()
        };
        let regions = &mut [Region { base: BASE_ADDRESS, bytes: Bytes::Writable(&mut memory) }];
        let unwritten = BASE_ADDRESS + DATA_OFFSET + 64..BASE_ADDRESS + DATA_OFFSET + 256;
        Some(match self.is_instrumented {
            true => {
                program
                    .run_instrumented(
                        &launch,
                        regions,
                        &InstrumentationOptions { unwritten: &[unwritten], footprints: true },
                    )
                    .0
            }
            false => program.run(&launch, regions),
        })
    }
}
