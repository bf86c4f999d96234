//! Launch geometry for a solver's own kernels. None of it needs a GPU or MPI.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use ini::{Ini, ParseOption};

use crate::core::Result;
use crate::core::error::{bail, ensure, failure};

/// Threads of a block along x, y and z, unless a solver chooses others.
pub const DEFAULT_BLOCK: [i32; 3] = [32, 8, 1];

/// The limits of every CUDA GPU.
const MAX_BLOCK: [i32; 3] = [1024, 1024, 64];
const MAX_THREADS: i32 = 1024;

const KEYS: [&str; 3] = ["block_x", "block_y", "block_z"];
const MAX_FILE_BYTES: u64 = 16 << 20;

fn check_block(block: [i32; 3]) -> Result<()> {
    for ((key, threads), most) in KEYS.into_iter().zip(block).zip(MAX_BLOCK) {
        ensure!((1..=most).contains(&threads), InvalidArgument, "{key} is {threads}; choose 1 to {most}");
    }
    let [x, y, z] = block;
    ensure!(
        x * y * z <= MAX_THREADS,
        InvalidArgument,
        "a block of {x} x {y} x {z} has {} threads; choose one of at most {MAX_THREADS}",
        x * y * z
    );
    Ok(())
}

/// The fewest blocks along each axis that give every one of `cells` a thread.
pub fn grid(cells: [i32; 3], block: [i32; 3]) -> Result<[i32; 3]> {
    check_block(block)?;
    ensure!(
        cells.iter().all(|count| *count >= 0),
        InvalidArgument,
        "cells is {cells:?}; pass no negative count"
    );
    Ok(std::array::from_fn(|axis| (cells[axis] as u32).div_ceil(block[axis] as u32) as i32))
}

/// Reads `block_x`, `block_y` and `block_z` of the section `[cuda]` of an INI file. What is missing,
/// even the file, comes from `defaults`; without those it is an error.
pub fn read_block(path: &Path, defaults: Option<[i32; 3]>) -> Result<[i32; 3]> {
    let mut bytes = Vec::new();
    let block = match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
    {
        Err(cause) if cause.kind() != ErrorKind::NotFound || defaults.is_none() => {
            Err(failure!(InvalidArgument, "{cause}; give the path of a readable INI file"))
        }
        Ok(length) if length as u64 > MAX_FILE_BYTES => {
            Err(failure!(Limit, "the file is past the limit of {MAX_FILE_BYTES} bytes; give an INI file"))
        }
        _ => parse_block(&bytes, defaults),
    };
    block.map_err(|error| error.within(format_args!("{path:?}")))
}

/// A line as the parser can take it. The parser would make an indented comment, or a line with no
/// value, part of the next line's key, and it does not know Fortran's `!`.
fn tidy(line: &str) -> String {
    let line = line.split(['!', ';', '#']).next().unwrap_or_default().trim().trim_end_matches('\\');
    let whole = line.is_empty() || line.starts_with('[') || line.contains(['=', ':']);
    format!("{line}{}\n", if whole { "" } else { "=" })
}

fn parse_block(bytes: &[u8], defaults: Option<[i32; 3]>) -> Result<[i32; 3]> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let text: String = text.lines().flat_map(|line| line.split('\r')).map(tidy).collect();
    if let Some(open) = text.lines().find(|line| line.starts_with('[') && !line.contains(']')) {
        bail!(InvalidArgument, "the section heading {open} is not closed; add the ]");
    }
    let plain = ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
    let file = Ini::load_from_str_opt(&text, plain)
        .map_err(|cause| failure!(InvalidArgument, "line {} is not INI text: {}", cause.line, cause.msg))?;
    let entries: Vec<_> = file.section_all(Some("cuda")).flat_map(ini::Properties::iter).collect();

    let mut block = [0; 3];
    for (axis, key) in KEYS.into_iter().enumerate() {
        let mut found = None;
        for (name, value) in &entries {
            if !name.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case(key)) {
                continue;
            }
            ensure!(name.len() == key.len(), InvalidArgument, "{name:?} in [cuda] has no =; write {key} = 8");
            let Ok(threads) = value.trim_matches(['"', '\'']).parse::<i32>() else {
                bail!(InvalidArgument, "{key} in [cuda] is {value:?}; write a whole number, such as 8");
            };
            if let Some(first) = found.replace(threads).filter(|first| *first != threads) {
                bail!(InvalidArgument, "{key} in [cuda] is both {first} and {threads}; keep one");
            }
        }
        block[axis] = match found.or(defaults.map(|defaults| defaults[axis])) {
            Some(threads) => threads,
            None if file.section(Some("cuda")).is_none() => {
                bail!(InvalidArgument, "there is no section [cuda]; add one with {}", KEYS.join(", "))
            }
            None => bail!(InvalidArgument, "[cuda] has no {key}; add a line such as {key} = 1"),
        };
    }
    check_block(block).map(|()| block)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "[cuda]\nblock_x = 64\nblock_y = 4\nblock_z = 2\n";

    #[test]
    fn the_grid_is_exact_where_a_32_bit_real_is_not() {
        assert_eq!(grid([(1 << 24) + 1, 16, 0], DEFAULT_BLOCK).unwrap(), [(1 << 19) + 1, 2, 0]);
        assert_eq!(grid([i32::MAX, 1, 1], [2, 1, 1]).unwrap(), [1 << 30, 1, 1]);
    }

    #[test]
    fn a_block_that_no_gpu_can_launch_is_refused() {
        for (block, cause) in
            [([0, 1, 1], "block_x is 0"), ([1, 1, 65], "block_z is 65"), ([64, 32, 1], "2048")]
        {
            assert!(grid([1; 3], block).unwrap_err().message().contains(cause), "{block:?}");
        }
        assert!(grid([1, -1, 1], DEFAULT_BLOCK).unwrap_err().message().contains("[1, -1, 1]"));
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let utf16 = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1 = [b"; caf\xe9\n", PLAIN.as_bytes()].concat();
        let texts = [
            PLAIN.replace('\n', "\r\n"),
            PLAIN.replace('\n', "\r"),
            PLAIN.replace('\n', " ; why\n  # more\n\t! and more\n  "),
            PLAIN.replace("cuda", " CUDA ").replace("block", "Block"),
            PLAIN.replace(" = ", "\t=+").trim_end().into(),
            PLAIN.replace("64", "\"64\""),
            PLAIN.replace("block_y", "[grid]\nblock_y = 9\n[cuda]\nblock_y"),
            format!("\u{feff}{PLAIN}"),
            format!("[run]\ntitle = Ann's case\nfolder = C:\\cases\\\nlist = 1 2\n  3 4\n{PLAIN}"),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, latin1]) {
            let block = parse_block(&bytes, None).map_err(|error| error.to_string());
            assert_eq!(block, Ok([64, 4, 2]), "{:?}", String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn a_missing_key_is_named_or_keeps_its_default() {
        let text = PLAIN.replace("block_y = 4\n", "");
        assert!(parse_block(text.as_bytes(), None).unwrap_err().message().contains("no block_y"));
        assert_eq!(parse_block(text.as_bytes(), Some(DEFAULT_BLOCK)).unwrap(), [64, 8, 2]);
        assert!(parse_block(b"[gpu]\n", None).unwrap_err().message().contains("no section [cuda]"));
    }

    #[test]
    fn a_mistake_is_named_even_where_defaults_are_allowed() {
        for (from, to, cause) in [
            ("= 4", "= 4.0", "block_y in [cuda] is \"4.0\""),
            ("= 4", "=", "block_y in [cuda] is \"\""),
            ("= 4", "= -4", "block_y is -4"),
            ("= 4", "4", "\"block_y 4\" in [cuda] has no ="),
            ("block_z", "block_x", "both 64 and 2"),
            ("[cuda]", "[cuda", "[cuda is not closed"),
            ("[cuda]", "[cuda\n[run]", "[cuda is not closed"),
            ("block_y", "", "line 3"),
        ] {
            let error = parse_block(PLAIN.replace(from, to).as_bytes(), Some(DEFAULT_BLOCK)).unwrap_err();
            assert!(error.message().contains(cause), "{error}");
        }
    }

    #[test]
    fn a_path_that_holds_no_such_file_is_named() {
        let missing = Path::new("no/such/case.ini");
        assert!(read_block(missing, None).unwrap_err().message().contains("no/such/case.ini"));
        assert_eq!(read_block(missing, Some(DEFAULT_BLOCK)).unwrap(), DEFAULT_BLOCK);
        assert!(read_block(&std::env::temp_dir(), Some(DEFAULT_BLOCK)).is_err());
        assert_eq!(
            read_block(Path::new("/dev/zero"), None).unwrap_err().status(),
            crate::core::Status::Limit
        );
    }
}
