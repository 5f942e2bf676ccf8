//! Runs a fuzz target. Each is a unit test, so it reaches private parsers and cannot go out of date: `cargo test`
//! gives it seeded edits of its examples, and `fuzz/run.sh` hands it to libFuzzer.

// Only fuzz/run.sh sets `fuzzing`.
#![allow(unexpected_cfgs)]

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

/// What an edit puts in: the edges of number types, or a few of any characters.
const PIECES: &str =
    "0|-1|4294967295|4294967296|18446744073709551615|1e308|1e-9|NaN|[ -~\n\t\0é]{0,3}|[,=:\\[\\]()\" ]";

/// So that a failure repeats.
pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// `target` must not panic, whatever the text.
pub fn fuzz(examples: &[&str], target: fn(&str)) {
    let examples: Vec<String> = examples.iter().map(|&example| example.to_owned()).collect();
    examples.iter().for_each(|example| target(example));
    #[cfg(fuzzing)]
    guided::run(&examples, target);
    let edits = prop::collection::vec((any::<Index>(), 0..4usize, PIECES), 1..4);
    let texts = (select(examples), edits).prop_map(|(mut text, edits)| {
        for (place, cut, piece) in edits {
            let at = place.index(text.len() + 1);
            text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + cut), &piece);
        }
        text
    });
    let holds = |text: String| {
        target(&text);
        Ok(())
    };
    TestRunner::new(seeded()).run(&texts, holds).unwrap();
}

#[cfg(fuzzing)]
mod guided {
    use std::ffi::{CString, c_char, c_int};
    use std::sync::OnceLock;

    type Callback = extern "C" fn(*const u8, usize) -> c_int;

    unsafe extern "C" {
        fn LLVMFuzzerRunDriver(count: *mut c_int, arguments: *mut *mut *mut c_char, callback: Callback) -> c_int;
    }

    static TARGET: OnceLock<fn(&str)> = OnceLock::new();

    extern "C" fn one_input(data: *const u8, length: usize) -> c_int {
        // SAFETY: libFuzzer passes a buffer of that length, which is never null.
        TARGET.wait()(&String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(data, length) }));
        0
    }

    /// libFuzzer ends the process.
    pub fn run(examples: &[String], target: fn(&str)) {
        let [corpus, options] = ["FUZZ_CORPUS", "FUZZ_OPTIONS"].map(|name| std::env::var(name).unwrap());
        for (number, example) in examples.iter().enumerate() {
            std::fs::write(format!("{corpus}/example-{number}"), example).unwrap();
        }
        TARGET.set(target).unwrap();
        let words = ["fuzz", &corpus].into_iter().chain(options.split_whitespace());
        let mut arguments: Vec<_> = words.map(|word| CString::new(word).unwrap().into_raw()).collect();
        // SAFETY: the arguments are C strings that are never freed.
        unsafe { LLVMFuzzerRunDriver(&mut (arguments.len() as c_int), &mut arguments.as_mut_ptr(), one_input) };
    }
}
