//! Tests of the crate's public interface, in one binary so that they link once.

mod addresses;
mod behavior;
mod containers;
mod errors;
mod fingerprints;
mod layout;
mod linking;
mod machine_code;
mod provenance;
mod recovery;
mod seeded;
mod syntax_tree;
mod validation;
mod variables;

use std::sync::Arc;

use cutape_ptx::{Image, ImageError, Kernel, PointerUse};
use seeded::create_seeded_config;

const HEADER: &str = ".version 9.0 .target sm_90 .address_size 64\n";
const SAMPLE: &str = include_str!("../fixtures/sample.ptx");

fn parse_image(bytes: impl AsRef<[u8]>) -> Result<Image, ImageError> {
    Image::parse(bytes.as_ref().into(), 90)
}

fn parse_module(items: &str) -> Image {
    parse_image([HEADER, items].concat()).unwrap()
}

/// Returns the metadata of the kernel `k` in the module with `items`.
fn analyze_kernel(items: &str) -> Arc<Kernel> {
    parse_module(items).get_kernel("k").unwrap()
}

/// Formats `usage` with `w` for `is_written_through` and `s` for `is_stored`.
fn format_use(usage: PointerUse) -> &'static str {
    [["-", "s"], ["w", "ws"]][usize::from(usage.is_written_through)][usize::from(usage.is_stored)]
}

/// Formats the use of each parameter word, then `|` and the use of loaded values. `w` means written through,
/// `s` stored, and `-` neither. A final `hidden` means that the kernel has hidden state.
fn format_uses(kernel: &Kernel) -> String {
    let words: Vec<_> = kernel
        .params
        .iter()
        .flatten()
        .flat_map(|param| &param.word_uses)
        .map(|usage| format_use(*usage))
        .collect();
    let loaded = format_use(PointerUse {
        is_written_through: kernel.writes_through_loaded_pointer,
        is_stored: kernel.stores_loaded_value,
    });
    format!("{} | {loaded}{}", words.join(" "), if kernel.has_hidden_state { " hidden" } else { "" })
}

#[test]
fn images_can_be_shared_between_threads() {
    fn assert_send_sync<T: Send + Sync + std::fmt::Debug>() {}
    assert_send_sync::<(Image, Kernel, ImageError)>();
}
