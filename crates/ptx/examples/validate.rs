//! Prints the errors for which the driver would reject each PTX file, on a device with the file's own target.
//!
//! Usage: `cargo run -p cutape-ptx --example validate -- FILE...`

use std::io::{self, BufWriter, Write};
use std::{env, fs};

use cutape_ptx::syntax::Module;
use cutape_ptx::validation::{Compilation, list_errors};

fn main() -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    for path in env::args().skip(1) {
        let errors = match Module::parse(&fs::read(&path)?) {
            Ok(module) => {
                list_errors(&module, Compilation { capability: module.target, is_relocatable: true })
            }
            Err(error) => vec![error],
        };
        errors.iter().try_for_each(|error| writeln!(output, "{path}: {error}"))?;
    }
    output.flush()
}
